"""Show a log's lines to the readers that know them."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from loopctl.toolchains.readers.log import LogText, Window, decode
from loopctl.toolchains.readers.reader import Hit, Reader
from loopctl.toolchains.readers.streams import Streams, label_at

MAX_PREFIXES = 3  # on one line: a time, a container and a package, say
_DIGITS = b"0123456789"

# Lines by which a task runner says where the next command runs: npm's, tox's and make's.
_BANNER = r"(?:> (\S++) \S++(?: /.*)?$(?=\n> )|(\S+): commands\[|\S+: Entering directory (.*))"


class _Outline:
    """A text's distinct lines, without digits. For a long log that is far less to search."""

    def __init__(self, text: bytes) -> None:
        self._lines = b"\n".join(set(text.translate(None, _DIGITS).split(b"\n")))

    def may_hold(self, clue: bytes) -> bool:
        return _longest_line(clue) in self._lines


@cache
def _longest_line(clue: bytes) -> bytes:
    return max(clue.translate(None, _DIGITS).split(b"\n"), key=len)


def scan(
    log: LogText, kinds: Sequence[type[Reader]], directory: Path, prefixes: int = MAX_PREFIXES
) -> list[Reader]:
    """The readers that found something, each with its `runs`. A kind has one for each stream."""
    present: set[type[Reader]] = set()
    possible: set[type[Reader]] = set()  # perhaps only once the lines have lost a prefix
    for window in log:
        outline = _Outline(window.text)
        for kind in (kind for kind in kinds if kind not in present):
            for clue in filter(outline.may_hold, kind.clues):
                possible.add(kind)
                if clue in window.text:
                    present.add(kind)
    if not possible:
        return []
    readers = [kind(directory) for kind in kinds if kind in present]
    labels_read: set[tuple[str | None, Reader]] = set()
    with Streams() as streams:
        for window in log:
            unquoted = _feed(window, readers, labels_read)
            for start, end in unquoted if prefixes else ():
                streams.add(window.text, start, end)
        for reader in readers:
            reader.finish()
            reader.runs.append(reader.tally)
        readers = [reader for reader in readers if _has_found_something(reader)]
        for label, file in streams.files.items():
            # A reader that made sense of these lines with their prefix must not count them twice.
            done = {type(reader) for reader in readers if (label, reader) in labels_read}
            others = [kind for kind in kinds if kind in possible and kind not in done]
            for reader in scan(LogText(file), others, directory, prefixes - 1):
                _add_label(reader, label)
                readers.append(reader)
    return readers


def _has_found_something(reader: Reader) -> bool:
    return bool(reader.current_reports) or any(
        run.ran is not None or run.errors is not None or run.failures or not run.complete
        for run in reader.runs
    )


def _add_label(reader: Reader, label: str) -> None:
    stable = re.sub(r"#\d+|\b\d{3,}\b", "", label)  # a build step's number, or a process's
    for run in reader.runs:
        run.scope = f"{stable} {run.scope}".strip()
        run.place = f"{label} {run.place}"
        for failure in run.failures:
            failure.name = f"{stable}: {failure.name}" if stable else failure.name


def _feed(
    window: Window, readers: list[Reader], labels_read: set[tuple[str | None, Reader]]
) -> list[tuple[int, int]]:
    """Run the rules that match. Return the stretches that are not a test's own output."""
    outline = _Outline(window.text if readers else b"")
    found = [
        (match.start(), match, reader, rule)
        for reader in readers
        for rule in reader.rules
        if outline.may_hold(rule.clue) and rule.clue in window.text
        for match in _compile(rule.pattern).finditer(window.text, window.start)
    ]
    found.sort(key=lambda item: item[0])
    starts = [*(item[0] for item in found), len(window.text)]
    banners = list(_compile(_BANNER).finditer(window.text, window.start))[::-1] if readers else []
    quoting = next((reader for reader in readers if reader.quoting), None)
    unquoted, unquoted_from = [], window.start
    for start, match, reader, rule in found:
        if start >= window.end:
            break
        if quoting not in (None, reader):
            continue
        while banners and banners[-1].start() < start:
            place = decode(b"".join(banners.pop().groups(b"")))
            for told in readers if quoting is None else ():
                told.place = place
        following = bisect_left(starts, match.end())
        rule.action(reader, Hit(match, starts[following]))
        labels_read.add((label_at(window.text, start), reader))
        if reader.quoting and quoting is None:
            unquoted.append((unquoted_from, start))
        elif quoting and not reader.quoting:
            unquoted_from = start
        quoting = reader if reader.quoting else None
    return unquoted if quoting else [*unquoted, (unquoted_from, window.end)]


@cache
def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(b"\n" + pattern.encode(), re.MULTILINE)
