"""What a run changed in its directory, and taking that back."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from loopctl import events as e
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.store import Store
from loopctl.workspace import bytecode
from loopctl.workspace.archive import Archive, Blob, Change
from loopctl.workspace.git import printable_paths

PRUNED = "pruned"  # the key of the notice that `prune` leaves


class Work(NamedTuple):
    changes: dict[str, Change]  # from before the run's first edit to after its last
    as_left: dict[str, Change]  # the same, with what a check then did to those files
    mixed: set[str]  # someone else edited these between two of the run's edits


class Reverted(NamedTuple):
    reverted: list[str]
    left_alone: list[str]


def is_pruned(state: State) -> bool:
    return any(notice.key == PRUNED for notice in state.notices)


def refuse_if_pruned(state: State) -> None:
    if is_pruned(state):
        raise UsageError(f"Run {state.run} was pruned: its snapshots and logs are gone.")


def work_of(store: Store, state: State, round: int | None = None) -> Work:
    refuse_if_pruned(state)
    if round is not None and not 1 <= round <= state.round:
        raise UsageError(f"Run {state.run} has no round {round}.")
    stand_ins = store.fetch_snapshots(state.run)  # for files that came here with secrets masked
    archive, work = Archive(store.home), Work({}, {}, set())
    for earlier, later in pairwise(state.snapshots):
        is_wanted = later.by == "run" and round in (None, later.round)
        if not is_wanted and later.by != "check":
            continue
        for path, change in archive.changes(earlier.tree, later.tree).items():
            before, after = (b and b._replace(id=stand_ins.get(b.id, b.id)) for b in change)
            known = work.as_left.get(path)
            if is_wanted:
                if known and known.after != before:
                    work.mixed.add(path)
                first = known.before if known else before
                work.changes[path] = work.as_left[path] = Change(first, after)
            elif known and known.after == before:
                work.as_left[path] = Change(known.before, after)
    for path, change in list(work.changes.items()):
        if change.before == change.after:
            del work.changes[path], work.as_left[path]
    return work


def undo(store: Store, state: State, round: int | None = None, redo: bool = False) -> Reverted:
    """Revert the run's changes, or with `redo` the latest undo. Files changed since are spared."""
    from loopctl.engine.journal import append_from_outside
    from loopctl.run import place

    directory = Path(state.directory)
    refuse_if_pruned(state)
    if state.created.repo or (state.directory != state.created.directory and state.status in FINAL):
        where = "a clone on a worker" if state.created.repo else "a worktree"
        how = f" To drop its result, delete the branch {state.branch}." if state.branch else ""
        raise UsageError(f"Run {state.run} worked in {where}, and left your files alone.{how}")
    if not state.snapshots:
        raise UsageError(f"Run {state.run} recorded no files.")
    if not directory.is_dir():
        raise UsageError(f"The run's directory {directory} is gone.")
    if redo and not state.undone:
        raise UsageError(f"Nothing was undone in run {state.run}.")
    with store.hold(state.run), place.directory_lock(store, directory):
        snapshots = place.open_snapshots(store, state.run, state.plan.spec, directory)
        archive = snapshots.archive
        if state.status == "crashed" and not state.undone:
            append_from_outside(
                store, state.run, e.Snapshot(snapshots.take(), place.author(state), state.round)
            )
            state = State(state.run, store.events(state.run))
        now = snapshots.take()
        if redo:
            changes, mixed = (
                archive.changes(state.undone[-1].before, state.undone[-1].after),
                set[str](),
            )
        else:
            _, changes, mixed = work_of(store, state, round)
        present = archive.blobs(now)
        todo = {
            path: change for path, change in changes.items() if present.get(path) != change.before
        }
        # A file that snapshots do not see cannot be brought back, so nothing overwrites one.
        spared = {
            path
            for path, change in todo.items()
            if path in mixed
            or present.get(path) != change.after
            or _is_in_the_way(directory, path, todo, present)
        }
        reverts = {path: change.before for path, change in todo.items() if path not in spared}
        if reverts:
            append_from_outside(store, state.run, e.Undone(now, archive.tree_with(now, reverts)))
            archive.check_out(directory, reverts)
            bytecode.drop_stale(directory, reverts)
    return Reverted(printable_paths(reverts), printable_paths(spared))


def _is_in_the_way(
    directory: Path, path: str, todo: dict[str, Change], present: dict[str, Blob]
) -> bool:
    """Whether writing `path` would replace something that is not the run's own."""

    def is_ours(file: Path) -> bool:
        name = file.relative_to(directory).as_posix()
        return name in todo and name in present and present[name] == todo[name].after

    target = directory / path
    blockers = [target, *target.parents[: path.count("/")]]
    if target.is_dir() and not target.is_symlink():
        blockers += target.rglob("*")
    files = (file for file in blockers if file.is_symlink() or file.is_file())
    return not all(map(is_ours, files))
