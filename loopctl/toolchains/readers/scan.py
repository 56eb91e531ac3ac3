"""Show a log's lines to the readers that know them."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from loopctl.toolchains.readers.log import Log, Window
from loopctl.toolchains.readers.reader import Hit, Reader


def scan(log: Log, kinds: Sequence[type[Reader]], directory: Path) -> list[Reader]:
    """The readers that had something to read, each with its `runs`."""
    present: set[type[Reader]] = set()
    for window in log:
        for kind in kinds:
            if kind not in present and any(clue in window.text for clue in kind.clues):
                present.add(kind)
    readers = [kind(directory) for kind in kinds if kind in present]
    for window in log if readers else ():
        _feed(window, readers)
    for reader in readers:
        reader.finish()
        reader.runs.append(reader.tally)
    return readers


def _feed(window: Window, readers: list[Reader]) -> None:
    found = [
        (match.start(), match, reader, action)
        for reader in readers
        for clue, pattern, action in reader.rules
        if clue in window.text
        for match in _compile(pattern).finditer(window.text, window.start)
    ]
    found.sort(key=lambda item: item[0])
    quoting = next((reader for reader in readers if reader.quoting), None)
    for index, (start, match, reader, action) in enumerate(found, 1):
        if start >= window.end:
            break
        if quoting is None or quoting is reader:
            action(reader, Hit(match, found[index][0] if index < len(found) else len(window.text)))
            quoting = reader if reader.quoting else None


@cache
def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(b"\n" + pattern.encode(), re.MULTILINE)
