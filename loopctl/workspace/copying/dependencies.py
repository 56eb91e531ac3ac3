"""Giving a worktree its own copy of the dependencies that are installed in the checkout."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loopctl import toolchains
from loopctl.process import syntax
from loopctl.workspace.copying import copies
from loopctl.workspace.copying.moves import is_python_environment
from loopctl.workspace.git import user_git_fields
from loopctl.workspace.repository import branch


def installed(checkout: Path, commit: str, setup: str | None) -> list[str]:
    """The folders of dependencies that a commit lacks, except those that `setup` installs."""
    with branch.index_of(checkout, commit) as index:
        listing = ("ls-files", "-z", "--others", "--directory")
        others = user_git_fields(checkout, *listing, GIT_INDEX_FILE=index)
    names = {install.folder for tool in toolchains.known() for install in tool.installs}
    own = set(_named_by(setup or ""))
    found = []
    for path in (checkout / other for other in others):
        is_environment = is_python_environment(path)
        is_made = path.name in own or (is_environment and "venv" in own)
        if (is_environment or path.name in names) and os.path.isdir(path) and not is_made:
            found.append(str(path.relative_to(checkout)))
    return found


def provide(checkout: Path, top: Path, folders: list[str]) -> None:
    for folder in folders:
        if not os.path.lexists(top / folder):
            copies.clone_part(checkout, top, folder)


def discard(top: Path, folders: list[str], home: Path) -> None:
    """Delete a worktree's copies of the dependencies, once the run no longer needs them.

    Deleting so many files can take a minute, so it goes on after this process has ended.
    """
    if not folders:
        return
    trash = home / "trash"
    with suppress(OSError):  # what stays is removed with the worktree
        trash.mkdir(exist_ok=True)
        for folder in folders:
            is_inside = Path(os.path.realpath((top / folder).parent)).is_relative_to(top.resolve())
            if is_inside and os.path.lexists(top / folder):
                (top / folder).rename(trash / os.urandom(8).hex())
        quiet = subprocess.DEVNULL
        command = ["rm", "-rf", "--", *map(str, trash.iterdir())]
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


def _named_by(setup: str) -> Iterator[str]:
    for words in syntax.calls(setup):
        yield from (os.path.basename(word.rstrip("/")) for word in words)
