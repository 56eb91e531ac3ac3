"""Freeing the storage of old runs. Their journals stay, so listings and statistics do too."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.run import place, worktree
from loopctl.run.changes import PRUNED, is_pruned
from loopctl.store import Store
from loopctl.store.locks import Locked, lock
from loopctl.store.sqlite import SqliteStore
from loopctl.workspace import collect
from loopctl.workspace.archive import Archive


class Pruned(NamedTuple):
    runs: list[str]
    freed: int  # bytes


def prune(store: Store, older_than: float, keep: int = 0, dry_run: bool = False) -> Pruned:
    """Prune the runs that ended over `older_than` seconds ago, but each loop's `keep` latest."""
    try:
        with lock(store.home / "locks" / "prune"):
            return _prune(store, time.time() - older_than, keep, dry_run)
    except Locked:
        raise UsageError("Another prune is under way.") from None


def _prune(store: Store, cutoff: float, keep: int, dry_run: bool) -> Pruned:
    archive, runs, freed = Archive(store.home), [], 0
    for run in _candidates(store, cutoff, keep):
        with suppress(UsageError), store.hold(run):  # unless `undo` or a retry has it
            state = State(run, store.events(run))
            if state.status in FINAL and state.updated < cutoff:
                runs.append(run)
                freed += sum(map(_size, _folders(store, run)))
                if not dry_run:
                    _free(store, state)
    for path in (store.home / "set-aside").glob("*"):
        if path.lstat().st_ctime < cutoff and not _began_before(store, path.lstat().st_ctime):
            freed += _size(path)
            if not dry_run:
                shutil.rmtree(path, ignore_errors=True)
    needs, before = _Needs(store, set(runs) if dry_run else set()), _size(archive.path / "objects")
    if dry_run:
        after = collect.size_of(archive, needs())
    else:
        collect.collect(archive, needs)
        after = _size(archive.path / "objects")
    return Pruned(runs, freed + max(0, before - after))


def _candidates(store: Store, cutoff: float, keep: int) -> Iterator[str]:
    newer: Counter[str] = Counter()
    for row in store.runs(statuses=FINAL):
        newer[row.loop] += 1
        if newer[row.loop] <= keep or row.created >= cutoff:
            continue
        is_here = store.folder(row.id).exists()
        if is_here or (store.is_shared and not is_pruned(State(row.id, store.events(row.id)))):
            yield row.id


def _began_before(store: Store, moment: float) -> bool:
    """Whether a run that has not ended might own something that was made at this moment."""
    unended = ["running", "stopped", "waiting", "paused", "error"]
    return bool(store.runs(statuses=unended, before=moment, limit=1))


def _folders(store: Store, run: str) -> list[Path]:
    return [worktree.top_of(store, run), place.scratch_folder(run), store.folder(run)]


def _free(store: Store, state: State) -> None:
    if not is_pruned(state):  # said first, so that a crash leaves no run half there unawares
        text = f"Its logs and snapshots were pruned on {time.strftime('%Y-%m-%d')}."
        append_from_outside(store, state.run, e.Notice(PRUNED, text, at=state.updated))
    worktree.remove(store, state.run)
    store.drop_files(state.run)
    for folder in _folders(store, state.run):
        shutil.rmtree(folder, ignore_errors=True)


class _Needs:
    """Every object id in the journals of the runs that are kept, wherever in them it stands."""

    def __init__(self, store: Store, without: set[str]) -> None:
        # This machine's own runs use the same archive as those of a shared store.
        self._stores = [store, SqliteStore(store.home)] if store.is_shared else [store]
        self._without = without
        self._read: dict[str, int] = {}
        self._ids: set[str] = set()

    def __call__(self) -> set[str]:
        for store in self._stores:
            for row in store.runs():
                is_kept = row.status not in FINAL or store.folder(row.id).exists()
                if is_kept and row.id not in self._without:
                    events = store.events(row.id, after=self._read.get(row.id, 0))
                    self._read[row.id] = self._read.get(row.id, 0) + len(events)
                    found = re.findall(rb'"([0-9a-f]{40})\\*"', e.encode(events))
                    self._ids.update(id.decode() for id in found)
        return set(self._ids)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
