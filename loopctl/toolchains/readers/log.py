"""A check's log as plain text, a piece at a time, so that its size does not matter."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import IO, NamedTuple

PIECE_BYTES = 256 * 1024
MARGIN = 32 * 1024

_ESCAPE = rb"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-~])"


class Window(NamedTuple):
    """One piece of a log, `text[start:end]`, with a margin for matches that cross its edges."""

    text: bytes
    start: int
    end: int
    offset: int  # of `text` in the whole log


class LogText:
    """Can be gone through many times. The text starts and ends with a newline, which lets
    patterns anchor on "\\n": a literal prefix is searched for much faster than "^"."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        # A child that outlives the check may still be writing: read only what is there now.
        self.size = file.seek(0, os.SEEK_END)
        self._kept = list(self._windows()) if self.size <= PIECE_BYTES else None

    def __iter__(self) -> Iterator[Window]:
        return self._windows() if self._kept is None else iter(self._kept)

    def tail(self, size: int) -> bytes:
        if self._kept is not None:
            return self._kept[-1].text[-size:]
        self._file.seek(max(0, self.size - size))
        return _plain(self._file.read(size))

    def _pieces(self) -> Iterator[bytes]:
        self._file.seek(0)
        while self._file.tell() < self.size and (piece := self._file.read(PIECE_BYTES)):
            yield _plain(piece + self._file.readline(MARGIN))

    def _windows(self) -> Iterator[Window]:
        pieces = self._pieces()
        before, current, passed = b"", b"\n" + next(pieces, b""), 0
        for following in pieces:
            if len(following) < MARGIN:  # too short to be a margin
                current += following
                if len(current) < 2 * PIECE_BYTES:
                    continue
                following = b""
            text = b"".join((before, current, following[:MARGIN]))
            yield Window(text, len(before), len(before) + len(current), passed - len(before))
            before, current, passed = current[-MARGIN:], following, passed + len(current)
        text = b"".join((before, current, b"\n"))
        yield Window(text, len(before), len(text), passed - len(before))


def _plain(data: bytes) -> bytes:
    if b"\x1b" in data:
        data = re.sub(_ESCAPE, b"", data)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


@cache
def line_pattern(pattern: str) -> re.Pattern[bytes]:
    return re.compile(b"\n" + pattern.encode(), re.MULTILINE)


def decode(data: bytes) -> str:
    return data.decode(errors="replace")
