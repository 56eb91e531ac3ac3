"""An agent's own copy of the work directory: made when needed, and merged back afterwards."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.agents import ask
from loopctl.agents.protocol import Reply, Task
from loopctl.agents.team.edited_files import EditedFiles
from loopctl.agents.tools import allowed, has_local_servers
from loopctl.agents.tools.base import FunctionTool
from loopctl.engine import keys
from loopctl.engine.context import Context
from loopctl.engine.steps import internal_error, step
from loopctl.text import clip, summarize_names
from loopctl.workspace.archive import Change
from loopctl.workspace.base import Workspace
from loopctl.workspace.copying import borrowing, copies
from loopctl.workspace.copying.merge import merge
from loopctl.workspace.copying.side_copy import SideCopy
from loopctl.workspace.git import printable_paths, summarize_paths
from loopctl.workspace.paths import write_whole

MAX_PATCH_BYTES = 4000


class Edits(msgspec.Struct):
    """The copy's trees before and after the agent's work. None if it changed no file."""

    base: str | None = None
    tree: str | None = None


def folder_for(context: Context) -> Path:
    """Where a team's copies are. Not in a temporary folder, since they must outlast a reboot."""
    return context.run.store.folder(context.run.id) / f"copies-{e.digest(context.key)}"


def discard(*folders: Path) -> None:
    """Remove copies while the run goes on. The process waits for that before it exits."""
    for folder in folders:
        for copy in [*folder.glob("*")]:
            threading.Thread(target=_remove, args=(copy,), daemon=False).start()


def discard_all(run_folder: Path) -> None:
    """Remove all of a cancelled run's copies. A run that can be resumed keeps them."""
    discard(*run_folder.glob("copies-*"))


def _remove(copy: Path) -> None:
    copies.remove(copy)
    with suppress(OSError):  # the last to finish does it
        copy.parent.rmdir()


