"""Freeing the storage of old runs. Their journals stay, and so does all that may be the user's."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path

from loopctl import aside
from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.run import recording, workspaces, worktree
from loopctl.run.history import undo
from loopctl.run.history.changes import PRUNED, Work, is_pruned, work_of
from loopctl.run.history.check_outputs import CheckOutputs
from loopctl.store import Store
from loopctl.store.base import RUN_LOCK
from loopctl.store.locks import Locked, lock
from loopctl.store.sqlite import SqliteStore
from loopctl.workspace import collect, manifest
from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.copying import copies
from loopctl.workspace.git import as_lines, summarize_paths, user_git
from loopctl.workspace.ledger import Ledger
from loopctl.workspace.paths import size_of
from loopctl.workspace.repository import git_backup
from loopctl.workspace.restoring.revert import Disk
from loopctl.workspace.scan import Scan

MAX_TYPED_BYTES = 100 << 10

Version = tuple[str, Blob]  # a path, and what it once held


@dataclass
class Pruned:
    runs: list[str] = field(default_factory=list)
    spared: dict[str, str] = field(default_factory=dict)  # each run with the reason
    freed: int = 0  # bytes


def prune(
    store: Store, older_than: float, keep: int = 0, dry_run: bool = False, force: bool = False
) -> Pruned:
    """Prune the runs that ended over `older_than` seconds ago, but each loop's `keep` latest.

    With `force`, the only copy of what may be the user's work goes too.
    """
    try:
        with lock(store.home / "locks" / "prune"):
            return _Pruning(store, time.time() - older_than, dry_run, force).run(keep)
    except Locked:
        raise UsageError("Another prune is under way.") from None


class _Pruning:
    def __init__(self, store: Store, cutoff: float, dry_run: bool, force: bool) -> None:
        self.store = store
        self.cutoff = cutoff
        self.dry_run = dry_run
        self.force = force
        self.archive = Archive(store.home)
        self.result = Pruned()

    def run(self, keep: int) -> Pruned:
        store, result = self.store, self.result
        # Oldest first, since what a run's checks left tells what the next one found.
        for run in reversed([*self._candidates(keep)]):
            with suppress(UsageError), store.hold(run):  # unless `undo` or a retry has it
                state = State(run, store.events(run))
                if state.status in FINAL and state.updated < self.cutoff:
                    self._prune_run(state)
        self._prune_caches()
        needed = _NeededObjects(store, set(result.runs))
        if self.dry_run:
            result.freed += collect.unused_bytes(self.archive, needed())
        else:
            before = size_of(self.archive.path / "objects")
            collect.collect(self.archive, needed)
            result.freed += max(0, before - size_of(self.archive.path / "objects"))
        return result

    def _candidates(self, keep: int) -> Iterator[str]:
        store, newer = self.store, Counter[str]()
        rows, with_folder = store.runs(statuses=FINAL), _runs_with_a_folder(store)
        for row in rows:
            newer[row.loop] += 1
            if newer[row.loop] <= keep or row.created >= self.cutoff:
                continue
            has_files = row.id in with_folder and (self.force or _has_files(store, row.id))
            if has_files or (store.is_shared and not is_pruned(State.load(store, row.id))):
                yield row.id

    def _prune_run(self, state: State) -> None:
        store, folder = self.store, self.store.folder(state.run)
        if not (self.force or is_pruned(state)) and (reason := _reason_to_spare(store, state)):
            self.result.spared[state.run] = reason
            return
        self.result.runs.insert(0, state.run)
        # Logs go first, to make room on a full disk for what is written next.
        self._remove(workspaces.scratch_folder(state.run), *folder.glob("*.log"))
        if not (self.dry_run or is_pruned(state)):
            if not self.force and recording.is_in_place(state) and _has_files(store, state.run):
                _keep_only_copies(store, state)
            text = f"Its logs and snapshots were pruned on {time.strftime('%Y-%m-%d')}."
            if (folder / aside.FOLDER).exists() and not self.force:
                text += f" Files that may be yours are still in {folder / aside.FOLDER}."
            append_from_outside(store, state.run, e.Notice(PRUNED, text, at=state.updated))
        self._remove(store.worktree_folder(state.run))
        if not self.dry_run:
            worktree.remove(store, state.run)
            store.drop_files(state.run)
        kept = () if self.force else (aside.FOLDER,)
        self._remove(*(x for x in folder.glob("*") if x.name not in kept and x.suffix != ".log"))
        if not self.dry_run:
            with suppress(OSError):
                folder.rmdir()

    def _prune_caches(self) -> None:
        """Delete unused inventories and mirrors.

        The next run in that directory makes them again.
        """
        home = self.store.home
        for folder in self._unused_since_cutoff(home / manifest.FOLDER):
            with suppress(Locked), manifest.lock_inventory(folder, timeout=0):
                listed = manifest.read_manifest(folder)
                if not os.path.exists(listed.owner + b"/ledger"):
                    outputs = listed.check_outputs()
                    self._remove(folder)
                    if outputs.paths and not self.dry_run:
                        with suppress(OSError):
                            manifest.write_manifest(folder, outputs)
        for mirror in self._unused_since_cutoff(home / git_backup.FOLDER):
            with git_backup.lock_mirror(mirror):
                if not git_backup.is_claimed(mirror):
                    self._remove(mirror)
        if self.force:
            self._remove(*self._unused_since_cutoff(home / aside.FOLDER))

    def _unused_since_cutoff(self, parent: Path) -> list[Path]:
        return [folder for folder in parent.glob("*") if folder.lstat().st_mtime < self.cutoff]

    def _remove(self, *paths: Path) -> None:
        for path in paths:
            self.result.freed += size_of(path)
            if not self.dry_run:
                copies.remove(path)


def _runs_with_a_folder(store: Store) -> set[str]:
    """Most runs of an old store have none, and one listing is quicker than a look for each."""
    with suppress(FileNotFoundError):
        return set(os.listdir(store.runs_folder))
    return set()


def _has_files(store: Store, run: str) -> bool:
    """Whether a run's folder holds more than a prune leaves."""
    return any(path.name not in (aside.FOLDER, RUN_LOCK) for path in store.folder(run).glob("*"))


