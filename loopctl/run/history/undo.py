"""Taking a run's changes back, as a stack that `--redo` walks down again."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import msgspec

from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.process.sandbox import restore
from loopctl.run import recording, workspaces
from loopctl.run.history.changes import AUTHOR_UNKNOWN, ModeHistory, Work, refuse_if_pruned, work_of
from loopctl.run.history.undo_plan import UndoPlan, plan_redo, plan_undo
from loopctl.store import Store
from loopctl.workspace.archive import Archive, Blob, Change
from loopctl.workspace.git import printable_path, printable_paths, summarize_paths
from loopctl.workspace.ledger import Ledger, PathState
from loopctl.workspace.paths import parents, write_whole
from loopctl.workspace.repository.git_backup import GitBackup
from loopctl.workspace.restoring import revert
from loopctl.workspace.restoring.aside import SetAside
from loopctl.workspace.restoring.revert import Disk, Reversal
from loopctl.workspace.scan import default_mode

LOCKED_FILE = "changed since the crash, and later run unconfined"


class Outcome(NamedTuple):
    """What an undo or a redo did, or would do."""

    reverted: list[str]
    left_alone: dict[str, str]  # each path with the reason
    git: list[str]  # the branches, stashes and staged versions that come back
    round: int | None = None  # the one that was undone or put back
    notes: Sequence[str] = ()  # what else the user should know of it


class Diff(NamedTuple):
    changes: dict[str, Change]  # what a patch shows
    other_files: list[str]  # what `undo` reverts besides: ignored and large files, folders, modes
    left_alone: dict[str, str]
    git: list[str]


def diff(store: Store, state: State, archive: Archive, round: int | None = None) -> Diff:
    """What a run has changed so far. Its blobs last as long as `archive` does."""
    refuse_if_pruned(state)
    work = work_of(store, state, round, recording.unrecorded(store, state, archive))
    if not _has_directory_here(store, state):
        return Diff(work.changes, [], {}, _git_outcome(store, state, round, force=False)[0])
    shown = {
        path: Change(file.first, file.last)
        for path, file in work.listed.items()
        if not file.is_private and file.first != file.last
    }
    outcome = _rehearse(store, state, work, round, force=False)
    others = sorted(set(outcome.reverted) - set(printable_paths(shown)))
    return Diff(shown, others, outcome.left_alone, outcome.git)


def undo(
    store: Store, state: State, round: int | None = None, force: bool = False, dry_run: bool = False
) -> Outcome:
    """Revert the run's own changes. With `force`, also those that it would leave alone."""
    refuse_if_pruned(state)
    backup = GitBackup(store.home, store.folder(state.run))
    if not _has_files_to_undo(state) and backup.missing():
        outcome = _outcome(store, state, UndoPlan(Disk(Path(state.directory))), None, force)
        if not dry_run:
            with store.hold(state.run):
                backup.close(is_sure=False)
                backup.restore(even_unsure=force)
        return outcome
    _refuse_without_files(state)
    if dry_run:
        archive = Archive(store.home)
        work = work_of(store, state, round, recording.unrecorded(store, state, archive))
        return _rehearse(store, state, work, round, force)
    with _lock_run_and_directory(store, state):
        state = State(state.run, store.events(state.run))
        locked = restore.recover(store.home, Path(state.directory))
        if state.status == "running":  # no process holds it, so it crashed
            recording.settle_crash(store, state)
            backup.close(is_sure=False)
        work = work_of(store, state, round)
        plan = _plan(store, state, work, round, force)
        outcome = _outcome(store, state, plan, round, force)
        if round is None:
            backup.restore(even_unsure=force)
        if plan.reversals:
            record = _save_record(store, state, plan, work)
            append_from_outside(store, state.run, e.Undone(record, round, force))
            _apply(store, state, plan)
    return _with_locked(state, outcome, locked)


