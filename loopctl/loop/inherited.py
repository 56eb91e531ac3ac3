"""The changes that earlier runs left unverified. They stay under judgement in the next one."""

import os
from collections.abc import Iterator
from pathlib import Path

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.loop.originals import Edit
from loopctl.loop.start import StartState
from loopctl.store import Summary
from loopctl.text import summarize_names
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import git, printable_paths, split

UNVERIFIED = (
    "failed",
    "stopped",
    "waiting",
    "paused",
    "error",
    "cancelled",
    "running",
    "completed",
)
MAX_SEARCHED = 500  # of the latest runs in the store
MAX_OPENED = 10  # of those that overlap with the directory


def unverified_event(
    key: str, directory: Path, start: StartState, edits: list[Edit], since: float
) -> e.Unverified:
    assert start.setting
    changes = {
        edit.path: e.StoredChange(edit.before, edit.after, edit.is_agents)
        for edit in edits
        if printable_paths([edit.path]) == [edit.path]  # a journal holds only text
    }
    head = (
        git("rev-parse", "-q", "--verify", "HEAD", cwd=directory, check=False) if changes else b""
    )
    return e.Unverified(key, start.setting.commands, changes, head.decode().strip(), since)


def left_by_earlier_runs(context: Context) -> tuple[dict[str, e.StoredChange], float]:
    """Those that are still as they were left, and the time since which dependencies are in doubt.

    A file that the user has since edited or committed is theirs.
    """
    directory, commands = context.workspace.directory, [c.run for c in context.plan.spec.verify]
    inherited: dict[str, e.StoredChange] = {}
    since = 0.0
    for state in _earlier(context):
        folder = os.path.relpath(state.created.directory, context.state.created.directory)
        for left in reversed(state.unverified.values()):
            moved = {os.path.normpath(f"{folder}/{path}"): x for path, x in left.changes.items()}
            found = {
                path: change
                for path, change in moved.items()
                if path not in inherited and not path.startswith("../")
                if Blob.of_file(directory / path) == change.after
            }
            if not (found or left.since) or _was_verified_since(context, left, commands):
                continue
            for path in _committed_since(directory, left.head):
                found.pop(path, None)
            inherited |= found
            since = min(filter(None, [since, left.since]), default=0.0)
            if found:
                context.notice(
                    f"Run {state.run} left changes that were not verified, so they are judged with "
                    f"this one's: {summarize_names(sorted(found))}. Commit them to make them yours."
                )
    context.keep(*(Blob(*change.before) for change in inherited.values() if change.before))
    return inherited, since


def _earlier(context: Context) -> Iterator[State]:
    """This run, for the loops that its graph has called, and the others here, newest first."""
    store, mine = context.run.store, context.state
    yield mine
    if mine.tasks.verified:  # what other runs left was judged with that task
        return
    rows = store.runs(statuses=UNVERIFIED, limit=MAX_SEARCHED)
    nearby = [row.id for row in rows if row.id != mine.run and _overlaps(row, mine)][:MAX_OPENED]
    for run in dict.fromkeys(filter(None, [mine.created.forked_from, *nearby])):
        state = State(run, store.events(run))
        is_here = state.length and state.directory == state.created.directory  # not in a worktree
        if (is_here or run == mine.created.forked_from) and _has_its_files(context, state):
            yield state


def _has_its_files(context: Context, state: State) -> bool:
    return context.run.store.folder(state.run).exists()  # `prune` deletes both


def _overlaps(row: Summary, mine: State) -> bool:
    one, other = Path(row.directory), Path(mine.created.directory)
    return one.is_relative_to(other) or other.is_relative_to(one)


def _was_verified_since(context: Context, left: e.Unverified, commands: list[str]) -> bool:
    """Whether a later run, with that check or with this one, has judged and accepted them."""
    store = context.run.store
    rows = store.runs(
        directory=context.state.created.directory, statuses=["verified"], limit=MAX_OPENED
    )
    for row in rows:
        state = State(row.id, store.events(row.id))
        checks = [check["run"] for check in state.definition.spec["verify"]]
        is_here = state.directory == state.created.directory
        if state.updated > left.at and is_here and checks in (commands, left.commands):
            return True
    return False


def _committed_since(directory: Path, head: str) -> list[str]:
    listing = ("diff", "--name-only", "--no-renames", "--relative", "-z", head, "HEAD", "--")
    return split(git(*listing, cwd=directory, check=False)) if head else []
