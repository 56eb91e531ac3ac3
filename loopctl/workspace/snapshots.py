"""Recording one work directory in the archive. The user's own repository is only ever read."""

import os
import shutil
import stat
import threading
import time
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path

from loopctl.events import digest
from loopctl.files import checkout_around
from loopctl.workspace import ignore
from loopctl.workspace.archive import MAX_FILE_BYTES, Archive, Blob, git_mode
from loopctl.workspace.folder_hooks import HookSearch
from loopctl.workspace.git import (
    GitError,
    as_lines,
    summarize_paths,
    user_git,
    user_git_fields,
)
from loopctl.workspace.index import MIN_PACK_FILES, PLACEHOLDER, Index
from loopctl.workspace.objects import write_object
from loopctl.workspace.outputs import MAX_OUTPUT_BYTES, Files, Outputs
from loopctl.workspace.paths import ExactNames, case_folded, is_direct, parents
from loopctl.workspace.scan import Scan, Stamp
from loopctl.workspace.watching import MAX_HASHED_BYTES, FileStatus, FileWatch, FolderWatch

MAX_EDITS_WITHOUT_GIT = 8  # each is synced to disk by itself, and git can sync many at once
MAX_WATCHED_FILES = 500  # with more, git is the quicker to see which have changed
MAX_NAMED_PATHS = 100  # git tries each on every file that it meets, so with more it lists all


def folder_of(archive: Archive, directory: Path) -> Path:
    """Where a directory's index is kept from run to run."""
    return archive.path / "directories" / digest(os.fsencode(directory))