def _rehearse(store: Store, state: State, work: Work, round: int | None, force: bool) -> Outcome:
    """What an undo would do. Nothing is changed."""
    outcome = _outcome(store, state, _plan(store, state, work, round, force), round, force)
    locked = restore.recover(store.home, Path(state.directory), dry_run=True)
    return _with_locked(state, outcome, locked)


def _with_locked(state: State, outcome: Outcome, locked: restore.PutBack) -> Outcome:
    """Add the locked files, such as git's hooks, that a command changed before a crash."""
    return outcome._replace(
        reverted=sorted({*outcome.reverted, *_relative(state, locked.put_back)}),
        left_alone=dict.fromkeys(_relative(state, locked.left_alone), LOCKED_FILE)
        | outcome.left_alone,
    )


def _relative(state: State, paths: list[str]) -> list[str]:
    return printable_paths(os.path.relpath(path, state.directory) for path in paths)


def redo(store: Store, state: State, dry_run: bool = False) -> Outcome:
    """Take back the latest undo that still stands."""
    refuse_if_pruned(state)
    _refuse_without_files(state)
    with nullcontext() if dry_run else _lock_run_and_directory(store, state):
        state = State(state.run, store.events(state.run))
        if not state.undone:
            raise UsageError(f"No undo of run {state.run} is left to take back.")
        reversals = reversals_of(store, state, state.undone[-1])
        plan = plan_redo(Disk(Path(state.directory)), reversals)
        if not dry_run:
            _apply(store, state, plan)
            spared = (each for each in reversals if each.path in plan.left_alone)
            set_aside(store, state, {x.path: x.before.blob for x in spared if x.before})
            append_from_outside(store, state.run, e.Redone())
    return Outcome(printable_paths(plan.names()), _left_alone(plan), [], state.undone[-1].round)


def reversals_of(store: Store, state: State, undone: e.Undone) -> list[Reversal]:
    if undone.record:
        file = store.folder(state.run) / undone.record
        return msgspec.msgpack.decode(file.read_bytes(), type=list[Reversal])
    changes = Archive(store.home).changes(undone.before, undone.after)
    return [Reversal(os.fsencode(path), *map(_as_item, change)) for path, change in changes.items()]


def _as_item(blob: Blob | None) -> PathState | None:
    if blob is None:
        return None
    mode = stat.S_IFLNK | 0o777 if blob.is_link else default_mode(blob.mode == "100755")
    return PathState(mode, blob.id)


def set_aside(store: Store, state: State, blobs: dict[str, Blob | None]) -> None:
    """Write versions out as plain files, because nothing will be able to bring them back."""
    SetAside(store.folder(state.run)).keep_versions(Archive(store.home), blobs, "earlier-versions")


def _has_files_to_undo(state: State) -> bool:
    """Whether the run has files here: in the user's directory, or in a worktree that can go on."""
    return not (state.created.repo or (state.is_in_worktree and state.status in FINAL))


def _has_directory_here(store: Store, state: State) -> bool:
    is_local = (store.folder(state.run) / recording.RULES).exists()
    return recording.is_in_place(state) and is_local and os.path.isdir(state.directory)


def _refuse_without_files(state: State) -> None:
    if not _has_files_to_undo(state):
        where = "a clone on a worker" if state.created.repo else "a worktree"
        how = f" To drop its result, delete the branch {state.branch}." if state.branch else ""
        if state.delivered and state.delivered.is_mixed:
            how += f" To take back an `apply`: loopctl diff {state.run} | git apply -R"
        raise UsageError(f"Run {state.run} worked in {where}, and left your files alone.{how}")
    if not state.snapshots:
        raise UsageError(f"Run {state.run} recorded no files.")
    if not os.path.isdir(state.directory):
        raise UsageError(
            f"The run's directory {state.directory} is gone. If you moved it, move it back for the "
            "undo. If it was deleted, make it again, empty."
        )


@contextmanager
def _lock_run_and_directory(store: Store, state: State) -> Iterator[None]:
    with store.hold(state.run), workspaces.directory_lock(store, Path(state.directory)):
        yield


