"""Calling git."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.text import summarize_names

# Set inside git hooks. They would point every git command at the wrong repository.
REPOSITORY_VARIABLES = frozenset({
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_PREFIX",
})  # fmt: skip
_NO_SIDE_EFFECTS = (
    "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", "-c", "gc.auto=0",
)  # fmt: skip


class GitError(UsageError):
    pass


def users_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}


def git(
    *args: str, cwd: Path, env: dict[str, str] | None = None, stdin: bytes = b"", check: bool = True
) -> bytes:
    """Run git and return its output. Without `env` it has the user's settings."""
    if env is None:
        env = users_environment()
    try:
        # In a process group of its own, so that Ctrl-C does not cut a snapshot short.
        done = subprocess.run(
            ["git", *args], cwd=cwd, env=env, input=stdin, capture_output=True, process_group=0
        )
    except FileNotFoundError as error:
        raise GitError(f"Cannot run git in {cwd}: {error.filename} was not found.") from None
    if check and done.returncode:
        command = next(arg for arg in args if arg != "-c" and "=" not in arg)
        raise GitError(f"git {command} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def user_git(
    cwd: Path, *args: str, stdin: bytes = b"", check: bool = True, **variables: str
) -> str:
    """Run git in the user's repository, with their settings but none of their hooks."""
    env = users_environment() | variables
    output = git(*_NO_SIDE_EFFECTS, *args, cwd=cwd, env=env, stdin=stdin, check=check)
    return os.fsdecode(output).removesuffix("\n")


def user_git_fields(cwd: Path, *args: str, check: bool = True, **variables: str) -> list[str]:
    """The paths or entries that a command run with -z lists in the user's repository."""
    return user_git(cwd, *args, stdin=b"", check=check, **variables).split("\0")[:-1]


def git_folders(checkout: Path) -> tuple[Path, Path] | None:
    """A checkout's own git folder, and the one with its objects and refs. None if it has none."""
    lines = user_git(checkout, "rev-parse", "--git-dir", "--git-common-dir", check=False)
    own, _, common = lines.partition("\n")
    return ((checkout / own).resolve(), (checkout / common).resolve()) if common else None


def split(output: bytes) -> list[str]:
    """The paths in the output of a command run with -z."""
    return os.fsdecode(output).split("\0")[:-1]


def joined(paths: Iterable[str]) -> bytes:
    """Paths as the input of a command run with -z."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def as_lines(words: Iterable[str]) -> bytes:
    """Ids or names as the input of a command that reads one a line."""
    return os.fsencode("".join(f"{word}\n" for word in words))


def printable_path(path: str) -> str:
    """A path fit for JSON and prose: a byte that is no UTF-8 is written as in \\xff."""
    return os.fsencode(path).decode(errors="backslashreplace")


def printable_paths(paths: Iterable[str]) -> list[str]:
    return sorted(map(printable_path, paths))


def summarize_paths(paths: Iterable[str]) -> str:
    """The first few paths, for a sentence."""
    return summarize_names(printable_paths(paths))
