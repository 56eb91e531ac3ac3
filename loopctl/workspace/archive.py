"""The private git directory that holds every snapshot of every run, each content once."""

import fcntl
import hashlib
import io
import math
import os
import re
import stat
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

from loopctl.events import Snapshot
from loopctl.store.locks import lock
from loopctl.workspace.git import GitError, as_lines, git, joined, split
from loopctl.workspace.objects import is_loose, object_id, read_loose_object, write_object
from loopctl.workspace.paths import is_direct

EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
MAX_FILE_BYTES = 50 << 20  # in a snapshot
DIFF_TREES = ("diff-tree", "-r", "-z", "--no-renames")
# `diff-tree --stdin` repeats two trees, then gives each change: its modes and ids, and its path.
_TREES_AND_CHANGES = re.compile(rb"(\w+) (\w+)\n((?::[^\0]*\0[^\0]*\0)*)")
_TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)  # its mode, name and id
_OBJECTS_PER_READ = 50
_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tprotectNTFS = false
\tquotePath = false
\tcompression = 1
\tfsync = objects
\tfsyncMethod = batch
[gc]
\tauto = 0
"""
# Bytes go in and come out unchanged, whatever the project's .gitattributes say.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
_OWN_FILES = {"config": _CONFIG, "info/attributes": _ATTRIBUTES, "HEAD": "ref: refs/heads/none\n"}


def git_mode(mode: int) -> str:
    """What git records of a file's or a link's mode."""
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"


class Blob(NamedTuple):
    mode: str
    id: str

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"

    @classmethod
    def of_file(cls, file: Path) -> "Blob | None":
        """What git would store for a file or link, without storing it. None for anything else."""
        try:
            status = file.lstat()
            if stat.S_ISLNK(status.st_mode):
                return cls("120000", object_id(os.fsencode(os.readlink(file))))
            if not stat.S_ISREG(status.st_mode):
                return None
            with file.open("rb") as content:
                header = hashlib.sha1(b"blob %d\0" % status.st_size)
                digest = hashlib.file_digest(content, lambda: header)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return None
        return cls(git_mode(status.st_mode), digest.hexdigest())


class Change(NamedTuple):
    """A file's version before and after. None stands for no file."""

    before: Blob | None
    after: Blob | None


