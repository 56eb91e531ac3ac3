"""Commits and branches in the user's repository, made without touching their index or files."""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from loopctl.workspace import ignore
from loopctl.workspace.archive import (
    DIFF_TREES,
    MAX_FILE_BYTES,
    Archive,
    Blob,
    Change,
    index_entries,
    read_changes,
)
from loopctl.workspace.git import joined, user_git, user_git_fields
from loopctl.workspace.paths import is_direct

MAX_NAME_CHARS = 60
PREFIX = "loopctl/"
RUN_TRAILER = "Loopctl-Run"
SUBMODULE_MODE = "160000"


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
    listing = ("ls-files", "-z", *options, "--", *pathspec)
    paths = set(user_git_fields(top, *listing, GIT_INDEX_FILE=index))
    left_out = {path for path in paths if path.endswith("/") or _is_large(top / path)}
    present = {path for path in paths - left_out if _is_entry(top, path)}
    _stage(top, present, paths - left_out - present, GIT_INDEX_FILE=index)
    return sorted(left_out)


def stage_blobs(
    archive: Archive, checkout: Path, index: str, files: Mapping[str, Blob | None]
) -> list[str]:
    """Stage files of the archive. Return those that cannot be, since they lie in submodules."""
    entries = user_git_fields(checkout, "ls-files", "-z", "--stage", GIT_INDEX_FILE=index)
    submodules = tuple(
        entry.partition("\t")[2] + "/" for entry in entries if entry.startswith(SUBMODULE_MODE)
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


def stage_modes(checkout: Path, index: str, modes: Mapping[str, str]) -> None:
    """Give staged files these modes, which git passes over where `core.fileMode` is off."""
    entries = user_git_fields(checkout, "ls-files", "-z", "--stage", GIT_INDEX_FILE=index)
    changed = []
    for entry in entries:  # each is "MODE ID STAGE<tab>PATH"
        mode = modes.get(entry.partition("\t")[2], entry[:6])
        if mode != entry[:6]:
            changed.append(mode + entry[6:])
    if changed:
        command = ("update-index", "-z", "--index-info")
        user_git(checkout, *command, stdin=joined(changed), GIT_INDEX_FILE=index)


def staged_paths(checkout: Path, index: str, commit: str) -> list[str]:
    """What differs between a commit and an index."""
    listing = ("diff-index", "--cached", "--name-only", "-z", commit)
    return user_git_fields(checkout, *listing, GIT_INDEX_FILE=index)


def changes(checkout: Path, before: str, after: str) -> dict[str, Change]:
    """What differs between two commits. The ids are of the user's repository."""
    return read_changes(user_git_fields(checkout, *DIFF_TREES, before, after))


def commit_index(checkout: Path, index: str, parent: str, message: str, at: float) -> str:
    """Commit an index on top of `parent`, or return `parent` if nothing differs."""
    tree = user_git(checkout, "write-tree", GIT_INDEX_FILE=index)
    if tree == user_git(checkout, "rev-parse", f"{parent}^{{tree}}"):
        return parent
    date = f"@{int(at)} {time.strftime('%z', time.localtime(at))}"
    command = (*_identity(checkout), "commit-tree", "--no-gpg-sign", "-p", parent, tree)
    text = message.encode(errors="replace") + b"\n"
    return user_git(checkout, *command, stdin=text, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)


def recommit(
    checkout: Path, like: str, parent: str, start: str, files: Mapping[str, Blob | None]
) -> str:
    """Commit the tree of `start` with these files in it, under the message and date of `like`."""
    shown = user_git(checkout, "log", "-1", "--no-show-signature", "--format=%at%n%B", like, "--")
    at, _, message = shown.partition("\n")
    gone = Blob("0", "0" * len(start))
    in_order = sorted(files.items(), key=lambda item: item[1] is not None)
    entries = index_entries((path, blob or gone) for path, blob in in_order)
    with index_of(checkout, start) as index:
        user_git(
            checkout, "update-index", "-z", "--index-info", stdin=entries, GIT_INDEX_FILE=index
        )
        return commit_index(checkout, index, parent, message.strip(), int(at))


def exists(checkout: Path, commit: str) -> bool:
    return bool(
        user_git(checkout, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}", check=False)
    )


def contains(checkout: Path, tip: str, commit: str) -> bool:
    return not user_git(checkout, "rev-list", "-1", commit, "--not", tip, "--")


def is_only_runs_work(checkout: Path, *revisions: str) -> bool:
    """Whether runs made all these commits, and nobody amended one, which would change its date."""
    fields = f"--format=%at %ct %(trailers:key={RUN_TRAILER},valueonly,separator=%x2C)"
    listed = user_git(checkout, "log", "--no-show-signature", fields, *revisions, "--")
    return all(re.fullmatch(r"(\d+) \1 .+", line) for line in listed.splitlines())


def name_for(*words: str) -> str:
    """The name of a branch of loopctl's own."""
    parts = (re.sub(r"[^\w-]+", "-", word).strip("-")[:MAX_NAME_CHARS] for word in words)
    return PREFIX + "-".join(parts)


def create(checkout: Path, loop: str, run: str, commit: str) -> str:
    """Point a run's branch at a commit, and return the branch's name.

    If the user has checked it out or added to it since the run last stopped, it gets a new one.
    """
    name = name_for(loop, run)
    if user_git(checkout, "rev-parse", "-q", "--verify", "refs/heads/loopctl", check=False):
        name = name.replace("/", "-")  # a ref cannot be a folder too
    while listed := user_git(
        checkout, "for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{name}"
    ):
        tip, _, checked_out_in = listed.partition(" ")
        if tip == commit or (not checked_out_in and is_only_runs_work(checkout, "-1", tip)):
            break
        name += "-next"
    user_git(checkout, "update-ref", f"refs/heads/{name}", commit)
    return name


@cache
def _identity(checkout: Path) -> list[str]:
    """Options that give git a name and an address, where the user has set none."""
    options = []
    for key, default in (("user.name", "loopctl"), ("user.email", "loopctl@localhost")):
        if not user_git(checkout, "config", key, check=False):
            options += ["-c", f"{key}={default}"]
    return options


def _stage(top: Path, present: set[str], gone: set[str], **variables: str) -> None:
    # What is gone goes first, since a folder or a link may stand in its place.
    for options, paths in ((["--force-remove"], gone), (["--add", "--replace"], present)):
        command = ("update-index", "-z", *options, "--stdin")
        if paths:
            user_git(top, *command, stdin=joined(paths), check=True, **variables)


def _is_large(file: Path) -> bool:
    return os.path.isfile(file) and file.lstat().st_size > MAX_FILE_BYTES


def _is_entry(top: Path, path: str) -> bool:
    """Whether git has one entry for a path, as for a file, a link or a submodule."""
    file = top / path
    is_entry = file.is_symlink() or file.is_file() or os.path.exists(file / ".git")
    return is_entry and is_direct(file.parent)
