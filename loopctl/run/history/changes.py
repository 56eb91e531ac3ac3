"""What a run changed in its directory, and who made each change, from snapshots and ledger."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.store import Store
from loopctl.workspace.archive import Archive, Blob, Change
from loopctl.workspace.ledger import Ledger, LedgerEntry

PRUNED = "pruned"  # the key of the notice that `prune` leaves

# Why a change is not provably the run's alone.
EDITED_BY_BOTH = "edited by someone else during the run"
AUTHOR_UNKNOWN = "the run may not have changed it"
CHANGED_IN_CHECK = "changed while the check ran"

_WORD = re.compile(rb"[\w\x80-\xff]+")


class RecordedEdit(NamedTuple):
    """One change to one file's content."""

    path: str
    before: Blob | None
    after: Blob | None
    by: e.Author
    round: int
    is_private: bool  # it is from the ledger, so no patch may show it


class FileHistory(msgspec.Struct):
    original: Blob | None
    first: Blob | None  # before the run's first edit, so after what the baseline check did
    last: Blob | None  # after its last, and after what a check then did to the file
    last_edit: Blob | None = None  # after the last edit that was not a check's
    is_edited: bool = False  # by more than a check
    is_private: bool = False
    is_in_snapshots: bool = False
    doubt: str | None = None
    check_rounds: set[int] = set()
    versions: set[Blob | None] = set()  # all that are known to be the run's
    foreign: list[Blob | None] = []  # those that the run found in between, the latest last
    rewrites: dict[Blob | None, Blob | None] = {}  # what checks made of each edited version

    @property
    def is_check_output(self) -> bool:
        """Whether only checks changed the file, starting with the baseline, as with a report."""
        return not self.is_edited and self.last is not None and 0 in self.check_rounds

    @property
    def overwrote_foreign(self) -> bool:
        """Whether the run's last edits replaced a version that someone else saved in between."""
        return self.is_edited and self.doubt == EDITED_BY_BOTH and self.last != self.foreign[-1]

    @property
    def is_new_and_ignored(self) -> bool:
        return self.first is None and not self.is_in_snapshots


class ModeHistory(msgspec.Struct):
    """How a path's mode changed. None stands for no folder, or for a file's default mode."""

    first: int | None
    last: int | None
    authors: set[e.Author] = set()


class Work(msgspec.Struct):
    files: dict[str, FileHistory] = {}
    modes: dict[str, ModeHistory] = {}
    made_by_checks: set[str] = set()
    left_by_checks: dict[str, str] = {}  # the ids in snapshots, of files that a check wrote last
    archived: set[str] = set()  # the ids of the versions in its snapshots

    @property
    def changes(self) -> dict[str, Change]:
        """What a branch gets: the edits, without anything that a check or `setup` did."""
        return {
            path: Change(file.first, file.last_edit)
            for path, file in self.files.items()
            if file.is_edited and not file.is_private and file.first != file.last_edit
        }

    @property
    def listed(self) -> dict[str, FileHistory]:
        """The files that `undo` either reverts or names."""
        return {
            path: file
            for path, file in self.files.items()
            if (file.first != file.last or file.overwrote_foreign)
            and not (file.is_check_output or file.is_new_and_ignored)
        }


class Unrecorded(NamedTuple):
    """What a live or crashed run has changed since its last snapshot."""

    snapshots: Sequence[e.Snapshot] = ()
    entries: Sequence[LedgerEntry] = ()


def is_pruned(state: State) -> bool:
    return any(notice.key == PRUNED for notice in state.notices)


def refuse_if_pruned(state: State) -> None:
    if is_pruned(state):
        raise UsageError(f"Run {state.run} was pruned: its snapshots and logs are gone.")


