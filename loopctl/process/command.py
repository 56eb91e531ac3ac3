"""Running one command: its output goes to files as it comes, and nothing it starts survives."""

import os
import selectors
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from loopctl.process import children
from loopctl.process.secrets import StreamMask, follow_env_files
from loopctl.process.secrets.known import known
from loopctl.scope import TICK, Interrupted, Scope

CHUNK_BYTES = 1 << 16
INTERRUPT_GRACE_SECONDS = 3
LOG_HEAD_BYTES = 256 << 20  # past this a log keeps only its end, so that no command fills the disk
LOG_TAIL_BYTES = 4 << 20
MAX_LINE_BYTES = 8 << 20  # longer lines are logged, but not passed to `on_line`


class Capture:
    """A stream's exact text, for a caller that uses it as data. A long one keeps both its ends."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._size = 0
        self._kept = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._kept += chunk
        if len(self._kept) > 2 * self._max_bytes:
            del self._kept[self._max_bytes // 4 : -self._max_bytes]

    @property
    def is_whole(self) -> bool:
        return self._size <= self._max_bytes

    @property
    def text(self) -> str:
        if self.is_whole:
            return self._kept.decode(errors="replace")
        head = self._kept[: self._max_bytes // 4]
        return _with_gap(head, self._kept[len(head) - self._max_bytes :], self._size)


class MaskedFile:
    """A stream on disk, with masks in place of its secrets. A very long one loses its middle."""

    def __init__(self, path: Path, mask: StreamMask) -> None:
        self._path, self._mask = path, mask
        self._size = 0
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._file = create(path)

    def feed(self, chunk: bytes) -> None:
        chunk = self._mask.feed(chunk)
        if self._size < LOG_HEAD_BYTES:
            self._file.write(chunk)
            self._file.flush()
        else:
            self._tail.append(chunk)
            self._tail_size += len(chunk)
            while self._tail_size > LOG_TAIL_BYTES:
                self._tail_size -= len(self._tail.popleft())
        self._size += len(chunk)

    def copy_for_verdict(self, path: Path) -> "MaskedFile":
        twin = MaskedFile(path, self._mask.for_verdict())
        twin._size, twin._tail, twin._tail_size = self._size, self._tail.copy(), self._tail_size
        twin._file.writelines(_chunks(self._path))
        return twin

    def close(self) -> None:
        with self._file:
            if self._size > LOG_HEAD_BYTES + LOG_TAIL_BYTES:
                self._file.write(b"\n[loopctl left out the middle of this log]\n")
            self._file.writelines([*self._tail, self._mask.held])


class Log:
    """Where one of a command's streams goes.

    The file is for people and models to read, so it is masked. `on_line` and `capture` get the
    stream as it is. If a verdict must read other text than the file's, that goes to `for_verdict`.
    """

    def __init__(
        self,
        path: Path,
        on_line: Callable[[bytes], None] | None = None,
        capture: Capture | None = None,
        for_verdict: Path | None = None,
    ) -> None:
        self.path = path
        self._on_line = on_line
        self._capture = capture
        self._for_verdict = for_verdict
        self._line = bytearray()
        self._files = [MaskedFile(path, StreamMask())]
        self._late_at_first: frozenset[bytes] | None = None  # as of the first chunk

    def feed(self, chunk: bytes) -> None:
        late = self._follow_env_files(everywhere=False)
        if self._late_at_first is None:
            self._late_at_first = late
        for file in self._files:
            file.feed(chunk)
        if self._capture:
            self._capture.feed(chunk)
        if self._on_line:
            self._pass_on_lines(chunk, self._on_line)

    def _follow_env_files(self, everywhere: bool) -> frozenset[bytes]:
        follow_env_files(everywhere)
        if (late := known().late) and self._for_verdict and len(self._files) == 1:
            self._files.append(self._files[0].copy_for_verdict(self._for_verdict))
        return late

    def _pass_on_lines(self, chunk: bytes, on_line: Callable[[bytes], None]) -> None:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            line, self._line = bytes(self._line + piece), bytearray()
            if len(line) <= MAX_LINE_BYTES:
                on_line(line)
        if len(self._line) <= MAX_LINE_BYTES:
            self._line += rest

    def end_line(self) -> None:
        """Pass on a last line that has no newline."""
        if self._on_line and self._line:
            self._pass_on_lines(b"\n", self._on_line)

    def close(self) -> None:
        is_empty = self._late_at_first is None
        is_outdated = not is_empty and self._follow_env_files(True) != self._late_at_first
        for file in self._files:
            file.close()
        if is_outdated:  # a value may have been printed before it was saved
            _mask_again(self.path)


def _mask_again(path: Path) -> None:
    draft, mask = path.with_suffix(".draft.log"), StreamMask()
    with create(draft) as file:
        file.writelines(map(mask.feed, _chunks(path)))
        file.write(mask.held)
    draft.replace(path)


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def create(path: Path) -> BinaryIO:
    """Open a new file in place of any old one, never through a link that an agent left there."""
    path.unlink(missing_ok=True)
    return path.open("xb")


def run(
    argv: list[str],
    *,
    cwd: Path,
    env: dict[str, str],
    run_id: str,
    scope: Scope,
    out: Log,
    err: Log | None = None,
    stdin: Path | None = None,
    interrupt_first: bool = False,
) -> int:
    """Run a command and return its exit code. Without `err`, both streams go to `out`.

    With `interrupt_first`, a command that outlasts `scope` gets Ctrl-C and a moment to answer.
    """
    mark = f"{run_id}/{os.urandom(4).hex()}"
    with ExitStack() as stack:
        for log in filter(None, (out, err)):
            stack.enter_context(closing(log))
        children.adopt_orphans()
        children.live_marks.add(mark)
        stack.callback(children.live_marks.discard, mark)
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, children.MARK: mark},
            stdin=stack.enter_context(open(stdin or os.devnull, "rb")),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if err else subprocess.STDOUT,
            start_new_session=True,
        )
        stack.enter_context(process)
        streams = stack.enter_context(selectors.DefaultSelector())
        for pipe, sink in ((process.stdout, out), (process.stderr, err)):
            if pipe:
                streams.register(pipe, selectors.EVENT_READ, sink)
        try:
            _read_until_exit(process, streams, scope)
        except Interrupted as stop:
            if interrupt_first and stop.scope is scope:
                _interrupt(process, streams)
            raise
        finally:
            children.end_command(mark, process.pid)
        deadline = time.monotonic() + 1  # something out of our reach may still hold a pipe
        while _read_ready(streams, 0) and time.monotonic() < deadline:
            pass
        for log in filter(None, (out, err)):
            log.end_line()
    code = process.returncode
    return code if code >= 0 else 128 - code


def _interrupt(process: "subprocess.Popen[bytes]", streams: selectors.BaseSelector) -> None:
    """Send SIGINT and wait a moment, so that a test runner prints its failures and where it was."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGINT)
    deadline = time.monotonic() + INTERRUPT_GRACE_SECONDS
    while streams.get_map() and time.monotonic() < deadline:
        _read_ready(streams, TICK)


