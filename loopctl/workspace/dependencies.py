"""Giving a worktree its own copy of the dependencies that are installed in the checkout."""

import os
from collections.abc import Iterator
from pathlib import Path

from loopctl import toolchains
from loopctl.process import syntax
from loopctl.workspace import branch, copies
from loopctl.workspace.git import user_git

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def installed(checkout: Path, commit: str, setup: str | None) -> list[str]:
    """The folders of dependencies that a commit lacks, but for those that `setup` sees to."""
    with branch.index_of(checkout, commit) as index:
        listing = ("ls-files", "-z", "--others", "--directory")
        others = user_git(checkout, *listing, GIT_INDEX_FILE=index).split("\0")[:-1]
    names = {install.folder for tool in toolchains.known() for install in tool.installs}
    own = set(_named_by(setup or ""))
    found = []
    for path in (checkout / other for other in others):
        is_environment = any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)
        is_made = path.name in own or (is_environment and "venv" in own)
        if (is_environment or path.name in names) and os.path.isdir(path) and not is_made:
            found.append(str(path.relative_to(checkout)))
    return found


def provide(checkout: Path, top: Path, folders: list[str]) -> None:
    for folder in folders:
        if not os.path.lexists(top / folder):
            copies.clone_part(checkout, top, folder)


def discard(top: Path, folders: list[str]) -> None:
    """Free their space, once the run needs them no more."""
    for folder in folders:
        if Path(os.path.realpath((top / folder).parent)).is_relative_to(top.resolve()):
            copies.remove(top / folder)


def _named_by(setup: str) -> Iterator[str]:
    for words in syntax.calls(setup):
        yield from (os.path.basename(word.rstrip("/")) for word in words)
