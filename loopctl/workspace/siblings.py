"""The rest of a repository, which a run in one of its subfolders can still change."""

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from loopctl.files import checkout_around, project_top
from loopctl.workspace.git import joined, user_git, user_git_fields
from loopctl.workspace.ledger import Copies, PathState

_OUTSIDE = ("-z", "--no-renames", "--ignore-submodules", "--", ":/", ":(exclude).")
# By the first character of a line of `git status --porcelain=v2`.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}


class Siblings(NamedTuple):
    head: str  # the commit that has all the other files; empty if there is none
    uncommitted: list[str]  # the changed, untracked and ignored paths


def around(directory: Path) -> Siblings:
    """What the repository holds outside a directory. Paths are relative to that directory."""
    top = checkout_around(directory)
    if top is None or top == directory:
        return Siblings("", [])
    # A repository of dotfiles does not make the whole home folder a part of the project.
    is_home = Path.home().is_relative_to(top)
    others = ["--untracked-files=no"] if is_home else ["--untracked-files=normal", "--ignored"]
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", *others, *_OUTSIDE)
    head = ""
    paths: list[Path] = []
    for line in user_git_fields(directory, "status", *options, check=False, GIT_OPTIONAL_LOCKS="0"):
        if fields := _FIELDS_BEFORE_PATH.get(line[0]):
            paths += _without(top / line.split(" ", fields)[-1], directory)
        elif line.startswith("# branch.oid ") and not line.endswith("(initial)"):
            head = line.split()[-1]
    return Siblings(head, [os.path.relpath(path, directory) for path in paths])


def touched_since(directory: Path, commit: str) -> set[str]:
    """The files of a commit, outside the directory, that may differ from it now."""
    top = project_top(directory)
    options = ("--name-only", "--diff-filter=DMT", commit, *_OUTSIDE)
    names = user_git_fields(directory, "diff-index", *options, check=False)
    return {os.path.relpath(top / name, directory) for name in names}


def copy_committed(
    directory: Path, commit: str, paths: Collection[str], copies: Copies
) -> Iterator[tuple[str, PathState]]:
    """Add files to `copies` as a checkout of the commit would write them."""
    top = project_top(directory)
    names = {path: os.path.relpath(directory / path, top) for path in paths}
    with tempfile.TemporaryDirectory() as folder:
        index, listing = f"{folder}/index", joined(names.values())
        user_git(top, "read-tree", commit, GIT_INDEX_FILE=index)
        command = ("checkout-index", f"--prefix={folder}/files/", "-z", "--stdin")
        user_git(top, *command, stdin=listing, check=False, GIT_INDEX_FILE=index)
        for path, name in names.items():
            if os.path.lexists(file := Path(folder, "files", name)):
                yield path, PathState(file.lstat().st_mode, copies.add(file))


def _without(path: Path, directory: Path) -> Iterator[Path]:
    """The parts of a path outside the directory. An untracked folder may hold the directory."""
    if path in directory.parents:
        for inner in path.iterdir():
            yield from _without(inner, directory)
    elif not path.is_relative_to(directory):
        yield path


def was_reset(directory: Path, path: str, commit: str) -> bool:
    """Whether a file holds exactly what it does in a commit."""
    committed = user_git(directory, "rev-parse", "-q", "--verify", f"{commit}:{path}", check=False)
    present = user_git(directory, "hash-object", "--", path, check=False)
    return bool(committed) and committed == present
