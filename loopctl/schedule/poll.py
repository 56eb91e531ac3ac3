"""Running a schedule's `for_each` command, and reading the items that it prints."""

import codecs
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from loopctl.errors import UsageError
from loopctl.process.secrets import learn_env_files, mask, masked_line
from loopctl.run import drive
from loopctl.scope import TICK
from loopctl.spec import catalog
from loopctl.spec.inputs import input_variables
from loopctl.store.items import Fields
from loopctl.store.schedules import Schedule
from loopctl.text import one_line

POLL_TIMEOUT_SECONDS = 300
MAX_OUTPUT_BYTES = 64 << 20
MAX_ID_LENGTH = 500
_BASH = ("bash", "-o", "pipefail", "-c")
_decode_values = msgspec.json.Decoder().decode_lines  # it takes any white space between them


class Poll:
    """One run of the command, in the background. Its owner asks whether it has ended."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self._deadline = schedule, time.monotonic() + POLL_TIMEOUT_SECONDS
        # Files, not pipes, as nobody reads while it runs. `items` closes them.
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None
        self._problem = ""
        streams: dict[str, Any] = {"stdout": self._out, "stderr": self._err}
        try:
            if schedule.repo:
                source = [schedule.repo, schedule.ref or "HEAD", schedule.loop, schedule.for_each]
                env = os.environ | _variables(schedule)
                self._process = drive.spawn("schedule", "poll", "--", *source, env=env, **streams)
            else:
                folder = Path(schedule.known.path or "").parent
                self._process = subprocess.Popen(
                    [*_BASH, schedule.for_each],
                    cwd=schedule.directory,
                    env=os.environ | _variables(schedule) | {"LOOPCTL_LOOP_DIR": str(folder)},
                    stdin=subprocess.DEVNULL,
                    start_new_session=True,
                    **streams,
                )
        except OSError as error:
            self._problem = f"could not start in {schedule.directory}: {error.strerror}"

    def is_over(self) -> bool:
        is_running = self._process is not None and self._process.poll() is None
        size = sum(os.fstat(file.fileno()).st_size for file in (self._out, self._err))
        if size > MAX_OUTPUT_BYTES:
            self._problem = f"printed over {MAX_OUTPUT_BYTES >> 20} MB"
        elif is_running and time.monotonic() > self._deadline:
            self._problem = f"took over {POLL_TIMEOUT_SECONDS // 60} minutes"
        if is_running and self._problem:
            self.kill()
        return bool(self._problem) or not is_running

    def kill(self) -> None:
        if self._process and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def items(self) -> dict[str, Fields]:
        """Wait for what the command lists, by id. A UsageError says how it failed."""
        with self._out, self._err:
            try:
                while not self.is_over():
                    time.sleep(TICK)
            finally:
                self.kill()
            if self.schedule.directory:  # their values may be in what it printed
                learn_env_files(Path(self.schedule.directory))
            if self._problem:
                raise UsageError(f"for_each {self._problem}")
            if code := self._process and self._process.returncode:
                self._err.seek(max(0, self._err.seek(0, os.SEEK_END) - 65536))
                said = mask(self._err.read().decode(errors="replace")).strip()[-300:]
                raise UsageError(
                    f"for_each exited with {code}{': ' * bool(said)}{one_line(said, 300)}"
                )
            self._out.seek(0)
            return read_items(self._out.read())


def _variables(schedule: Schedule) -> dict[str, str]:
    return input_variables(schedule.inputs) | {"LOOPCTL_SCHEDULE": schedule.name}


def run_in_clone(url: str, ref: str, loop: str, command: str) -> int:
    """Run the command of a schedule that has a repository and no directory."""
    from loopctl.workspace.repository import clones

    with tempfile.TemporaryDirectory(prefix="loopctl-") as folder:
        clone = Path(folder).resolve()
        clones.pin(url, ref, clone)
        os.chdir(clone)
        loop_folder = catalog.find(loop, clone).path.resolve().parent
        env = os.environ | {"LOOPCTL_LOOP_DIR": str(loop_folder)}
        return subprocess.call([*_BASH, command], env=env)


def read_items(output: bytes) -> dict[str, Fields]:
    """JSON objects, alone or in arrays, by id and in order. Of two with one id the first counts."""
    try:
        values = _decode_values(output.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        start = masked_line(output[:4096].decode(errors="replace"), 80)
        raise UsageError(f"for_each must print only JSON ({error}). It began: {start}") from None
    found: dict[str, Fields] = {}
    listed = (item for value in values for item in (value if type(value) is list else [value]))
    for number, item in enumerate(listed, 1):
        id = item.get("id") if type(item) is dict else None
        if type(id) is int:
            id = str(id)
        if not (type(id) is str and id.strip() and id.isprintable() and len(id) <= MAX_ID_LENGTH):
            shown = masked_line(msgspec.json.encode(item).decode(), 120)
            raise UsageError(
                f'for_each must print objects with an "id", which is a whole number or one line '
                f"of up to {MAX_ID_LENGTH} characters. Item {number:,} is {shown}"
            )
        found.setdefault(id, item)
    return found
