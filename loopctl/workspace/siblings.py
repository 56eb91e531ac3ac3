"""Uncommitted work in the rest of a repository, which a git command in a subfolder can destroy."""

import os
from collections.abc import Iterator
from pathlib import Path

from loopctl.workspace.git import checkout_around, user_git, user_git_fields


def uncommitted_around(directory: Path) -> list[str]:
    """The changed, untracked and ignored paths outside a directory, relative to it."""
    top = checkout_around(directory)
    if top is None or top == directory:
        return []
    # A repository of dotfiles does not make the whole home folder a part of the project.
    is_home = Path.home().is_relative_to(top)
    others = ["--untracked-files=no"] if is_home else ["--untracked-files=normal", "--ignored"]
    options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules", *others)
    pathspec = (":/", ":(exclude).")
    listed = user_git_fields(
        directory, "status", *options, "--", *pathspec, check=False, GIT_OPTIONAL_LOCKS="0"
    )
    paths = (top / line[3:] for line in listed)
    return [os.path.relpath(x, directory) for path in paths for x in _without(path, directory)]


def _without(path: Path, directory: Path) -> Iterator[Path]:
    """The parts of a path outside the directory. An untracked folder may hold the directory."""
    if path in directory.parents:
        for inner in path.iterdir():
            yield from _without(inner, directory)
    elif not path.is_relative_to(directory):
        yield path


def head_of(directory: Path) -> str:
    return user_git(directory, "rev-parse", "-q", "--verify", "HEAD", check=False)


def was_reset(directory: Path, path: str, commit: str) -> bool:
    """Whether a file holds exactly what it does in a commit."""
    committed = user_git(directory, "rev-parse", "-q", "--verify", f"{commit}:{path}", check=False)
    present = user_git(directory, "hash-object", "--", path, check=False)
    return bool(committed) and committed == present