def _reason_to_spare(store: Store, state: State) -> str | None:
    if git_backup.GitBackup(store.home, store.folder(state.run)).holds_only_copy():
        return "it has the only copy of commits that were removed from git; `undo` restores them"
    top = store.worktree_folder(state.run)
    if not top.exists():
        return None
    stamps = Scan(top, store.home).add_all().stamps.items()
    since = state.updated * 1e9
    edited = {p for p, stamp in stamps if stamp.ctime_ns > since and p != ".git"}
    archive = Archive(store.home)
    for earlier, later in pairwise(state.snapshots):
        if later.by == "user":
            changes = archive.changes(earlier.tree, later.tree).items()
            edited.update(path for path, change in changes if change.after)
    return f"you changed {summarize_paths(edited)} in its worktree {top}" if edited else None


def _keep_only_copies(store: Store, state: State) -> None:
    work, outputs = work_of(store, state), CheckOutputs(store.home, state.directory)
    for versions in _only_copies(state, _removed_versions(store, state, work, outputs)):
        undo.set_aside(store, state, versions)
    outputs.remember(work.left_by_checks)


def _removed_versions(
    store: Store, state: State, work: Work, outputs: CheckOutputs
) -> Iterator[Version]:
    """The versions that may be the user's, and that the run or an undo replaced.

    What is saved while a command runs counts as the run's, so any of its versions may be one.
    """
    for path, file in work.files.items():
        if file.original and not (file.is_check_output and outputs.has(path, file.original.id)):
            yield path, file.original
        yield from ((path, blob) for blob in file.foreign if blob)
    yield from _overwritten_versions(store, state, work)
    for undone in state.undone:
        for each in undo.reversals_of(store, state, undone):
            if blob := each.before and each.before.blob:
                yield each.path, blob


def _overwritten_versions(store: Store, state: State, work: Work) -> Iterator[Version]:
    """Those that one step left and a later one replaced, if a person could have typed them."""
    found = [
        (path, blob)
        for path, file in work.files.items()
        for blob in file.versions - {file.original, file.last}
        if blob and file.is_edited and not file.is_new_and_ignored
    ]
    copies, ids = Ledger(store.folder(state.run)).copies, as_lines(blob.id for _, blob in found)
    sizes = Archive(store.home).git("cat-file", "--batch-check=%(objectsize)", stdin=ids)
    for (path, blob), size in zip(found, sizes.splitlines(), strict=True):
        if blob.id in copies:
            is_small = (copies.folder / blob.id).stat().st_size <= MAX_TYPED_BYTES
        else:
            is_small = size.isdigit() and int(size) <= MAX_TYPED_BYTES
        if is_small:
            yield path, blob


def _only_copies(state: State, versions: Iterable[Version]) -> Iterator[dict[str, Blob | None]]:
    """The versions that are neither in the directory nor in git, with one of a path at a time."""
    disk = Disk(Path(state.directory))
    gone = [
        (path, blob)
        for path, blob in dict.fromkeys(versions)
        if not ((item := disk.item(path)) and item.id == blob.id)
    ]
    committed = _committed_ids(disk.directory, {path for path, _ in gone})
    by_path: dict[str, list[Blob]] = {}
    for path, blob in gone:
        if blob.id not in committed:
            by_path.setdefault(path, []).append(blob)
    for blobs in zip_longest(*by_path.values()):
        yield dict(zip(by_path, blobs, strict=True))


def _committed_ids(directory: Path, paths: set[str]) -> set[str]:
    """The ids of these paths' versions in git's history. Other objects last only until a `gc`."""
    names = [path for path in paths if "\n" not in path]  # git reads one a line
    if not (names and directory.is_dir()):
        return set()
    command = ("rev-list", "--all", "--full-history", "--objects", "--no-object-names", "--stdin")
    lines = as_lines(["--", *names])
    found = user_git(directory, *command, stdin=lines, check=False, GIT_LITERAL_PATHSPECS="1")
    return set(found.split())


class _NeededObjects:
    """The objects that the runs which are kept have recorded. Each call reads only what is new."""

    def __init__(self, store: Store, without: set[str]) -> None:
        # This machine's own runs use the same archive as those of a shared store.
        self._stores = [store, SqliteStore(store.home)] if store.is_shared else [store]
        self._without = without
        self._lengths: dict[str, int] = {}
        self._ids: set[str] = set()

    def __call__(self) -> set[str]:
        for store in self._stores:
            rows, with_folder = store.runs(), _runs_with_a_folder(store)
            for row in rows:
                has_files = row.id in with_folder and _has_files(store, row.id)
                if (row.status in FINAL and not has_files) or row.id in self._without:
                    continue
                if row.id not in self._lengths or self._lengths[row.id] != store.length(row.id):
                    state = State(row.id, store.events(row.id))
                    self._lengths[row.id] = state.length
                    self._ids |= state.objects
        return set(self._ids)
