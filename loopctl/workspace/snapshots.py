"""Recording one work directory in the archive. The user's own repository is only ever read."""

import os
import stat
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

from loopctl.events import digest
from loopctl.text import summarize_names
from loopctl.workspace import ignore
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import GitError, git, joined, printable_paths, split

LARGEST_FILE = 50 << 20
MANY_FILES = 100  # from here on they go straight into one pack, not into a file each
LARGEST_PACK = 8000  # files; the time that git takes for a pack grows with their square
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_SEED = ".loopctl-seed"
# Lines of the rules that git takes for comments, and that are frozen with the rest.
_KEEP = "#keep "  # this file is recorded, though it is ignored
_PYTEST = "#pytest"  # so is a conftest.py in an ignored folder


class Snapshots:
    """Use only while holding the directory's lock: its index is kept from run to run."""

    def __init__(self, archive: Archive, directory: Path, folder: Path | None = None) -> None:
        self.archive = archive
        self.directory = directory
        self.folder = folder or archive.path / "directories" / digest(os.fsencode(directory))
        self.lock = threading.RLock()
        self.tree: str | None = None
        self.left_out: set[str] = set()  # too large, or unreadable
        self.notes: list[str] = []  # what else the user should know of the directory
        self._rules = self.folder / "ignore"
        self._by_rules = f"--exclude-from={self._rules}"
        self._kept: set[str] = set()  # to be recorded in spite of the rules
        self._seen: set[str] = set()  # those of them that the index has, so that git watches them
        self._seeks_conftests = False
        self._skips_search = False
        self._hops: dict[tuple[str | None, str], list[str]] = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "index.lock").unlink(missing_ok=True)  # left by a crash

    def gather_rules(self, watched: Sequence[str] = (), named: Collection[str] = ()) -> bytes:
        """Today's ignore rules. They spare `watched` globs, `named` files and what git tracks."""
        always = ignore.always(self.directory, self.archive.home)
        with self.archive.in_use():
            found = self._list(
                "--cached", "--exclude-standard", *(f"-x{rule}" for rule in always), "-x!.gitignore"
            )
        rules = [
            *ignore.around(self.directory),
            *ignore.inside(self.directory, (p for p in found if p.endswith(".gitignore"))),
            *(f"!{pattern}" for pattern in (*ignore.TESTS, *watched)),
            *always,
        ]
        draft = self.folder / "draft"
        draft.write_bytes(os.fsencode("\n".join(rules) + "\n"))
        command = ("ls-files", "-z", "--cached", "--ignored", f"--exclude-from={draft}")
        tracked = split(git("-c", "core.fsmonitor=", *command, cwd=self.directory, check=False))
        draft.unlink()
        rules += sorted({_KEEP + path for path in (*tracked, *named) if "\n" not in path})
        rules += [_PYTEST] * any(map(ignore.is_python_test, found))
        return os.fsencode("\n".join(rules) + "\n")

    def use_rules(self, rules: bytes) -> None:
        """Set what is ignored."""
        index = self.folder / "index"
        if not self._rules.exists() or self._rules.read_bytes() != rules:
            index.unlink(missing_ok=True)
            self._rules.write_bytes(rules)
        elif index.exists():
            with self.archive.in_use():  # or files that were only touched are read every time
                self._git("update-index", "-q", "--refresh")
        lines = os.fsdecode(rules).split("\n")
        self._kept = {line.removeprefix(_KEEP) for line in lines if line.startswith(_KEEP)}
        self._seeks_conftests = _PYTEST in lines

    def for_copy(self, copy: Path, folder: Path) -> "Snapshots":
        """Snapshots of a copy of the directory, under the same rules. `folder` is for its index."""
        snapshots = Snapshots(self.archive, copy, folder)
        snapshots.use_rules(self._rules.read_bytes())
        return snapshots

    def take(self, only: str | None = None) -> str:
        """Record the directory as it is, or `only` one file of it, and return the tree's id."""
        with self.lock, self.archive.in_use():
            try:
                return self._take(only if self.tree else None)
            except GitError:  # a file went away between listing and reading
                self.directory.mkdir(exist_ok=True)  # or all did, and `undo` must know
                self.tree = None
                return self._take()

    def skip_one_search(self) -> None:
        """Spare the next snapshot the walk for ignored folders. The one after makes up for it."""
        self._skips_search = True

    def preview(self) -> set[str]:
        """The files that a first snapshot would hold."""
        return {*self._list(self._by_rules), *self._unseen()}

    def paths(self, before: str, after: str) -> list[str]:
        """What differs between two trees."""
        known = self._hops.get((before, after))
        return list(self.archive.changes(before, after)) if known is None else known

    def news(self) -> list[str]:
        """What the user should know that snapshots do not hold."""
        if not self.left_out:
            return self.notes
        names, limit = summarize_names(printable_paths(self.left_out)), LARGEST_FILE >> 20
        return [*self.notes, f"Snapshots leave out what is over {limit} MB or unreadable: {names}."]

    def _take(self, only: str | None = None) -> str:
        pathspec = ("--", f":(literal){only}") if only else ()
        listed = self._list("--modified", self._by_rules, *pathspec)
        unseen = set() if only else self._unseen()
        store, drop, left_out = self._sort({*listed, *unseen})
        drop += left_out - self.left_out
        if drop:
            self._update("--force-remove", paths=drop)
        for start in range(0, len(store), LARGEST_PACK):
            self._update("--add", "--replace", paths=store[start : start + LARGEST_PACK])
        self.left_out = left_out | (self.left_out - {only} if only else set())
        self._seen = (self._seen | unseen) - {*drop, *left_out}
        if self.tree is None or drop or store:
            before, self.tree = self.tree, self._git("write-tree").decode().strip()
            self.archive.pin(self.tree)
            if before not in (None, self.tree) and not drop and not unseen:
                self._hops = {(before, self.tree): store}
        return self.tree

    def _unseen(self) -> set[str]:
        """The ignored files that are to be recorded, and that git does not watch yet."""
        is_skipped, self._skips_search = self._skips_search, False
        if self._seeks_conftests and not is_skipped:
            options = ("--others", "--ignored", "--directory", self._by_rules)
            ignored = split(self._git("ls-files", "-z", *options))
            self._kept.update(ignore.conftests(self.directory, ignored, self.archive.home))
        files = ((path, self.directory / path) for path in self._kept - self._seen)
        return {
            path
            for path, file in files
            if os.path.lexists(file) and file.parent.resolve() == file.parent
        }

    def _sort(self, paths: set[str]) -> tuple[list[str], list[str], set[str]]:
        """Which paths to store, to drop from the index, and to leave out."""
        store, drop, left_out = [], [], set()
        links: set[str] = set()
        for path in sorted(paths):
            file = f"{self.directory}/{path}"
            try:
                status = os.lstat(file)
            except PermissionError:
                left_out.add(path)
                continue
            except OSError:
                drop.append(path)
                continue
            if links and _under(path, links):  # its folder has become a link
                drop.append(path)
            elif stat.S_ISLNK(status.st_mode):
                store.append(path)
                links.add(path)
            elif not stat.S_ISREG(status.st_mode):
                drop.append(path)
            elif status.st_size > LARGEST_FILE or not os.access(file, os.R_OK):
                left_out.add(path)
            else:
                store.append(path)
        return store, drop, left_out

    def _list(self, *options: str) -> list[str]:
        """Untracked files and those that `options` add, also inside nested repositories."""
        seeded: set[str] = set()
        while True:
            paths = split(self._git("ls-files", "-z", "--others", *options))
            nested = {path for path in paths if path.endswith("/")} - seeded
            if not nested:
                return [path for path in paths if not path.endswith("/")]
            # git enters a nested repository only if the index has a file in it.
            seeds = [f"100644 {_EMPTY_BLOB}\t{folder}{_SEED}" for folder in nested]
            self._git("update-index", "-z", "--index-info", stdin=joined(seeds))
            seeded |= nested

    def _update(self, *options: str, paths: list[str]) -> None:
        packed = ("-c", "core.bigFileThreshold=1") if len(paths) >= MANY_FILES else ()
        self._git(*packed, "update-index", *options, "-z", "--stdin", stdin=joined(paths))

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        index = str(self.folder / "index")
        return self.archive.git(
            *args, stdin=stdin, GIT_INDEX_FILE=index, GIT_WORK_TREE=str(self.directory)
        )


def _under(path: str, paths: Collection[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in paths:
            return True
    return False
