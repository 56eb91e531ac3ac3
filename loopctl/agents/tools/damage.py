"""Refusing to write back what `read` only displays, such as line numbers and cut lines."""

import re

from loopctl.agents.tools.base import ToolError
from loopctl.agents.tools.read import LINE_CUT, MAX_LINE_BYTES

REPLACEMENT = "\ufffd".encode()
_FOOTER = re.compile(rb"(?m)^\[[\d,]+ (?:line|byte)s? in all(?:; more from offset \d+)?\]\r?$")


def refuse_damage(current: bytes, old: bytes, new: bytes) -> None:
    """Raise ToolError if putting `new` in place of `old`, a part of `current`, would lose data."""
    if new.count(LINE_CUT) > old.count(LINE_CUT) and _has_long_line(current + b"\n" + new):
        raise ToolError("That would save a line that `read` cut short. Use `edit` on a part of it.")
    if _FOOTER.search(new) and not _FOOTER.search(current):
        raise ToolError("That would save the last line that `read` adds, which is not the file's.")
    if _has_line_numbers(new, current):
        raise ToolError("That would save the line numbers that `read` adds. Leave them out.")
    # Where `old` has UTF-8 in it, the file is of mixed encodings already.
    is_mixed = _is_utf8(old) and not old.isascii()
    is_foreign = not new.isascii() and not is_mixed
    if (is_foreign or new.count(REPLACEMENT) > old.count(REPLACEMENT)) and not _is_utf8(current):
        raise ToolError(
            "The file is not UTF-8, and that would damage its other characters. "
            "Use `edit` with plain ASCII, or the shell."
        )


def _has_long_line(data: bytes) -> bool:
    return any(len(line) >= MAX_LINE_BYTES for line in data.split(b"\n"))


def _has_line_numbers(new: bytes, current: bytes) -> bool:
    """Whether `new` holds lines of the file, each behind its number."""
    found = [re.match(rb"(\d{1,9})\t(.*)", line) for line in new.splitlines()[:20]]
    numbered = [match for match in found if match]
    if not numbered or len(numbered) < len(found) or re.search(rb"(?m)^\d+\t", current):
        return False
    lines = current.splitlines()
    return any(
        match[2].strip() and lines[int(match[1]) - 1 : int(match[1])] == [match[2]]
        for match in numbered
    )


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
