"""Commits and branches in the user's repository, made without touching their index or files."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from loopctl.workspace import ignore
from loopctl.workspace.archive import MAX_FILE_BYTES, Archive, Blob
from loopctl.workspace.git import joined, user_git
from loopctl.workspace.paths import is_direct

MAX_NAME_CHARS = 60
_SUBMODULE_MODE = "160000"


@contextmanager
def index_of(checkout: Path, commit: str) -> Iterator[str]:
    """The path of a temporary index that holds a commit's files."""
    with tempfile.TemporaryDirectory() as folder:
        user_git(checkout, "read-tree", commit, GIT_INDEX_FILE=f"{folder}/index")
        yield f"{folder}/index"


def stage_all(top: Path, index: str, *pathspec: str, home: Path) -> list[str]:
    """Stage changed and new files. Return what is too large for that, or a repository itself."""
    options = ["--modified", "--others", "--exclude-standard"]
    options += [f"-x{rule}" for rule in ignore.always(top, home)]
    listed = user_git(top, "ls-files", "-z", *options, "--", *pathspec, GIT_INDEX_FILE=index)
    paths = set(listed.split("\0")[:-1])
    left_out = {path for path in paths if path.endswith("/") or _is_large(top / path)}
    present = {path for path in paths - left_out if _is_entry(top, path)}
    _stage(top, present, paths - left_out - present, GIT_INDEX_FILE=index)
    return sorted(left_out)


def stage_blobs(
    archive: Archive, checkout: Path, index: str, files: Mapping[str, Blob | None]
) -> list[str]:
    """Stage files of the archive. Return those that cannot be, since they lie in submodules."""
    entries = user_git(checkout, "ls-files", "-z", "--stage", GIT_INDEX_FILE=index).split("\0")
    submodules = tuple(
        entry.partition("\t")[2] + "/" for entry in entries if entry.startswith(_SUBMODULE_MODE)
    )
    staged = {path: blob for path, blob in files.items() if not path.startswith(submodules)}
    present = {path for path, blob in staged.items() if blob}
    git_folder = user_git(checkout, "rev-parse", "--absolute-git-dir")
    # From real files, so that the repository's line endings and filters apply.
    with tempfile.TemporaryDirectory(dir=archive.home) as folder:
        archive.check_out(Path(folder), staged)
        variables = {"GIT_DIR": git_folder, "GIT_WORK_TREE": folder, "GIT_INDEX_FILE": index}
        _stage(Path(folder), present, staged.keys() - present, **variables)
    return sorted(files.keys() - staged.keys())


def staged_paths(checkout: Path, index: str, commit: str) -> list[str]:
    """What differs between a commit and an index."""
    listing = ("diff-index", "--cached", "--name-only", "-z", commit)
    return user_git(checkout, *listing, GIT_INDEX_FILE=index).split("\0")[:-1]


def commit_index(checkout: Path, index: str, parent: str, message: str) -> str:
    """Commit an index on top of `parent`, or return `parent` if nothing differs."""
    tree = user_git(checkout, "write-tree", GIT_INDEX_FILE=index)
    if tree == user_git(checkout, "rev-parse", f"{parent}^{{tree}}"):
        return parent
    identity = []
    for key, default in (("user.name", "loopctl"), ("user.email", "loopctl@localhost")):
        if not user_git(checkout, "config", key, check=False):
            identity += ["-c", f"{key}={default}"]
    command = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
    return user_git(checkout, *identity, *command, stdin=message.encode() + b"\n")


def create(checkout: Path, loop: str, run: str, commit: str) -> str:
    """Point a run's branch at a commit, and return the branch's name."""
    name = re.sub(r"[^\w-]+", "-", loop).strip("-")[:MAX_NAME_CHARS]
    branch = f"loopctl/{name}-{run}"
    if user_git(checkout, "rev-parse", "-q", "--verify", "refs/heads/loopctl", check=False):
        branch = branch.replace("/", "-")  # a ref cannot be a folder too
    user_git(checkout, "update-ref", f"refs/heads/{branch}", commit)
    return branch


def _stage(top: Path, present: set[str], gone: set[str], **variables: str) -> None:
    # What is gone goes first, since a folder or a link may stand in its place.
    for options, paths in ((["--force-remove"], gone), (["--add", "--replace"], present)):
        command = ("update-index", "-z", *options, "--stdin")
        user_git(top, *command, stdin=joined(paths), check=True, **variables)


def _is_large(file: Path) -> bool:
    return os.path.isfile(file) and file.lstat().st_size > MAX_FILE_BYTES


def _is_entry(top: Path, path: str) -> bool:
    """Whether git has one entry for a path, as for a file, a link or a submodule."""
    file = top / path
    is_entry = file.is_symlink() or file.is_file() or os.path.exists(file / ".git")
    return is_entry and is_direct(file.parent)
