"""Calling git."""

import os
import subprocess
from pathlib import Path

from loopctl.errors import UsageError

# Set inside git hooks. They would point every git command at the wrong repository.
REPOSITORY_VARIABLES = frozenset({
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_PREFIX",
})  # fmt: skip


class GitError(UsageError):
    pass


def git(
    *args: str, cwd: Path, env: dict[str, str] | None = None, stdin: bytes = b"", check: bool = True
) -> bytes:
    """Run git and return its output. Without `env` it has the user's settings."""
    if env is None:
        env = {name: v for name, v in os.environ.items() if name not in REPOSITORY_VARIABLES}
    try:
        # In a process group of its own, so that Ctrl-C does not cut a snapshot short.
        done = subprocess.run(
            ["git", *args], cwd=cwd, env=env, input=stdin, capture_output=True, process_group=0
        )
    except FileNotFoundError as error:
        raise GitError(f"Cannot run git in {cwd}: {error.filename} was not found.") from None
    if check and done.returncode:
        raise GitError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def split(output: bytes) -> list[str]:
    """The paths in the output of a command run with -z."""
    return os.fsdecode(output).split("\0")[:-1]