def _plan(store: Store, state: State, work: Work, round: int | None, force: bool) -> UndoPlan:
    ledger, disk = Ledger(store.folder(state.run)), Disk(Path(state.directory))
    if not ledger.exists:  # nothing says which folders are new, so those that it empties go
        new_files = (path for path, file in work.files.items() if not file.first)
        for folder in {folder for path in new_files for folder in parents(path)}:
            if (item := disk.item(folder)) and item.is_folder:
                work.modes[folder] = ModeHistory(None, item.mode, {"run"})
    kept = work.archived | ledger.copies.ids() | recording.ids_in_open_inventory(store, state)
    return plan_undo(disk, work, kept, round is None, force)


def _outcome(store: Store, state: State, plan: UndoPlan, round: int | None, force: bool) -> Outcome:
    restored, unsure = _git_outcome(store, state, round, force)
    left_alone = _left_alone(plan) | dict.fromkeys(unsure, AUTHOR_UNKNOWN)
    notes = [*_notes(plan, GitBackup(store.home, store.folder(state.run)))]
    return Outcome(printable_paths(plan.names()), left_alone, restored, round, notes)


def _notes(plan: UndoPlan, backup: GitBackup) -> Iterator[str]:
    for old, new in backup.switches() if plan.reversals else ():
        yield printable_path(
            f"The run began on {old}, and undo does not switch back. "
            f"The files from there show as changes to {new}."
        )
    if paths := plan.back_to_foreign & plan.reversals.keys():
        yield (
            f"Back to the version that you saved during the run: {summarize_paths(paths)}. "
            "With --all, the run's edits from before that go too, and so do yours."
        )
    if paths := plan.rewritten & plan.reversals.keys():
        yield (
            f"Also changed while the check ran: {summarize_paths(paths)}. "
            "If that was a save of yours, --redo brings it back."
        )


def _git_outcome(
    store: Store, state: State, round: int | None, force: bool
) -> tuple[list[str], list[str]]:
    """What would come back in git, and what would be left alone."""
    backup = GitBackup(store.home, store.folder(state.run))
    missing = {} if round else backup.missing(is_live=state.status == "running")
    restored = [name for name, is_sure in missing.items() if is_sure or force]
    return printable_paths(restored), printable_paths(missing.keys() - restored)


def _left_alone(plan: UndoPlan) -> dict[str, str]:
    return dict(sorted((printable_path(path), why) for path, why in plan.left_alone.items()))


def _save_record(store: Store, state: State, plan: UndoPlan, work: Work) -> str:
    """Keep all that a redo needs, before anything is touched. Returns the record's name."""
    ledger, name = Ledger(store.folder(state.run)), f"undo-{os.urandom(4).hex()}"
    try:
        for each in plan.reversals.values():
            old = each.before
            if old and old.id and old.id not in work.archived and old.id not in ledger.copies:
                each.before = PathState(old.mode, _copy(ledger, Path(state.directory, each.path)))
        write_whole(ledger.run_folder / name, msgspec.msgpack.encode([*plan.reversals.values()]))
    except OSError as error:
        raise UsageError(
            f"Nothing was undone, as what a redo needs cannot be saved: {error.strerror}."
        ) from None
    return name


def _copy(ledger: Ledger, file: Path) -> str:
    """Copy a file even if the run took away its owner's right to read it."""
    if file.is_symlink() or os.access(file, os.R_OK):
        return ledger.copies.add(file)
    mode = stat.S_IMODE(file.stat().st_mode)
    file.chmod(mode | stat.S_IRUSR)
    try:
        return ledger.copies.add(file)
    finally:
        file.chmod(mode)


def _apply(store: Store, state: State, plan: UndoPlan) -> None:
    copies = Ledger(store.folder(state.run)).copies
    reversals, tree = [*plan.reversals.values()], state.snapshots[-1].tree
    try:
        revert.apply(Path(state.directory), reversals, Archive(store.home), copies, tree)
    except OSError as error:
        raise UsageError(
            f"Cannot write {error.filename}: {error.strerror}. No file is half written. "
            "Once that is mended, the same command does the rest."
        ) from None
