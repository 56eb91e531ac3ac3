"""Take apart output that has a label or a time at the start of each line.

Any such start may be a prefix. Lines are sorted by it, and a stream counts if a reader knows it.
"""

import re
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from loopctl.toolchains.readers.log import decode

MAX_STREAMS = 200
MAX_BYTES_IN_MEMORY = 16 * 1024  # for each stream

_TIME = (
    rb"(?:(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d?:\d\d:\d\d(?:[.,]\d++)?"
    rb"(?:Z|[+-]\d\d:?\d\d| [AP]M)?|\d++\.\d{2,}+s?)"
)
_WORD = rb"[\w@./#+-]++(?::[A-Za-z_@/#][\w@./#+-]*+)*+"
_BARS = "│›»"
_LABEL = (
    rb"\[[^\]\n]{1,80}\]:?|\([^)\n]{1,80}\):?|<[^>\n]{1,80}>|#\d++"
    rb"|%s(?: %s){0,2}(?::|>| *+(?:\||%s))" % (_WORD, _WORD, "|".join(_BARS).encode())
)
_PREFIXED = re.compile(rb"\n(?:%s(?: \||:)?|(%s))(?:[ \t]|$)(.*)" % (_TIME, _LABEL), re.MULTILINE)


def label_at(text: bytes, start: int) -> str | None:
    """The label of the line after the newline at `start`. It is empty if that is only a time."""
    found = _PREFIXED.match(text, start)
    return _without_time(found[1] or b"") if found else None


def _without_time(label: bytes) -> str:
    return decode(re.sub(_TIME, b"", label)).strip(f"[]()<>:| {_BARS}")


class Streams(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, IO[bytes]] = {}

    def add(self, text: bytes, start: int, end: int) -> None:
        """Sort the lines that follow a newline in `text[start:end]`."""
        line_end = text.find(b"\n", end)  # a newline at `end` belongs to the next stretch
        found = _PREFIXED.findall(text, start, len(text) if line_end < 0 else line_end)
        labels = {prefix: _without_time(prefix) for prefix in dict(found)}
        lines: dict[str, list[bytes]] = {label: [] for label in labels.values()}
        for prefix, line in found:
            lines[labels[prefix]].append(line)
        # Where there are too many, a label on few lines is the least likely to be a prefix.
        for label in sorted(lines, key=lambda label: len(lines[label]) < 3):
            room = MAX_STREAMS if len(lines[label]) >= 3 else MAX_STREAMS // 2
            if label not in self.files and len(self.files) < room:
                file = SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
                self.files[label] = self.enter_context(file)
            if label in self.files:
                self.files[label].write(b"\n".join(lines[label]) + b"\n")