class Archive:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / "snapshots.git"
        self.env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self.path),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
        self._pins: IO[bytes] | None = None
        self._pinning = threading.Lock()
        self.create()

    def create(self) -> None:
        """Make the archive, or those of its own files that are missing."""
        for name in ("objects", "refs", "info"):
            if not os.path.isdir(folder := self.path / name):
                self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
                folder.mkdir(parents=True, exist_ok=True)
        for name, text in _OWN_FILES.items():
            file = self.path / name
            if not os.path.isfile(file) or file.read_bytes() != text.encode():
                draft = file.with_name(os.urandom(8).hex())  # another run may be doing the same
                draft.write_text(text)
                draft.replace(file)

    def in_use(self) -> AbstractContextManager[None]:
        """A lock that keeps `prune` from deleting objects.

        Hold it while writing and pinning a tree.
        """
        return lock(self.path / "lock", shared=True, timeout=math.inf)

    def exclusively(self, timeout: float) -> AbstractContextManager[None]:
        """A lock that keeps every run from writing, for `prune`."""
        return lock(self.path / "lock", timeout=timeout)

    def pin(self, tree: str) -> None:
        """Keep a tree from `prune` while this object lives, since no journal may name it yet."""
        with self._pinning:
            if self._pins is None:
                (folder := self.path / "pins").mkdir(exist_ok=True)
                self._pins = (folder / os.urandom(8).hex()).open("xb", buffering=0)
                weakref.finalize(self, _unpin, self._pins)
                fcntl.flock(self._pins, fcntl.LOCK_EX)
            self._pins.write(f"{tree}\n".encode())

    def git(self, *args: str, stdin: bytes = b"", **variables: str) -> bytes:
        cwd = Path(variables.get("GIT_WORK_TREE", self.path))
        return git(*args, cwd=cwd, env=self.env | variables, stdin=stdin)

    def files(self, tree: str) -> list[str]:
        return split(self.git("ls-tree", "-r", "-z", "--name-only", tree))

    def blobs(self, tree: str) -> dict[str, Blob]:
        lines = split(self.git("ls-tree", "-r", "-z", tree))  # "MODE blob ID<tab>PATH"
        return {line[53:]: Blob(line[:6], line[12:52]) for line in lines}

    def search(self, tree: str, word: str) -> list[str]:
        """The text files of a tree that have this word in them."""
        options = ("-I", "-l", "-z", "-F", "-w", "-e", word, tree)
        found = git("grep", *options, cwd=self.path, env=self.env, check=False)
        return [name.removeprefix(f"{tree}:") for name in split(found)]

    def links(self, tree: str) -> list[str]:
        """The symbolic links among a tree's files."""
        listing = b"\0" + self.git("ls-tree", "-r", "-z", tree)
        return [*map(os.fsdecode, re.findall(rb"\x00120000 [^\t]*\t([^\0]*)", listing))]

    def tree_with(self, tree: str | None, files: Mapping[str, Blob | None]) -> str:
        """A new tree: `tree`, or an empty one, with these files set or removed."""
        blobs = {**(self.blobs(tree) if tree else {}), **files}
        with self.in_use(), self._index(blobs) as index:
            made = self.git("write-tree", GIT_INDEX_FILE=index).decode().strip()
            self.pin(made)
        return made

    def tree_with_edits(self, tree: str, files: Mapping[str, Blob]) -> str:
        """A new tree in which files that `tree` has are other blobs. Hold `in_use`, and pin it.

        Unlike `tree_with`, it reads and writes only the folders that lead to them.
        """
        inside: dict[bytes, dict[str, Blob]] = {}  # by the first name of each path
        for path, blob in files.items():
            name, _, rest = path.partition("/")
            inside.setdefault(os.fsencode(name), {})[rest] = blob
        entries = []
        for mode, name, id in _TREE_ENTRY.findall(self.read(tree, "tree")):
            if (edits := inside.get(name)) and "" in edits:
                mode, id = edits[""].mode.encode(), bytes.fromhex(edits[""].id)
            elif edits:
                id = bytes.fromhex(self.tree_with_edits(id.hex(), edits))
            entries.append(b"%b %b\0%b" % (mode, name, id))
        return write_object(self.path, b"".join(entries), "tree")

    def write(self, content: bytes, mode: str = "100644") -> Blob:
        """Store a file's content."""
        with self.in_use():
            self.pin(id := write_object(self.path, content))
        return Blob(mode, id)

    def read(self, id: str, kind: str = "blob") -> bytes:
        """An object's content. TREE:PATH may stand for the id."""
        if is_loose(self.path, id):
            return read_loose_object(self.path, id)
        return self.git("cat-file", kind, id)

    def read_many(self, ids: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each id that names a file, with its content. Trees and missing objects are skipped."""
        wanted = list(ids)
        for start in range(0, len(wanted), _OBJECTS_PER_READ):
            batch = wanted[start : start + _OBJECTS_PER_READ]
            output = io.BytesIO(self.git("cat-file", "--batch", stdin=as_lines(batch)))
            for id in batch:
                header = output.readline().split()
                if header[-1] != b"missing":
                    content = output.read(int(header[2]) + 1)[:-1]
                    if header[1] == b"blob":
                        yield id, content

    def changes(self, before: str, after: str) -> dict[str, Change]:
        if before == after:
            return {}
        return read_changes(split(self.git(*DIFF_TREES, before, after)))

    def changes_along(
        self, snapshots: Sequence[Snapshot]
    ) -> list[tuple[Snapshot, dict[str, Change]]]:
        """Each snapshot but the first, with what its author changed. It takes one process."""
        pairs = list(pairwise(snapshot.tree for snapshot in snapshots))
        asked = [pair for pair in pairs if pair[0] != pair[1]]
        lines = as_lines(map(" ".join, asked))
        output = self.git(*DIFF_TREES, "--stdin", stdin=lines) if asked else b""
        answers = {
            (before.decode(), after.decode()): read_changes(split(changes))
            for before, after, changes in _TREES_AND_CHANGES.findall(output)
        }
        for pair in asked:
            if pair not in answers:  # git passes over a tree that it lacks
                raise GitError(f"git diff-tree failed: cannot read {' or '.join(pair)}")
        return list(zip(snapshots[1:], (answers.get(pair, {}) for pair in pairs), strict=True))

    def patch(
        self, changes: Mapping[str, Change], *options: str, first: Iterable[str] = ()
    ) -> bytes:
        """The changes as a patch that `git apply` takes. It starts with the paths in `first`."""
        sides = ({path: change[side] for path, change in changes.items()} for side in (0, 1))
        trees = [self.tree_with(None, files) for files in sides]
        globs = as_lines(re.sub(r"[\\*?[#]", r"\\\g<0>", path) for path in first)
        options = (*(options or ("-p", "--binary")), *["-O/dev/stdin"] * bool(globs))
        return self.git("diff-tree", "-r", *options, *trees, stdin=globs)

    def count_lines(self, changes: Collection[Change]) -> tuple[int, int]:
        """How many lines these changes add, and remove. A binary file has none."""
        # Numbers stand for the paths, so that both trees are flat and one process makes them.
        listings = (
            "".join(f"100644 blob {blob.id}\t{n}\n" for n, blob in enumerate(side) if blob)
            for side in ([each.before for each in changes], [each.after for each in changes])
        )
        with self.in_use():
            trees = self.git(
                "mktree", "--batch", stdin="".join(f"{x}\n" for x in listings).encode()
            )
            rows = self.git("diff-tree", "--numstat", *trees.decode().split())
        counts = re.findall(rb"(?m)^(\d+)\t(\d+)\t", rows)
        return sum(int(added) for added, _ in counts), sum(int(removed) for _, removed in counts)

    def check_out(self, directory: Path, files: Mapping[str, Blob | None]) -> None:
        """Make these paths hold these contents. Links in the way are replaced, never followed."""
        private = []
        for path, blob in files.items():
            target = directory / path
            if not is_direct(target.parent) or not os.path.lexists(target):
                continue
            if blob is None:
                _remove(target, directory)
            elif not target.is_symlink() and target.stat().st_mode & 0o044 == 0:
                private.append(target)  # git would make it readable by all
        if any(files.values()):
            with self._index(files) as index:
                self.git(
                    "checkout-index", "-f", "-a", GIT_INDEX_FILE=index, GIT_WORK_TREE=str(directory)
                )
        for target in private:
            if not target.is_symlink():
                target.chmod(target.stat().st_mode & 0o700)

    @contextmanager
    def _index(self, files: Mapping[str, Blob | None]) -> Iterator[str]:
        entries = index_entries((path, blob) for path, blob in files.items() if blob)
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            index = f"{folder}/index"
            self.git("update-index", "-z", "--index-info", stdin=entries, GIT_INDEX_FILE=index)
            yield index


def index_entries(files: Iterable[tuple[str, Blob]]) -> bytes:
    """Paths and their blobs, as the input of `update-index -z --index-info`."""
    return joined(f"{blob.mode} {blob.id}\t{path}" for path, blob in files)


def _unpin(pins: IO[bytes]) -> None:
    with pins:
        Path(pins.name).unlink(missing_ok=True)


def read_changes(fields: Sequence[str]) -> dict[str, Change]:
    """The changes that `DIFF_TREES` lists."""
    changes = {}
    for line, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = line[1:].split()
        changes[path] = Change(_blob(old_mode, old_id), _blob(new_mode, new_id))
    return changes


def _blob(mode: str, id: str) -> Blob | None:
    return None if mode == "000000" else Blob(mode, id)


def _remove(file: Path, root: Path) -> None:
    if file.is_symlink() or not file.is_dir():
        file.unlink()
    with suppress(OSError):
        while (file := file.parent) != root and root.parent != root:
            file.rmdir()