def work_of(
    store: Store, state: State, round: int | None = None, unrecorded: Unrecorded | None = None
) -> Work:
    """The changes of one round, or of the whole run."""
    refuse_if_pruned(state)
    if round is not None and not 1 <= round <= state.round:
        raise UsageError(f"Run {state.run} has no round {round}.")
    unrecorded = unrecorded or Unrecorded()
    snapshots = [*state.snapshots, *unrecorded.snapshots]
    entries = [*Ledger(store.folder(state.run)).entries(), *unrecorded.entries]
    work = Work()
    made_by_checks = work.made_by_checks
    for edit in _edits(store, state, snapshots, entries):
        if not edit.is_private:
            work.archived.update(blob.id for blob in (edit.before, edit.after) if blob)
        if edit.by == "check" and edit.after and not edit.is_private:
            work.left_by_checks[edit.path] = edit.after.id
        else:
            work.left_by_checks.pop(edit.path, None)
        is_new = edit.before is None or edit.path in made_by_checks
        if edit.by == "user" or round not in (None, edit.round):
            made_by_checks.discard(edit.path)
        elif edit.by == "check" and is_new and edit.path not in work.files:
            made_by_checks.add(edit.path)
        else:
            _add(work, edit)
    for file in work.files.values():
        if not file.is_edited and file.last is not None:
            file.doubt = file.doubt or CHANGED_IN_CHECK
    _doubt_rewrites(Archive(store.home), work)
    work.modes = _modes(x for x in entries if x.by != "user" and round in (None, x.round))
    return work


def _add(work: Work, edit: RecordedEdit) -> None:
    path, before, after, by, round, is_private = edit
    file = work.files.setdefault(path, FileHistory(before, before, before, versions={before}))
    if before not in file.versions:
        file.foreign.append(before)
        if by == "check" and file.is_edited:
            return  # someone else's version, which `undo` will find and spare
        file.doubt = EDITED_BY_BOTH
    file.is_private |= is_private
    file.is_in_snapshots |= not is_private
    if by == "check":
        file.check_rounds.add(round)
        if file.is_edited:
            file.rewrites[file.last_edit] = after
    elif by == "run" or after not in file.versions:  # else it may be an undo after a crash
        if before and file.check_rounds and not file.is_edited:
            if 0 not in file.check_rounds:
                file.doubt = file.doubt or CHANGED_IN_CHECK
            elif not file.is_private:  # what checks always do is no part of the edit
                file.first, file.doubt = before, None
        file.is_edited, file.last_edit = True, after
    else:
        return
    file.last = after
    if by == "unknown":
        file.doubt = AUTHOR_UNKNOWN
    else:
        file.versions.add(after)


def _doubt_rewrites(archive: Archive, work: Work) -> None:
    """Doubt the edited files that gained words while a check ran, as someone may have typed those.

    A formatter adds none, and what the baseline check also wrote is taken to be generated.
    """
    rewrites = [
        (file, old.id if old else "", new.id)
        for file in work.files.values()
        if not (file.doubt or file.is_new_and_ignored or 0 in file.check_rounds)
        for old, new in file.rewrites.items()
        if new and new != old
    ]
    contents = archive.read_many({id for _, *ids in rewrites for id in ids if id})
    words = {id: Counter(_WORD.findall(content.lower())) for id, content in contents}
    for file, old, new in rewrites:
        if not (old in words and new in words and words[new] <= words[old]):
            file.doubt = CHANGED_IN_CHECK


def _edits(
    store: Store, state: State, snapshots: Sequence[e.Snapshot], entries: Sequence[LedgerEntry]
) -> Iterator[RecordedEdit]:
    """The changes in snapshots and in the ledger, in the order in which they were made."""
    stand_ins = store.fetch_snapshots(state.run)
    archive = Archive(store.home)
    placed: list[tuple[float, RecordedEdit]] = []
    for position, (later, changes) in enumerate(archive.changes_along(snapshots), 1):
        for path, change in changes.items():
            before, after = with_stand_ins(change, stand_ins)
            edit = RecordedEdit(path, before, after, later.by, later.round, is_private=False)
            placed.append((position + 0.5, edit))  # after the ledger's entries of that position
    for entry in entries:
        before, after = (item.blob if item else None for item in (entry.before, entry.after))
        if before != after:
            edit = RecordedEdit(os.fsdecode(entry.path), before, after, entry.by, entry.round, True)
            placed.append((entry.position, edit))
    return (edit for _, edit in sorted(placed, key=lambda each: each[0]))


def with_stand_ins(change: Change, stand_ins: Mapping[str, str]) -> Change:
    """A change with the masked copies of files that held another machine's secrets."""
    before, after = (x._replace(id=stand_ins.get(x.id, x.id)) if x else None for x in change)
    return Change(before, after)


def _modes(entries: Iterable[LedgerEntry]) -> dict[str, ModeHistory]:
    modes: dict[str, ModeHistory] = {}
    for entry in entries:
        before, after = (item.mode if item else None for item in (entry.before, entry.after))
        history = modes.setdefault(os.fsdecode(entry.path), ModeHistory(before, before))
        history.authors.add(entry.by if history.last == before else "unknown")
        history.last = after
    return modes
