"""What a repository holds at one moment, and setting its refs and index to that."""

import os
from collections.abc import Collection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from loopctl.workspace.archive import DIFF_TREES, read_changes
from loopctl.workspace.git import GitError, git_folders, joined, user_git

STASH = "refs/stash"
REMOTES = b"refs/remotes/"
_HEAD_IN_REFTABLE = b"ref: refs/heads/.invalid\n"  # what the file then holds


class Contents(msgspec.Struct):
    """What a repository held at one moment. Names are bytes, since they need not be text."""

    checkout: bytes
    git_folder: bytes  # the checkout's own, with its HEAD and index
    common_folder: bytes  # with the objects and refs
    refs: dict[bytes, str] = {}
    stashes: dict[str, bytes] = {}  # messages by commit, the oldest first
    staged: dict[bytes, str] = {}  # "MODE ID" of what differs from HEAD
    head: bytes = b""

    def git(self, *args: str, stdin: bytes = b"", check: bool = True) -> str:
        # The folder is named, or a repository that is gone would lead git to the one around it.
        folder = os.fsdecode(self.git_folder)
        return user_git(Path("/"), *args, stdin=stdin, check=check, GIT_DIR=folder)

    def git_fields(self, *args: str) -> list[str]:
        return self.git(*args).split("\0")[:-1]

    def now(self) -> "Contents | None":
        """What the same repository holds now, or None if git cannot read it."""
        found = Contents(self.checkout, self.git_folder, self.common_folder)
        try:
            # Split as bytes, since a name may hold spaces that are not ASCII.
            refs = os.fsencode(self.git("for-each-ref", "--format=%(objectname) %(refname)"))
            found.refs = {name: id.decode() for id, name in map(bytes.split, refs.splitlines())}
            found.head = self._read_head()
            if found.refs.pop(STASH.encode(), None):
                log = self.git_fields("log", "-g", "-z", "--format=%H %gs", STASH, "--")
                entries = (entry.partition(" ") for entry in reversed(log))
                found.stashes = {id: os.fsencode(message) for id, _, message in entries}
            base = found.head_commit or self.git("hash-object", "-t", "tree", "--stdin")
            fields = self.git_fields("diff-index", "--cached", "-z", "--no-renames", base, "--")
        except (GitError, OSError):
            return None
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, id, status = line.split()
            if status in "AMT":
                found.staged[os.fsencode(path)] = f"{mode} {id}"
        return found

    def _read_head(self) -> bytes:
        head = Path(os.fsdecode(self.git_folder), "HEAD").read_bytes()
        if head != _HEAD_IN_REFTABLE:
            return head
        branch = self.git("symbolic-ref", "-q", "HEAD", check=False)
        return os.fsencode(f"ref: {branch}" if branch else self.git("rev-parse", "HEAD"))

    @property
    def branch(self) -> bytes | None:
        """The ref that is checked out. None if HEAD is detached."""
        return self.head.strip().removeprefix(b"ref: ") if self.head.startswith(b"ref: ") else None

    @property
    def head_commit(self) -> str | None:
        return self.tips.get(self.branch or b"HEAD")

    @property
    def tips(self) -> dict[bytes, str]:
        """The refs, with HEAD if it is detached, as then nothing else may keep its commit."""
        return self.refs if self.branch else self.refs | {b"HEAD": self.head.strip().decode()}

    def files_by_part(self) -> dict[str, set[str]]:
        """For each of `refs`, `stashes` and `staged`, the files and folders that change with it."""
        own, common = map(os.fsdecode, (self.git_folder, self.common_folder))
        names = (os.fsdecode(name) for name in self.refs if not name.startswith(REMOTES))
        folders = {f"{common}/{os.path.dirname(name)}" for name in names}
        return {
            "refs": {*folders, f"{own}/HEAD", f"{common}/packed-refs", f"{common}/reftable"},
            "stashes": {f"{common}/logs/{STASH}", f"{common}/reftable"},
            "staged": {f"{own}/index"},
        }

    def with_parts_of(self, other: "Contents", parts: Collection[str]) -> "Contents":
        names = {*parts, "head"} if "refs" in parts else parts
        return replace(self, **{name: getattr(other, name) for name in names})

    def has(self, id: str) -> bool:
        return bool(self.git("cat-file", "-t", id, check=False))

    def is_on_a_ref(self, commit: str) -> bool:
        return bool(self.git("for-each-ref", "--count=1", "--contains", commit, check=False))

    def reaches(self, tip: str, commit: str) -> bool:
        return tip == commit or self.git("merge-base", tip, commit, check=False) == commit


def contents_of(checkout: Path) -> Contents | None:
    if not (folders := git_folders(checkout)):
        return None
    own, common = map(os.fsencode, folders)
    return Contents(os.fsencode(checkout), own, common).now()


def reset(contents: Contents) -> None:
    """Set a repository's refs and index to `contents`, as its mirror may be from another moment."""
    if contents.branch:
        contents.git("symbolic-ref", "HEAD", os.fsdecode(contents.branch))
    else:
        contents.git("update-ref", "--no-deref", "HEAD", contents.tips[b"HEAD"])
    if (now := contents.now()) == contents:
        return
    stale = now.refs.keys() - contents.refs.keys() if now else ()
    orders = [b"delete %b\n" % name for name in stale]
    orders += [b"update %b %b\n" % (name, id.encode()) for name, id in contents.refs.items()]
    contents.git("update-ref", "--no-deref", "--stdin", stdin=b"".join(orders))
    contents.git("update-ref", "-d", STASH)
    for id, message in contents.stashes.items():
        contents.git("update-ref", "--create-reflog", "-m", os.fsdecode(message), STASH, id)
    contents.git("read-tree", contents.head_commit or "--empty")
    stage(contents, contents.staged)


def advance_index(now: Contents, commit: str) -> None:
    """Make the index follow its branch to a commit, except where something is staged."""
    changes = read_changes(now.git_fields(*DIFF_TREES, "HEAD", commit))
    removal = f"0 {'0' * len(commit)}"
    entries = {os.fsencode(p): " ".join(new) if new else removal for p, (_, new) in changes.items()}
    stage(now, {path: entry for path, entry in entries.items() if path not in now.staged})


def stage(contents: Contents, entries: dict[bytes, str]) -> None:
    if entries:
        lines = joined(f"{entry}\t{os.fsdecode(path)}" for path, entry in entries.items())
        contents.git("update-index", "-z", "--index-info", stdin=lines)
