"""Running loopctl commands for the page, each in a process of its own.

The server never drives a run or imports a graph, so runs outlive it and none can bring it down.
"""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import msgspec

from loopctl.errors import EXIT_CODES, EXIT_USAGE, UsageError
from loopctl.run import drive
from loopctl.scope import TICK

COMMAND_TIMEOUT_SECONDS = 60.0
MAX_REFUSAL_BYTES = 16 << 10


class _Subprocess(NamedTuple):
    process: "subprocess.Popen[bytes]"
    out: IO[bytes]
    err: IO[bytes]
    refused: IO[bytes]

    def wait_until(self, has_effect: Callable[[], bool], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while True:
            code = self.process.poll()
            if has_effect() or time.monotonic() > deadline:
                return
            if code in (EXIT_USAGE, EXIT_CODES["error"]):
                raise self.refusal()
            if code is not None:
                return
            time.sleep(TICK)

    def refusal(self) -> UsageError:
        """The error that the command reported, or else the end of its stderr."""
        said = _read(self.refused) or _read(self.err)[-MAX_REFUSAL_BYTES:]
        text = said[:MAX_REFUSAL_BYTES].decode(errors="replace").strip()
        return UsageError(text or f"loopctl exited with {self.process.returncode}.")


def ask(*arguments: str) -> Any:
    """The JSON document that a command prints."""
    with _started(arguments) as command:
        try:
            if command.process.wait(COMMAND_TIMEOUT_SECONDS):
                raise command.refusal()
        except subprocess.TimeoutExpired:
            command.process.kill()
            raise UsageError(
                f"loopctl gave no answer in {COMMAND_TIMEOUT_SECONDS:.0f} seconds."
            ) from None
        return msgspec.json.decode(_read(command.out))


def start_run(*arguments: str) -> str | None:
    """Leave `loopctl run` going, and return its run's id unless that takes too long."""
    with _started(("run", "--events", *arguments)) as command:
        command.wait_until(lambda: b"\n" in _read(command.out), COMMAND_TIMEOUT_SECONDS)
        line, is_whole, _ = _read(command.out).partition(b"\n")
    return str(msgspec.json.decode(line)["run"]) if is_whole else None


def run_detached(
    *arguments: str, until: Callable[[], bool], timeout: float = COMMAND_TIMEOUT_SECONDS
) -> None:
    """Return once a command has taken effect, or raise its refusal."""
    with _started(arguments) as command:
        command.wait_until(until, timeout)


@contextmanager
def _started(arguments: tuple[str, ...]) -> Iterator[_Subprocess]:
    # Files, since a pipe would break under the run when the server stops.
    with TemporaryFile() as out, TemporaryFile() as err, TemporaryFile() as refused:
        streams: dict[str, Any] = {"stdout": out, "stderr": err, "pass_fds": [refused.fileno()]}
        try:
            process = drive.spawn(
                str(refused.fileno()), *arguments, module="loopctl.cli.for_page", **streams
            )
        except OSError as error:
            raise UsageError(f"Cannot start loopctl: {error.strerror}.") from None
        try:
            yield _Subprocess(process, out, err, refused)
        finally:
            threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie


def _read(file: IO[bytes]) -> bytes:
    """All of a file's content, without moving the position that it shares with the writer."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
