"""The `read` tool."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

from loopctl.agents.tools.base import INTEGER, STRING, FunctionTool, ToolError
from loopctl.agents.tools.files import resolve
from loopctl.engine.context import Context
from loopctl.process.secrets import mask

MAX_READ_BYTES = 24_000
MAX_LINE_BYTES = 4_000


def read(context: Context, path: str, offset: int = 1, limit: int = 2000) -> str:
    target = resolve(context, path, writing=False)
    if target.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(target))
        return "\n".join(names[:500] + [f"[{len(names) - 500} more]"] * (len(names) > 500))
    first = max(offset, 1)
    lines: list[bytes] = []
    size, more = 0, ""
    with target.open("rb") as file:
        if b"\0" in file.peek(1024)[:1024]:
            raise ToolError(f"{path} is not a text file.")
        for number, line in enumerate(islice(_lines(file), first - 1, None), first):
            if size > MAX_READ_BYTES or len(lines) >= max(limit, 1):
                more = f"[more from offset {number}]"
                break
            lines.append(line)
            size += len(line)
    return b"".join(lines).decode("utf-8-sig", errors="replace") + more


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(2 * MAX_LINE_BYTES):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(1 << 16)
        if len(line) > MAX_LINE_BYTES:  # masked first, or the cut could leave half a secret
            line = mask(line.decode(errors="replace")).encode()[:MAX_LINE_BYTES] + b" [line cut]\n"
        yield line


READ = FunctionTool(
    "read",
    "Read a text file, from line `offset` for `limit` lines, or list a folder.",
    {"path": STRING, "offset": INTEGER, "limit": INTEGER},
    read,
    optional=("offset", "limit"),
)
