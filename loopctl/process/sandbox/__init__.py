"""Confines commands with the system's own mechanism. See docs/reference/confinement.md."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox import linux, macos
from loopctl.process.sandbox.overlay import Overlay
from loopctl.process.sandbox.policy import TURN_OFF, Policy
from loopctl.process.sandbox.restore import Restorer

__all__ = ["Sandbox", "mechanism"]

_Enforcers = tuple[linux.Landlock | macos.Seatbelt, Restorer]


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
        lock: Sequence[Path] = (),
        overlays: Sequence[Overlay] = (),
        namespaces: Sequence[str] = (),
    ) -> None:
        if mechanism() is None:
            raise UsageError(
                "commands cannot be confined on this machine: that takes Landlock (Linux 5.13 or "
                f"later) or sandbox-exec (macOS). To run them unconfined, {TURN_OFF}."
            )
        self.policy = Policy(
            directory,
            state=state,
            scratch=scratch,
            write=write,
            hide=hide,
            lock=lock,
            overlays=overlays,
            namespaces=namespaces,
        )
        self._state = state
        self._for_commands = self._enforcers(network, None)
        self._for_programs: dict[ProgramNeeds, _Enforcers] = {}

    def _enforcers(self, network: bool, program: ProgramNeeds | None) -> _Enforcers:
        policy = self.policy.for_program(program) if program else self.policy
        kernel = (macos.Seatbelt if sys.platform == "darwin" else linux.Landlock)(policy, network)
        return kernel, Restorer(policy, self._state, lambda path: kernel.locks(path, program))

    @contextmanager
    def confine(
        self,
        argv: list[str],
        env: dict[str, str],
        program: ProgramNeeds | None = None,
        notice: Callable[[str], None] = lambda _: None,
        refused: Callable[[str], None] = lambda _: None,
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Give the argv and env to spawn. Leave the block only when the process tree is gone.

        `refused` is then told why, if the command could not be confined and so did not run.
        """
        if program and program not in self._for_programs:
            self._for_programs.setdefault(program, self._enforcers(network=True, program=program))
        kernel, restorer = self._for_programs[program] if program else self._for_commands
        with restorer.watching(notice), kernel.confine(argv, env, program, refused) as confined:
            yield confined

    @property
    def lets_sandboxes_nest(self) -> bool:
        """Whether a program can start a sandbox of its own, with our paths hidden around it."""
        return self._for_commands[0].lets_sandboxes_nest

    def may_read(self, path: Path) -> bool:
        """Whether a file tool may read this resolved path."""
        return self.policy.may_read(str(path))

    def may_write(self, path: Path) -> bool:
        """Whether a file tool may write this resolved path."""
        return self.policy.may_write(str(path))
