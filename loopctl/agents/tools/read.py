"""The `read` tool."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from loopctl.agents.tools.base import INTEGER, STRING, FunctionTool, ToolError
from loopctl.agents.tools.files import resolve
from loopctl.engine.context import Context
from loopctl.process.secrets import mask
from loopctl.text import count

MAX_READ_BYTES = 24_000
MAX_LINE_BYTES = 4_000
MAX_COUNTED_BYTES = 200 << 20  # a larger file's length is given in bytes, not lines
MAX_NAMES = 500
LINE_CUT = b" [line cut]"
NOT_UTF8 = "[not UTF-8: \ufffd stands for other bytes, which `edit` keeps]"


def read(context: Context, path: str, offset: int = 1, limit: int = 2000) -> str:
    target = resolve(context, path, writing=False)
    if target.is_dir():
        return _listing(target)
    first = max(offset, 1)
    lines: list[bytes] = []
    size, has_more = 0, False
    with target.open("rb") as file:
        if b"\0" in file.peek(1024)[:1024]:
            raise ToolError(f"{path} is not a text file.")
        for line in islice(_lines(file), first - 1, None):
            if has_more := size > MAX_READ_BYTES or len(lines) >= max(limit, 1):
                break
            lines.append(line)
            size += len(line)
        length = _length(file)
    data = b"".join(lines)
    # Masked before it is numbered, since a secret may span lines.
    decoded = data.decode("utf-8-sig", errors="replace")
    shown = mask(decoded).removesuffix("\n").split("\n") if lines else []
    text = [f"{number}\t{line}" for number, line in enumerate(shown, first)]
    if decoded.count("\ufffd") > data.count("\ufffd".encode()):
        text.append(NOT_UTF8)
    more = f"; more from offset {first + len(lines)}" if has_more else ""
    return "\n".join([*text, f"[{length} in all{more}]"])


def _listing(folder: Path) -> str:
    names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(folder))
    rest = [f"[{len(names) - MAX_NAMES} more]"] if len(names) > MAX_NAMES else []
    return os.fsencode("\n".join(names[:MAX_NAMES] + rest)).decode(errors="backslashreplace")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(2 * MAX_LINE_BYTES):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(1 << 16)
        if len(line) > MAX_LINE_BYTES:  # masked first, or the cut could leave half a secret
            start = mask(line.decode(errors="replace")).encode()[:MAX_LINE_BYTES]
            line = start.decode(errors="ignore").rstrip("\n").encode() + LINE_CUT + b"\n"
        yield line


def _length(file: BinaryIO) -> str:
    size = file.seek(0, os.SEEK_END)
    if size > MAX_COUNTED_BYTES:
        return count(size, "byte")
    file.seek(0)
    lines, last = 0, b"\n"
    while chunk := file.read(1 << 20):
        lines, last = lines + chunk.count(b"\n"), chunk[-1:]
    return count(lines + (last != b"\n"), "line")


READ = FunctionTool(
    "read",
    "Read a text file, with line numbers, from line `offset` for `limit` lines; or list a folder.",
    {"path": STRING, "offset": INTEGER, "limit": INTEGER},
    read,
    optional=("offset", "limit"),
)
