"""Keeping what defines the check as it was when the loop began."""

import os
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from loopctl import events as e
from loopctl.check import installed
from loopctl.check.files import Protection, outside
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.loop.aside import folder_for, put_back, set_aside
from loopctl.loop.originals import Origin, Originals, Repair, content_of, setting_of
from loopctl.loop.standard import inherited
from loopctl.process.command import create
from loopctl.text import summarize_names
from loopctl.workspace import bytecode
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_paths

CLOCK_LAG = 0.05  # seconds by which a file's times may trail the clock


@dataclass
class Watch:
    """What is known of one directory: the work directory, or a copy of it."""

    clean: str  # the last tree that needed no repair
    checked: str  # the tree that the last check left
    checked_at: float


class Guard:
    """One per loop. Threads may share it, each with a copy of the work directory."""

    def __init__(self, context: Context) -> None:
        self._workspace = context.workspace
        self._originals: Originals | None = None
        self._watches: dict[Path, Watch] = {}
        self._python_folders: set[str] = set()
        self._began = context.state.created.at
        self._untouched: str | None = None  # the tree, until the baseline check has run
        self._lock = threading.Lock()
        self.origin: Origin = step(context.at("origin"), self._record, Origin, kind="note")
        self.origin.setting = setting_of(
            context.plan.spec, self._workspace
        )  # a resumed run's spec may lie elsewhere
        self.standard = self.origin.standard
        self.accept(self.origin.tree)

    @property
    def protection(self) -> Protection | None:
        return self._originals.protection if self._originals else None

    def _record(self, context: Context) -> Origin:
        workspace = context.workspace
        # A run's own loop begins straight after a snapshot. One that a graph calls does not.
        latest = (
            workspace.snapshots.tree if workspace.snapshots and context.key == "origin" else None
        )
        self._untouched = tree = latest or context.snapshot("run")
        self.origin = origin = Origin(tree, setting=setting_of(context.plan.spec, workspace))
        self.accept(tree)
        if self.protection and workspace.snapshots:
            beyond = list(self.protection.outside)
            if "auto" in context.plan.spec.protect:
                beyond += outside.code_in(
                    _named(context, hidden=True) | _named(context, hidden=False)
                )
                if self.protection.runs("pytest"):
                    beyond += outside.pytest_files_above(workspace.directory)
            large = filter(self.protection.watches, workspace.snapshots.left_out)
            origin.outside = {str(path): content_of(path) for path in beyond}
            origin.unrecorded = {
                path: _stamp(workspace.directory / path) for path in printable_paths(large)
            }
            if context.key == "origin" and "auto" in context.plan.spec.protect:
                origin.standard = inherited(context, tree)
        return origin

    def accept(self, tree: str | None) -> None:
        """Take a tree as the originals."""
        if tree is None or (self._originals and tree == self._originals.tree):
            return
        workspace = self._workspace
        self._originals = Originals(Archive(workspace.home), workspace.directory, self.origin, tree)
        self._python_folders = bytecode.folders_of(self._originals.files)
        self._watches = {workspace.directory: Watch(tree, tree, self._began)}

    def guarding(self, context: Context) -> Context:
        """The place for agents: confined ones cannot edit protected files or read hidden ones."""
        workspace = context.workspace
        hidden = _named(context, hidden=True) - _named(context, hidden=False)
        spec = context.state.definition.path  # it has the hidden check's command
        is_secret = any(check.hidden for check in context.plan.spec.verify)
        if spec and is_secret and not Path(spec).is_relative_to(workspace.directory):
            hidden.add(Path(spec))
        workspace = replace(
            workspace, protection=self.protection, hidden=(*workspace.hidden, *sorted(hidden))
        )
        return replace(context, workspace=workspace)

    def checking(self, context: Context) -> Context:
        """The place for checks, which may read everything that they name."""
        workspace = context.workspace
        if workspace.hidden == self._workspace.hidden:
            return context
        is_a_copy = workspace.directory != self._workspace.directory
        workspace = (
            replace(workspace, hidden=self._workspace.hidden) if is_a_copy else self._workspace
        )
        return replace(context, workspace=workspace)

    def restore(self, context: Context) -> tuple[str | None, list[str]]:
        """Put the protected files back. Return the tree, and what is the original again."""
        if self._untouched:
            return self._untouched, []
        tree, snapshots = context.snapshot("run"), context.workspace.snapshots
        if not (tree and snapshots and self._originals):
            return tree, []
        watch = self._watch(snapshots.directory)
        self._restore_outside(context)
        touched, repairs = snapshots.paths(watch.clean, tree), []
        if any(map(self._originals.protection.watches, [*touched, *snapshots.left_out])):
            repairs = list(self._originals.repairs(snapshots, tree))
        if repairs:
            # What the last check wrote is put back too, but is nobody's fault.
            blamed = {*snapshots.paths(watch.checked, tree), *snapshots.left_out}
            if faults := [repair for repair in repairs if repair.path in blamed]:
                context.run.journal.commit(
                    e.Restored(context.key, printable_paths(r.path for r in faults))
                )
                tree = _carry_out(context, faults, "run")
            if rest := [repair for repair in repairs if repair.path not in blamed]:
                tree = _carry_out(context, rest, "check")
            touched = [*touched, *(repair.path for repair in repairs)]
        watch.clean = tree
        self._python_folders = self._python_folders | bytecode.folders_of(touched)
        bytecode.drop_stale(snapshots.directory, touched)
        bytecode.drop_newer(snapshots.directory, self._python_folders, watch.checked_at - CLOCK_LAG)
        return tree, printable_paths(repair.path for repair in repairs if repair.merged is None)

    def leave(self, context: Context) -> None:
        """Put the protected files back where no check follows, or a later run would trust them."""
        here, snapshots = context.at("verify"), context.workspace.snapshots
        if not (snapshots and self._originals):
            return
        with snapshots.lock:
            before = context.state.restored.get(here.key)
            # Code that the last check changed is not the check's own output.
            watch = self._watch(snapshots.directory)
            if self.rewritten(here, watch.clean, watch.checked):
                watch.checked = watch.clean
            self.restore(here)
        if (paths := context.state.restored.get(here.key)) and paths is not before:
            where = f"The changed ones are in {folder_for(here)}."
            here.notice(f"Protected files were put back: {summarize_names(paths)}. {where}")

    def checked(self, context: Context, tree: str | None) -> None:
        """Note what a check, run now or replayed, left behind."""
        self._untouched = None
        if tree and self._originals:
            watch = self._watch(context.workspace.directory)
            watch.checked = tree
            watch.checked_at = context.state.steps[context.key].ended or time.time()

    def rewritten(self, context: Context, before: str | None, after: str | None) -> list[str]:
        """The protected code that changed while the check ran."""
        snapshots = context.workspace.snapshots
        if not (before and after and snapshots and self.protection):
            return []
        return printable_paths(filter(self.protection.is_code, snapshots.paths(before, after)))

    def beyond_repair(self, context: Context) -> list[str]:
        """The protected files that have changed, and of which no snapshot has the original."""
        stamps = self.origin.unrecorded.items()
        is_a_copy = context.workspace.directory != self._workspace.directory
        return [
            path
            for path, stamp in stamps
            if not is_a_copy and _stamp(context.workspace.directory / path) != stamp
        ]

    def edited_tools(self, context: Context) -> list[str]:
        """The files of installed runners and linters that were edited after the baseline."""
        workspace, since = context.workspace, self.standard.since
        if not (since and workspace.snapshots and "auto" in context.plan.spec.protect):
            return []
        return printable_paths(installed.edited(workspace.directory, since))

    def _watch(self, directory: Path) -> Watch:
        return self._watches.setdefault(
            directory, replace(self._watches[self._workspace.directory])
        )

    def _restore_outside(self, context: Context) -> None:
        with self._lock:
            for name, content in self.origin.changed_outside().items():
                path = Path(name)
                mode = path.stat().st_mode if path.is_file() else 0o755
                context.run.journal.commit(e.Restored(context.key, [name]))
                set_aside(context, path, f"outside{name}")
                if content is None:
                    path.unlink(missing_ok=True)
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    _overwrite(path, content, mode)
                bytecode.drop_stale(path.parent, [path.name])


def _carry_out(context: Context, repairs: list[Repair], by: Literal["run", "check"]) -> str:
    put_back(context, {repair.path: repair.blob for repair in repairs})
    for path, _, merged in repairs:
        if merged is not None:
            file = context.workspace.directory / path
            _overwrite(file, merged, file.stat().st_mode)
    tree = context.snapshot(by)
    assert tree
    return tree


def _overwrite(path: Path, content: bytes, mode: int) -> None:
    with create(path) as file:
        os.fchmod(file.fileno(), mode & 0o777)
        file.write(content)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat() if os.path.isfile(path) else None
    return (status.st_size, status.st_mtime_ns) if status else (0, 0)


def _named(context: Context, hidden: bool) -> set[Path]:
    workspace = context.workspace
    commands = [check.run for check in context.plan.spec.verify if check.hidden == hidden]
    loop_dir = workspace.variables.get("LOOPCTL_LOOP_DIR")
    return outside.named(commands, workspace.directory, Path(loop_dir) if loop_dir else None)
