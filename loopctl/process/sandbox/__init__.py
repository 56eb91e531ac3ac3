"""Confines commands with the operating system's own mechanism. See docs/confinement.md."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process.sandbox import linux, macos
from loopctl.process.sandbox.guard import Guard
from loopctl.process.sandbox.policy import Policy

__all__ = ["Sandbox", "mechanism"]


def mechanism() -> str | None:
    """The name of what confines commands on this machine, or None when nothing does."""
    if sys.platform == "darwin" and os.access(macos.PROGRAM, os.X_OK):
        return "sandbox-exec"
    if sys.platform == "linux" and linux.has_landlock():
        return "Landlock"
    return None


class Sandbox:
    """What the commands and file tools of one run may read and write."""

    def __init__(
        self,
        directory: Path,
        *,
        state: Path,
        scratch: Path,
        write: Sequence[str] = (),
        network: bool = True,
        hide: Sequence[Path] = (),
    ) -> None:
        name = mechanism()
        if name is None:
            raise UsageError(
                "commands cannot be confined on this machine: that takes Landlock (Linux 5.13 or "
                "later) or sandbox-exec (macOS). Set `sandbox: off` to run them unconfined."
            )
        self._policy = Policy(directory, state=state, scratch=scratch, write=write, hide=hide)
        system = linux.Landlock if name == "Landlock" else macos.Seatbelt
        self._system = system(self._policy, network)
        self._guard = Guard(self._policy, state / "set-aside", self._system.locks)

    @contextmanager
    def confine(
        self, argv: list[str], env: dict[str, str]
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Give the argv and env to spawn. Leave the block only when the process tree is gone."""
        with self._guard.watching():
            yield self._system.wrap(argv, env)

    def may_read(self, path: Path) -> bool:
        """Whether a file tool may read this resolved path."""
        return self._policy.may_read(str(path))

    def may_write(self, path: Path) -> bool:
        """Whether a file tool may write this resolved path."""
        return self._policy.may_write(str(path))