class Snapshots:
    """Takes snapshots of a directory.

    Unless given its own `folder`, it needs the directory's lock.
    """

    def __init__(self, archive: Archive, directory: Path, folder: Path | None = None) -> None:
        self.archive = archive
        self.directory = directory
        self.folder = folder or folder_of(archive, directory)
        self.lock = threading.RLock()
        self.tree: str | None = None
        self.files: set[str] = set()  # those in `tree`
        self.links: set[str] = set()  # the symbolic links among them
        self.written_since_check: set[str] = set()  # be it with the same content
        self.left_out: set[str] = set()  # too large, or unreadable
        self.notes: list[str] = []  # what else the user should know of the directory
        self.users_files: Collection[str] = ()  # ignored from the start, so never to be recorded
        self.began = 0.0  # when the run began; older ignored files are never recorded
        self.outputs = Outputs(directory, self.folder / "outputs")
        self._index = Index(archive, directory, self.folder / "index")
        self._rules = ignore.IgnoreRules(b"")
        self._exclude = f"--exclude-from={self.folder / 'ignore'}"
        self._forced: set[str] = set()  # to be recorded in spite of the rules
        self._users_index = _index_file_of(directory)
        self._users_index_time = _change_time(self._users_index)
        self._set_up: dict[str, Stamp] = {}
        self._folders = {""}  # those that the rules are known not to ignore
        self._forget_times()
        self._skips_search = False
        self._last_change: dict[tuple[str | None, str], list[str]] = {}
        self.folder.mkdir(parents=True, exist_ok=True)

    def gather_rules(self, watched: Iterable[str] = (), named: Iterable[str] = ()) -> bytes:
        """Today's ignore rules. They spare `watched` globs, `named` files and what git tracks."""
        always = (f"-x{rule}" for rule in ignore.always(self.directory, self.archive.home))
        options = ("--cached", "--exclude-standard", *always, "-x!.gitignore")
        with self.archive.in_use():
            try:
                files = self._index.untracked(*options)
            except GitError:
                self._start_over()
                files = self._index.untracked(*options)
        return ignore.gather(self.directory, self.archive.home, files, watched, named)

    def use_rules(self, text: bytes) -> None:
        """Set what is ignored."""
        file = self.folder / "ignore"
        self._rules = ignore.IgnoreRules(text)
        self._forced = self._rules.forced - ignore.logins_among(self.directory, self._rules.forced)
        self._forget_times()
        if not file.exists() or file.read_bytes() != text:
            self._start_over()

    def record_too(self, paths: Iterable[str]) -> None:
        """Record these files from now on, even if the rules ignore them."""
        self._forced.update(paths)

    def for_copy(self, copy: Path, folder: Path) -> "Snapshots":
        """Snapshots of a copy of the directory, under the same rules. `folder` is for its index."""
        if self.outputs.file.exists() and not folder.exists():
            folder.mkdir(parents=True)
            shutil.copy(self.outputs.file, folder)
        snapshots = Snapshots(self.archive, copy, folder)
        snapshots.use_rules(self._rules.text)
        snapshots.record_too(self._forced)
        snapshots.users_files, snapshots.began = self.users_files, time.time()
        return snapshots

    def take(self, only: str | None = None, after_check: bool = False) -> str:
        """Record the directory as it is, or `only` one file of it, and return the tree's id."""
        with self.lock, self.archive.in_use():
            try:
                return self._take_or_start_over(only if self.tree else None, after_check)
            except BaseException:  # the watches may have seen changes that were not stored
                self._forget_times()
                raise

    def skip_one_search(self) -> None:
        """Spare the next snapshot the walk for ignored folders. The one after makes up for it."""
        self._skips_search = True

    def preview(self) -> set[str]:
        """The files that a first snapshot would hold."""
        self._note_folders(files := set(self._index.untracked(self._exclude)))
        self.files = files
        return files | self._unseen()

    def pending(self, tree: str) -> set[str]:
        """The files that differ from a snapshot. Nothing is stored."""
        self._index.reset_to(tree)
        paths = self._index.untracked("--modified", self._exclude)
        return {
            path for path in paths if path not in self.outputs and not path.endswith(PLACEHOLDER)
        }

    def ignored(self) -> list[str]:
        """The ignored files and the pipes here now, without caches, dependencies and `setup`'s."""
        stamps = self._unrecorded_files()
        changed = (path for path, stamp in stamps.items() if self._set_up.get(path) != stamp)
        return sorted(p for p in changed if p not in self.left_out and p not in self.outputs)

    def only_named(self, paths: Iterable[str]) -> set[str]:
        """Those of these files that git ignores, and that are recorded as a check names them."""
        if found := self._rules.forced.intersection(paths):
            found.difference_update(user_git_fields(self.directory, "ls-files", "-z", check=False))
        with self.lock:
            return set(self._index.ignored(self._exclude, found)) if found else set()

    def unrecorded_folders(self) -> list[str]:
        """The folders without any recorded file that lie directly in the snapshot's."""
        return self._folder_watch.unrecorded(self._folders, self.files).folders

    def note_set_up(self) -> None:
        """Note that the ignored files now in a new worktree or clone were made by `setup`."""
        self._set_up = self._unrecorded_files()

    def paths(self, before: str, after: str) -> list[str]:
        """What differs between two trees."""
        known = self._last_change.get((before, after))
        return list(self.archive.changes(before, after)) if known is None else known

    def notices(self) -> list[str]:
        """What the user should know that snapshots do not hold."""
        if not self.left_out:
            return self.notes
        names, limit = summarize_paths(self.left_out), MAX_FILE_BYTES >> 20
        return [*self.notes, f"Snapshots leave out what is over {limit} MB or unreadable: {names}."]

    def _unrecorded_files(self) -> dict[str, Stamp]:
        scan = Scan(self.directory, self.archive.home, self.files, modes=False).add_all()
        scan.stamps.pop(".git", None)  # in a worktree it is a file, and git's own
        files = {path: stamp for path, stamp in scan.stamps.items() if stamp.has_content}
        return files | dict.fromkeys(scan.special, Stamp(0))

    def _start_over(self) -> None:
        """Delete an index that may be damaged. It is only a cache, so it is built again."""
        self.archive.create()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._index.delete()
        (self.folder / "ignore").write_bytes(self._rules.text)
        self._forget_times()
        self.tree = None

    def _forget_times(self) -> None:
        self._file_watch = FileWatch(self.directory)
        self._folder_watch = FolderWatch(self.directory, self._rules.ignored_names)
        self._hook_searches = [
            HookSearch(hook, self.directory, self.archive.home) for hook in self._rules.hooks
        ]

    def _take_or_start_over(self, only: str | None, after_check: bool) -> str:
        try:
            return self._take(only, after_check)
        except GitError:  # a file went away between listing and reading, or the index is bad
            self.directory.mkdir(exist_ok=True)  # if all went away, `undo` must know
            self._start_over()
        try:
            return self._take(None, after_check)
        except GitError as error:
            raise GitError(
                f"Cannot record {self.directory} in {self.archive.path}: {error} "
                "`loopctl doctor` checks that store."
            ) from None

    def _take(self, only: str | None, after_check: bool) -> str:
        if self.tree is None:
            self.files, self.links = self._index.files_and_links()
            self._note_folders(self.files)
        if only:
            touched = {only} & self.files
            candidates = touched or set(self._new_among([only]))
        else:
            touched = self._touched(after_check)
            candidates = touched | set(self._new())
        if self.tree and not only:
            self._forced |= self._unignored(candidates)
        candidates |= self._index.placeholders
        self._note_folders(candidates)
        unseen = self._unseen() if not only or only in self._forced else set()
        store, drop, left_out = self._classify(candidates | unseen)
        outputs = self._outputs_among(store, after_check, is_complete=not only)
        drop |= outputs | left_out | self._old_spellings(store)
        if replaced := self._folders.intersection(store):  # a link may lead to the same files
            drop.update(path for path in self.files if not replaced.isdisjoint(parents(path)))
        drop = {path for path in drop if path in self.files or path.endswith(PLACEHOLDER)}
        stored = [path for path in store if path not in outputs and path not in drop]
        before = self.tree
        if before and stored and not drop and self._are_small_edits(stored, store):
            self.tree = self._tree_with_edits(before, {path: store[path] for path in stored})
        elif drop or stored or not before:
            if len(self.files) + len(stored) <= MAX_WATCHED_FILES:
                self._file_watch.changed(stored)  # before they are read, so that no change slips by
            self._folder_watch.look_again_for(drop)
            self.tree = self._index.write_tree(stored, drop)
        assert self.tree
        self.files.difference_update(drop)
        self.files.update(stored)
        if after_check:
            self.written_since_check.clear()
        elif before:
            self.written_since_check.update(stored)
        self.links.difference_update(drop, stored)
        self.links.update(path for path in stored if stat.S_ISLNK(store[path].st_mode))
        self.left_out = left_out | (self.left_out - {only} if only else set())
        if self.tree != before:
            self.archive.pin(self.tree)
            if before and (len(stored) == 1 or not touched) and not drop and not unseen:
                self._last_change = {(before, self.tree): stored}  # so all of them did change
        return self.tree

    def _are_small_edits(self, paths: Collection[str], statuses: Files) -> bool:
        """Whether these are a few small files, all of which the latest snapshot has."""
        if len(paths) > MAX_EDITS_WITHOUT_GIT or len(self._index.queued) > MAX_WATCHED_FILES:
            return False
        if self._index.has_many_new_files and len(self.files) > MAX_WATCHED_FILES:
            return False  # writing the index once more makes every later look quicker
        return self.files.issuperset(paths) and all(
            stat.S_ISREG(statuses[path].st_mode) and statuses[path].st_size <= MAX_HASHED_BYTES
            for path in paths
        )

    def _tree_with_edits(self, tree: str, files: Files) -> str:
        """Store edited files without git, which would read and write its whole index twice."""
        self._file_watch.changed(files)  # before they are read, so that no change slips by
        blobs = {}
        for path, status in files.items():
            try:
                content = (self.directory / path).read_bytes()
            except OSError as error:
                raise GitError(f"Cannot read {path}: {error.strerror}.") from None
            blobs[path] = Blob(git_mode(status.st_mode), write_object(self.archive.path, content))
        self._index.queued.update(blobs)
        return self.archive.tree_with_edits(tree, blobs)

    def _touched(self, after_check: bool) -> set[str]:
        """The recorded files that may have changed, or gone."""
        is_small = len(self.files) <= MAX_WATCHED_FILES
        touched = self._file_watch.changed(self.files if is_small else self._index.queued)
        queued = touched.intersection(self._index.queued)
        if not is_small or (touched and self.tree is None):  # an earlier run made the index
            touched = queued | self._index.touched()
        statuses = (FileStatus.of(f"{self.directory}/{path}") for path in touched)
        # A large file that a check wrote again as it was must not be left out as its output.
        is_doubtful = after_check and any(x and x.size > MAX_OUTPUT_BYTES for x in statuses)
        if is_doubtful or len(touched) >= MIN_PACK_FILES:
            touched = queued | self._index.touched(compare_contents=True)
        return touched

    def _new(self) -> list[str]:
        """The files that the index lacks, and that are not ignored."""
        found = self._folder_watch.unrecorded(self._folders, self.files)
        # git passes over a nested repository if it is also asked for a path inside it.
        nested = set(found.repositories)
        return self._new_among([x for x in chain(*found) if nested.isdisjoint(parents(x))])

    def _new_among(self, paths: Collection[str]) -> list[str]:
        if len(paths) > MAX_NAMED_PATHS:
            return self._index.untracked(self._exclude)
        named = [f":(literal){path}" for path in paths]
        return self._index.untracked(self._exclude, "--", *named) if named else []

    def _note_folders(self, files: set[str]) -> None:
        unforced = files - self._forced
        for folder in {path.rpartition("/")[0] for path in unforced} - self._folders:
            self._folders.update([folder, *parents(folder)])

    def _unseen(self) -> set[str]:
        """The ignored files that are to be recorded, and that the index does not have yet."""
        is_skipped, self._skips_search = self._skips_search, False
        for search in () if is_skipped else self._hook_searches:
            others = self._folder_watch.unrecorded(self._folders, self.files).folders
            self._forced.update(search.find(others))
        files = ((path, self.directory / path) for path in self._forced - self.files)
        return {path for path, file in files if os.path.lexists(file) and is_direct(file.parent)}

    def _unignored(self, changed: Collection[str]) -> set[str]:
        """New files that the frozen rules hide, but that git would now commit."""
        found: set[str] = set()
        if any(map(ignore.is_ignore_file, changed)):
            today = self.folder / "ignore-today"
            rules = ignore.in_force(self.directory, {*self.files, *changed})
            today.write_bytes(as_lines([*rules, *ignore.always(self.directory, self.archive.home)]))
            found = set(self._index.untracked(f"--exclude-from={today}")).difference(changed)
        if (changed_at := _change_time(self._users_index)) != self._users_index_time:
            self._users_index_time = changed_at
            forced = ("ls-files", "-z", "--cached", "--ignored", self._exclude)
            found.update(user_git_fields(self.directory, *forced, check=False))
        found = found - self.files - ignore.logins_among(self.directory, found)
        return {
            path
            for path in found
            if path not in self.users_files
            and not os.path.basename(path).startswith(".env")
            and _change_time(self.directory / path) >= self.began * 1e9
        }

    def _classify(self, paths: set[str]) -> tuple[Files, set[str], set[str]]:
        """Which paths to store, to drop from the index, and to leave out."""
        store: Files = {}
        drop, left_out, links = set(), set(), set[str]()
        for path in sorted(paths):
            file = f"{self.directory}/{path}"
            try:
                status = os.lstat(file)
            except PermissionError:
                left_out.add(path)
                continue
            except OSError:
                drop.add(path)
                continue
            if links and not links.isdisjoint(parents(path)):  # its folder has become a link
                drop.add(path)
            elif stat.S_ISLNK(status.st_mode):
                store[path] = status
                links.add(path)
            elif not stat.S_ISREG(status.st_mode):
                drop.add(path)
            elif status.st_size > MAX_FILE_BYTES or not os.access(file, os.R_OK):
                left_out.add(path)
            else:
                store[path] = status
        return store, drop, left_out

    def _outputs_among(self, files: Files, after_check: bool, is_complete: bool) -> set[str]:
        outputs = self.outputs.unchanged(files)
        if after_check:
            written = {path: status for path, status in files.items() if path not in outputs}
            outputs |= self.outputs.choose(written, self.files, self._rules.watched)
        else:
            self.outputs.note_edits(files)
        if is_complete:
            self.outputs.remember({path: files[path] for path in outputs})
        return outputs

    def _old_spellings(self, stored: Collection[str]) -> set[str]:
        """The old names of files whose case changed, which still resolve where case is ignored."""
        new = [path for path in stored if path not in self.files]
        probe = next((path for path in new if path.swapcase() != path), None)
        if not (self.files and probe and os.path.lexists(self.directory / probe.swapcase())):
            return set()
        spellings, names = set(map(case_folded, new)), ExactNames(self.directory)
        return {
            path for path in self.files if case_folded(path) in spellings and not names.exists(path)
        }


def _index_file_of(directory: Path) -> Path | None:
    if (top := checkout_around(directory)) is None:
        return None
    if (top / ".git").is_dir():
        return top / ".git/index"
    return top / user_git(top, "rev-parse", "--git-path", "index", check=False)


def _change_time(file: Path | None) -> int:
    try:
        return file.lstat().st_ctime_ns if file else 0
    except OSError:
        return 0