class OwnCopy:
    """The copy of the agent whose step is `context.key`. The original must not change meanwhile."""

    def __init__(self, context: Context, team_folder: Path, name: str, races: bool = False) -> None:
        self.context = context
        self.races = races
        self.name = name
        self.edits = Edits()
        folder = team_folder / keys.name(context.key)
        self._copy = SideCopy(context.workspace, folder)
        self._move = self._copy.move
        self._base = folder / "base"  # its first tree; written last, so it marks a usable copy
        self._edited = EditedFiles(context.workspace, folder / "draft")
        self._workspace: Workspace | None = None

    def ask(self, task: Task) -> Reply:
        context = self.context
        self._start_over_if_lost(task.agent.is_builtin)
        prompt = f"{self._move.text(task.prompt)}\n\n{context.plan.prompts['copy']}"
        tools = [replace(tool, run=partial(self._use, tool)) for tool in allowed(task.agent)]
        # The built-in tools make the copy when they need it. Any other process must start in it.
        starts_a_process = not task.agent.is_builtin or has_local_servers(task.agent)
        where = self.inside(context) if starts_a_process and not self._is_done("edits") else context
        reply = ask(where, replace(task, prompt=prompt, extra_tools=tools))
        self.edits = step(context.at("edits"), self._record, Edits, kind="note")
        reply.text = self._move.back.text(reply.text)
        return reply

    def inside(self, context: Context) -> Context:
        """The same step, working in the copy, which is made if it is not there yet."""
        self._workspace = self._workspace or self._open(context)
        return replace(context, workspace=self._workspace)

    def merge(self, context: Context) -> Reply:
        """Apply the agent's edits to the real directory. The note names those that clashed."""
        return step(context.at("merge"), self._merge, Reply, kind="merge", label=self.name)

    def _use(self, tool: FunctionTool, context: Context, /, **given: Any) -> str:
        """Run a built-in tool on the edited files alone if that will do, or else in the copy."""
        if "path" in given and not (self.races or self._base.exists()):
            path = self._move.back.text(given["path"])
            if (said := self._edited.use(tool, context, **given | {"path": path})) is not None:
                return said
        moved = {name: self._move.text(given[name]) for name in given.keys() & {"path", "command"}}
        try:
            inside = self.inside(context)
        except OSError as error:  # not for the model to mend
            raise internal_error(error, context.key) from error
        return tool.run(inside, **given | moved)

    def _is_done(self, *inner: str) -> bool:
        """Whether the agent's step, or the one with this name inside it, has finished."""
        return self.context.state.finished("/".join([self.context.key, *inner])) is not None

    def _start_over_if_lost(self, is_builtin: bool) -> None:
        """Reset the agent's steps if its copy is gone, as after a move to another machine."""
        context = self.context
        if self._base.exists() or self._edited.directory.exists() or self._is_done("edits"):
            return
        inner = context.state.under(context.key)
        used_a_tool = any(s.kind == "tool" and s.status == "done" for s in inner)
        if used_a_tool or (self._is_done() and not is_builtin):
            context.run.journal.commit(e.StepsReset([context.key, *(s.key for s in inner)]))
            context.notice(f"The copy in which {self.name} worked is gone, so it starts again.")

    def _open(self, context: Context) -> Workspace:
        copy = self._copy
        if is_new := not self._base.exists():
            context.show_activity("copying the work directory")
            copy.make(borrowing.is_safe_for(context.plan.spec), context.scope.check)
        snapshots = copy.snapshots()
        if is_new:
            base = snapshots.take()
            if self.edits.tree:  # the first copy is gone, but its snapshots are not
                merge(snapshots.archive, copy.directory, base, self._changes())
            self._edited.lay_over(copy.directory)
            write_whole(self._base, base.encode())
            context.show_activity("working")
        return copy.open(snapshots)

    def _record(self, context: Context) -> Edits:
        if self._base.exists():
            base, tree = self._trees_of_copy(context)
        elif self._edited.base.exists():
            base, tree = self._edited.base.read_text(), self._edited.tree(context)
        else:
            return Edits()
        if tree == base:
            return Edits()
        context.keep(base, tree)
        return Edits(base, tree)

    def _trees_of_copy(self, context: Context) -> tuple[str, str]:
        snapshots = self.inside(context).workspace.snapshots
        assert snapshots
        base, tree = self._base.read_text(), snapshots.take()
        # A file that grew too large for a snapshot was not deleted.
        changes = snapshots.archive.changes(base, tree) if snapshots.left_out else {}
        if grown := {path: changes[path].before for path in snapshots.left_out & changes.keys()}:
            tree = snapshots.archive.tree_with(tree, grown)
        return base, tree

    def _changes(self) -> dict[str, Change]:
        base, tree = self.edits.base, self.edits.tree
        return self.context.workspace.archive.changes(base, tree) if base and tree else {}

    def _merge(self, context: Context) -> Reply:
        archive, changes = context.workspace.archive, self._changes()
        if not (changes or self._base.exists() or self._edited.base.exists()):
            return Reply("Changed: no file")
        current = context.snapshot() or ""
        clashes = merge(archive, self._move.original, current, changes) if changes else {}
        # A racer's win must hold without the ignored files of its copy.
        left = {} if self.races else self._carry_back_ignored()
        context.snapshot("run")
        applied = printable_paths(changes.keys() - clashes)
        text = f"Changed: {summarize_names(applied, 20) or 'no file'}"
        if not (clashes or left):
            return Reply(text)
        aside, occasion = context.workspace.aside, self.context.key
        theirs = {path: change.after for path, change in clashes.items()}
        aside.keep_versions(archive, theirs, occasion, may_publish=True)
        for path, file in left.items():
            aside.keep(file, occasion, path)
        if clashes:
            patch = archive.patch(clashes, "-p").decode(errors="replace")
            text += f"\nNot applied:\n{clip(patch, MAX_PATCH_BYTES)}"
        return Reply(
            text,
            note="made changes that conflict with another's, and were not applied: "
            f"{summarize_paths([*clashes, *left])}. Its versions are in {aside.folder(occasion)}",
        )

    def _carry_back_ignored(self) -> dict[str, Path]:
        """Move over what snapshots do not hold. Return the files that clashed, by their paths."""
        source, base, stamp = self._copy.directory, self._base, self._copy.stamp
        if not base.exists():
            source, base, stamp = self._edited.directory, self._edited.base, self._edited.base
        if not base.exists():
            return {}
        recorded = set(self.context.workspace.archive.files(self.edits.tree or base.read_text()))
        if self._workspace and self._workspace.snapshots:
            recorded -= self._workspace.snapshots.left_out
        clashed = copies.carry_back(source, self._move.original, stamp, recorded)
        return {path: source / path for path in clashed}
