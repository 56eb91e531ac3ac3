"""Recording one work directory in the archive. The user's own repository is only ever read."""

import os
import stat
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

from loopctl.events import digest
from loopctl.text import some
from loopctl.workspace import ignore
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import GitError, git, split

LARGEST_FILE = 50 << 20
MANY_FILES = 100  # from here on they go straight into one pack, not into a file each
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_SEED = ".loopctl-seed"


class Snapshots:
    """Use only while holding the directory's lock: its index is kept from run to run."""

    def __init__(self, archive: Archive, directory: Path, folder: Path | None = None) -> None:
        self.archive = archive
        self.directory = directory
        self.folder = folder or archive.path / "directories" / digest(os.fsencode(directory))
        self.lock = threading.RLock()
        self.tree: str | None = None
        self.left_out: set[str] = set()  # too large, or unreadable
        self._rules = self.folder / "ignore"
        self._forced: list[str] = []
        self._hops: dict[tuple[str | None, str], list[str]] = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "index.lock").unlink(missing_ok=True)  # left by a crash

    def gather_rules(self, watched: Sequence[str] = ()) -> bytes:
        """Today's ignore rules. Files that match `watched` are recorded in spite of them."""
        always = [*ignore.GENERATED]
        if self.archive.home.is_relative_to(self.directory):
            always.append(f"/{ignore.escaped(str(self.archive.home.relative_to(self.directory)))}")
        found = self._list(
            "--cached", "--exclude-standard", *(f"-x{rule}" for rule in always), "-x!.gitignore"
        )
        rules = [
            *ignore.around(self.directory),
            *ignore.inside(self.directory, (p for p in found if p.endswith(".gitignore"))),
            *(f"!{pattern}" for pattern in (*ignore.TESTS, *watched)),
            *always,
        ]
        return os.fsencode("\n".join(rules) + "\n")

    def use_rules(self, rules: bytes, forced: Collection[str] = ()) -> None:
        """Set what is ignored. `forced` files, and those that git tracks, never are."""
        if not self._rules.exists() or self._rules.read_bytes() != rules:
            (self.folder / "index").unlink(missing_ok=True)
            self._rules.write_bytes(rules)
        else:
            self._git("update-index", "-q", "--refresh")  # or touched files are read every time
        command = ("ls-files", "-z", "--cached", "--ignored", f"--exclude-from={self._rules}")
        tracked = split(git("-c", "core.fsmonitor=", *command, cwd=self.directory, check=False))
        self._forced = [*tracked, *forced]

    def take(self) -> str:
        """Record the directory as it is, and return the tree's id."""
        with self.lock:
            try:
                return self._take()
            except GitError:  # a file went away between listing and reading
                self.tree = None
                return self._take()

    def preview(self) -> set[str]:
        """The files that a first snapshot would hold."""
        return {*self._list(f"--exclude-from={self._rules}"), *self._forced}

    def paths(self, before: str, after: str) -> list[str]:
        """What differs between two trees."""
        known = self._hops.get((before, after))
        return list(self.archive.changes(before, after)) if known is None else known

    def news(self) -> list[str]:
        """What the user should know that snapshots do not hold."""
        if not self.left_out:
            return []
        names, limit = some(sorted(self.left_out)), LARGEST_FILE >> 20
        return [f"Snapshots leave out what is over {limit} MB or unreadable: {names}."]

    def _take(self) -> str:
        listed = {*self._list("--modified", f"--exclude-from={self._rules}"), *self._forced}
        store, drop, left_out = [], [], set()
        links: set[str] = set()
        for path in sorted(listed):
            try:
                status = os.lstat(f"{self.directory}/{path}")
            except (FileNotFoundError, NotADirectoryError):
                drop.append(path)
                continue
            except PermissionError:
                left_out.add(path)
                continue
            if links and _under(path, links):  # its folder has become a link
                drop.append(path)
            elif stat.S_ISLNK(status.st_mode):
                store.append(path)
                links.add(path)
            elif not stat.S_ISREG(status.st_mode):
                drop.append(path)
            elif status.st_size > LARGEST_FILE or not os.access(self.directory / path, os.R_OK):
                left_out.add(path)
            else:
                store.append(path)
        drop += left_out - self.left_out
        if drop:
            self._update("--force-remove", paths=drop)
        if store:
            self._update("--add", "--replace", paths=store)
        self.left_out, self._forced = left_out, []
        if self.tree is None or drop or store:
            before, self.tree = self.tree, self._git("write-tree").decode().strip()
            if before not in (None, self.tree) and not drop and not links:
                self._hops = {(before, self.tree): store}
        return self.tree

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
            self._git("update-index", "-z", "--index-info", stdin=_joined(seeds))
            seeded |= nested

    def _update(self, *options: str, paths: list[str]) -> None:
        packed = ("-c", "core.bigFileThreshold=1") if len(paths) >= MANY_FILES else ()
        self._git(*packed, "update-index", *options, "-z", "--stdin", stdin=_joined(paths))

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        index = str(self.folder / "index")
        return self.archive.git(
            *args, stdin=stdin, GIT_INDEX_FILE=index, GIT_WORK_TREE=str(self.directory)
        )


def _joined(paths: list[str]) -> bytes:
    return os.fsencode("\0".join(paths) + "\0")


def _under(path: str, paths: Collection[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in paths:
            return True
    return False
