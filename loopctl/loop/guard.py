"""Keeping what defines the check as it was when the loop began."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.site import Site
from loopctl.engine.steps import step
from loopctl.loop.aside import put_back, set_aside
from loopctl.shell.process import create
from loopctl.workspace import bytecode, outside
from loopctl.workspace.archive import Archive, Blob, Change
from loopctl.workspace.git import shown
from loopctl.workspace.protect import Protection
from loopctl.workspace.snapshots import Snapshots

CLOCK_LAG = 0.05  # seconds by which a file's times may trail the clock


class Origin(msgspec.Struct):
    """How things stood when the loop began."""

    tree: str | None = None
    outside: dict[str, bytes | None] = {}  # beyond the work directory, by path; None for no file
    unrecorded: dict[str, tuple[int, int]] = {}  # protected, but too large for a snapshot


class Repair(NamedTuple):
    path: str
    blob: Blob | None  # what to put there
    merged: bytes | None = None  # in place of its content, if only a section goes back


@dataclass
class Watch:
    """What is known of one directory: the work directory, or a copy of it."""

    clean: str  # the last tree that needed no repair
    checked: str  # the tree that the last check left
    checked_at: float


def protection_for(
    site: Site, files: Collection[str], read: Callable[[str], bytes | None]
) -> Protection:
    commands = [check.run for check in site.spec.verify]
    return Protection(
        site.directory, commands, site.spec.protect, files, read, site.spec_file, _loop_dir(site)
    )


class Guard:
    """One per loop. Threads may share it, each with a copy of the work directory."""

    def __init__(self, context: Context) -> None:
        self.protection: Protection | None = None
        self._site = context.site
        self._tree: str | None = None  # of the originals
        self._watches: dict[Path, Watch] = {}
        self._python_folders: set[str] = set()
        self._began = context.state.created.at
        self._untouched: str | None = None  # the tree, until the baseline check has run
        self._leavings: set[str] = set()  # data that the baseline check made, such as reports
        self._lock = threading.Lock()
        self.origin: Origin = step(context.at("origin"), self._record, Origin, kind="note")
        self.accept(self.origin.tree)

    def _record(self, context: Context) -> Origin:
        site = context.site
        # A run's own loop begins straight after a snapshot. One that a graph calls does not.
        latest = site.snapshots.tree if site.snapshots and context.key == "origin" else None
        tree = latest or context.snapshot("run")
        self._untouched = tree
        self.accept(tree)
        if not (self.protection and site.snapshots):
            return Origin()
        beyond = list(self.protection.outside)
        if "auto" in site.spec.protect:
            beyond += outside.code_in(_named(site, hidden=True) | _named(site, hidden=False))
            if self.protection.runs("pytest"):
                beyond += outside.pytest_files_above(site.directory)
        large = filter(self.protection.watches, site.snapshots.left_out)
        return Origin(
            tree,
            {str(path): _content(path) for path in beyond},
            {path: _stamp(site.directory / path) for path in shown(large)},
        )

    def accept(self, tree: str | None) -> None:
        """Take a tree as the originals. The baseline check may have formatted the tests, say."""
        if tree is None or tree == self._tree:
            return
        archive = Archive(self._site.home)
        files = set(archive.files(tree))
        read = cache(lambda path: archive.read(f"{tree}:{path}") if path in files else None)
        self.protection = protection_for(self._site, files, read)
        if self._tree:
            made = (
                p for p, change in archive.changes(self._tree, tree).items() if not change.before
            )
            self._leavings = {path for path in made if not self.protection.is_code(path)}
        self._tree, self._python_folders = tree, bytecode.folders_of(files)
        self._watches = {self._site.directory: Watch(tree, tree, self._began)}

    def guarding(self, context: Context) -> Context:
        """The place for agents: confined ones cannot edit protected files or read hidden ones."""
        site = context.site
        hidden = _named(site, hidden=True) - _named(site, hidden=False)
        spec = context.state.definition.path  # it has the hidden check's command
        is_secret = any(check.hidden for check in site.spec.verify)
        if spec and is_secret and not Path(spec).is_relative_to(site.directory):
            hidden.add(Path(spec))
        site = replace(site, protection=self.protection, hidden=(*site.hidden, *sorted(hidden)))
        return replace(context, site=site)

    def checking(self, context: Context) -> Context:
        """The place for checks, which may read everything that they name."""
        site = context.site
        if site.hidden == self._site.hidden:
            return context
        is_a_copy = site.directory != self._site.directory
        site = replace(site, hidden=self._site.hidden) if is_a_copy else self._site
        return replace(context, site=site)

    def restore(self, context: Context) -> tuple[str | None, list[str]]:
        """Put the protected files back. Return the tree, and what is the original again."""
        if self._untouched:
            return self._untouched, []
        tree, snapshots = context.snapshot("run"), context.site.snapshots
        if not (tree and snapshots and self.protection and self._tree):
            return tree, []
        watch = self._watch(snapshots.directory)
        self._restore_outside(context)
        touched, repairs = snapshots.paths(watch.clean, tree), []
        if any(map(self.protection.watches, [*touched, *snapshots.left_out])):
            changes = dict.fromkeys(snapshots.left_out, Change(None, None))
            changes |= snapshots.archive.changes(self._tree, tree)
            repairs = list(self._repairs(snapshots, changes))
        if repairs:
            # What the last check wrote is put back too, but is nobody's fault.
            blamed = {*snapshots.paths(watch.checked, tree), *snapshots.left_out}
            if faults := [repair for repair in repairs if repair.path in blamed]:
                context.run.journal.write(e.Restored(context.key, shown(r.path for r in faults)))
                tree = _carry_out(context, faults, "run")
            if rest := [repair for repair in repairs if repair.path not in blamed]:
                tree = _carry_out(context, rest, "check")
            touched = [*touched, *(repair.path for repair in repairs)]
        watch.clean = tree
        self._python_folders = self._python_folders | bytecode.folders_of(touched)
        bytecode.drop_stale(snapshots.directory, touched)
        bytecode.drop_newer(snapshots.directory, self._python_folders, watch.checked_at - CLOCK_LAG)
        return tree, shown(repair.path for repair in repairs if repair.merged is None)

    def checked(self, context: Context, tree: str | None) -> None:
        """Note what a check, run now or replayed, left behind."""
        self._untouched = None
        if tree and self._tree:
            watch = self._watch(context.site.directory)
            watch.checked = tree
            watch.checked_at = context.state.steps[context.key].ended or time.time()

    def rewritten(self, context: Context, before: str | None, after: str | None) -> list[str]:
        """The protected code that changed while the check ran."""
        snapshots = context.site.snapshots
        if not (before and after and snapshots and self.protection):
            return []
        return shown(filter(self.protection.is_code, snapshots.paths(before, after)))

    def beyond_repair(self, context: Context) -> list[str]:
        """The protected files that have changed, and of which no snapshot has the original."""
        stamps = self.origin.unrecorded.items()
        is_a_copy = context.site.directory != self._site.directory
        return [
            path
            for path, stamp in stamps
            if not is_a_copy and _stamp(context.site.directory / path) != stamp
        ]

    def _watch(self, directory: Path) -> Watch:
        return self._watches.setdefault(directory, replace(self._watches[self._site.directory]))

    def _repairs(self, snapshots: Snapshots, changes: dict[str, Change]) -> Iterator[Repair]:
        assert self.protection
        for path, (before, after) in changes.items():
            if not self.protection.watches(path) or path in self._leavings:
                continue
            if shown([path])[0] in self.origin.unrecorded:
                continue
            # Only the text of a plain file can be judged harmless.
            is_link = any(blob and blob.is_link for blob in (before, after))
            if (
                is_link
                or path in snapshots.left_out
                or (before and after and before.id == after.id)
            ):
                yield Repair(path, before)
                continue
            current = snapshots.archive.read(after.id) if after else None
            required = self.protection.repair(path, current)
            if required is None and current is not None:
                yield Repair(path, None)
            elif required != current:
                is_whole = before and required == snapshots.archive.read(before.id)
                yield Repair(path, before or after, None if is_whole else required)

    def _restore_outside(self, context: Context) -> None:
        with self._lock:
            for name, content in self.origin.outside.items():
                path = Path(name)
                if _content(path) == content:
                    continue
                mode = path.stat().st_mode if path.is_file() else 0o755
                context.run.journal.write(e.Restored(context.key, [name]))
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
            file = context.site.directory / path
            _overwrite(file, merged, file.stat().st_mode)
    tree = context.snapshot(by)
    assert tree
    return tree


def _overwrite(path: Path, content: bytes, mode: int) -> None:
    with create(path) as file:
        os.fchmod(file.fileno(), mode & 0o777)
        file.write(content)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat() if os.path.isfile(path) else None
    return (status.st_size, status.st_mtime_ns) if status else (0, 0)


def _loop_dir(site: Site) -> Path | None:
    folder = site.variables.get("LOOPCTL_LOOP_DIR")
    return Path(folder) if folder else None


def _named(site: Site, hidden: bool) -> set[Path]:
    commands = [check.run for check in site.spec.verify if check.hidden == hidden]
    return outside.named(commands, site.directory, _loop_dir(site))