def _read_until_exit(
    process: "subprocess.Popen[bytes]", streams: selectors.BaseSelector, scope: Scope
) -> None:
    while streams.get_map() and process.poll() is None:
        scope.check()
        _read_ready(streams, TICK)
    pause = 0.00002  # a process usually ends just after it closes its pipes
    while process.poll() is None:
        scope.check()
        time.sleep(pause := min(pause * 2, TICK))
    # A `tee` in the background gets a moment to pass on what the command wrote last.
    deadline = time.monotonic() + 2 * TICK
    while streams.get_map() and time.monotonic() < deadline:
        _read_ready(streams, TICK)


def _read_ready(streams: selectors.BaseSelector, timeout: float) -> bool:
    ready = streams.select(timeout)
    for key, _ in ready:
        if chunk := os.read(key.fd, CHUNK_BYTES):
            key.data.feed(chunk)
        else:
            streams.unregister(key.fileobj)
    return bool(ready)


def excerpt(path: Path, limit: int) -> tuple[str, bool]:
    """A log as text, and whether it is whole. A long one keeps its start and more of its end."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= limit:
            return file.read().decode(errors="replace"), True
        head = file.read(limit // 4)
        file.seek(len(head) - limit, os.SEEK_END)
        return _with_gap(head, file.read(), size), False


def _with_gap(head: bytes | bytearray, tail: bytes | bytearray, size: int) -> str:
    gap = f"\n[... {size - len(head) - len(tail):,} bytes left out ...]\n"
    return head.decode(errors="replace") + gap + tail.decode(errors="replace")
