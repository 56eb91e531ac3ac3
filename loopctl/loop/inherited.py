"""The changes that earlier runs left unverified. They stay under judgement in the next one."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import get_args

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.errors import Status
from loopctl.loop.originals import Edit
from loopctl.loop.start import StartState
from loopctl.store import Store, Summary
from loopctl.text import summarize_names
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import git, printable_path, split
from loopctl.workspace.paths import overlap

NOT_VERIFIED = frozenset(get_args(Status)) - {"verified", "queued"}
MARKS = "unverified"  # in loopctl's state: an empty file named for each run that left such changes
MAX_SEARCHED = 500  # of the latest runs in the store
MAX_OPENED = 10  # of those that overlap with the directory, and of the marked ones in each place


def unverified_event(
    key: str, directory: Path, start: StartState, edits: list[Edit], since: float
) -> e.Unverified:
    """The event that records these edits as left unverified."""
    assert start.setting
    changes = {
        edit.path: e.StoredChange(edit.before, edit.after, edit.is_agents)
        for edit in edits
        if printable_path(edit.path) == edit.path  # a journal holds only text
    }
    head = (
        git("rev-parse", "-q", "--verify", "HEAD", cwd=directory, check=False) if changes else b""
    )
    return e.Unverified(key, start.setting.commands, changes, head.decode().strip(), since)


def mark_run(store: Store, state: State) -> None:
    """Make a run that leaves unverified changes easy to find, however many runs follow it."""
    if not state.is_in_worktree:
        (store.home / MARKS).mkdir(exist_ok=True)
        (store.home / MARKS / state.run).touch()


def inherit(context: Context, start: StartState) -> None:
    """Add to a loop's start what earlier runs left unverified, and is still in place.

    A file that the user has since edited or committed is theirs.
    """
    directory, commands = context.workspace.directory, [c.run for c in context.plan.spec.verify]
    inherited = start.inherited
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
            is_local = folder == "." and (left.build_settings or left.ignored)
            is_in_place = found or left.since or is_local
            if not is_in_place or _was_verified_since(context, left, commands):
                continue
            for path in _committed_since(directory, left.head):
                found.pop(path, None)
            inherited |= found
            start.since = min(filter(None, [start.since, left.since]), default=0.0)
            if is_local:
                start.build_settings |= left.build_settings
                start.ignored += left.ignored
            if found:
                context.notice(
                    f"Run {state.run} left changes that were not verified, so they are judged with "
                    f"this one's: {summarize_names(sorted(found))}. Commit them to make them yours."
                )
    context.keep(*(Blob(*change.before) for change in inherited.values() if change.before))


def _earlier(context: Context) -> Iterator[State]:
    """The runs that may have left changes here: this one, then the others, newest first.

    This one counts because its graph may have called another loop before.
    """
    store, mine = context.run.store, context.state
    yield mine
    if mine.tasks.verified:  # what other runs left was judged with that task
        return
    for run in dict.fromkeys(filter(None, [mine.created.forked_from, *_nearby(store, mine)])):
        state = State(run, store.events(run))
        is_here = state.length and not state.is_in_worktree
        is_pruned = not store.folder(run).exists()
        if (is_here or run == mine.created.forked_from) and not is_pruned:
            yield state


def _nearby(store: Store, mine: State) -> list[str]:
    """The other runs that may have left changes in this run's directory, newest first."""

    def is_nearby(row: Summary) -> bool:
        return row.id != mine.run and overlap(Path(row.directory), Path(mine.created.directory))

    # Earlier releases marked no run, so the latest are opened with or without a mark.
    latest = store.runs(statuses=NOT_VERIFIED, limit=MAX_SEARCHED)
    rows = [*filter(is_nearby, latest)][:MAX_OPENED]
    marked = (store.runs(id=x.name, statuses=NOT_VERIFIED) for x in (store.home / MARKS).glob("*"))
    opened: Counter[str] = Counter()
    for row in _newest_first(filter(is_nearby, chain.from_iterable(marked))):
        opened[row.directory] += 1
        if opened[row.directory] <= MAX_OPENED:
            rows.append(row)
    return [row.id for row in _newest_first(rows)]


def _newest_first(rows: Iterable[Summary]) -> list[Summary]:
    return sorted(rows, key=lambda row: row.created, reverse=True)


def _was_verified_since(context: Context, left: e.Unverified, commands: list[str]) -> bool:
    """Whether a later run here was Verified, with the same check as that run or as this one."""
    store = context.run.store
    rows = store.runs(
        directory=context.state.created.directory, statuses=["verified"], limit=MAX_OPENED
    )
    for row in rows:
        state = State(row.id, store.events(row.id))
        checks = [check["run"] for check in state.definition.spec["verify"]]
        if (
            state.updated > left.at
            and not state.is_in_worktree
            and checks in (commands, left.commands)
        ):
            return True
    return False


def _committed_since(directory: Path, head: str) -> list[str]:
    listing = ("diff", "--name-only", "--no-renames", "--relative", "-z", head, "HEAD", "--")
    return split(git(*listing, cwd=directory, check=False)) if head else []
