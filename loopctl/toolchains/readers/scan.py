"""Show a log's lines to the readers that know them."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path

from loopctl import toolchains
from loopctl.toolchains.readers.frames import Frames
from loopctl.toolchains.readers.log import LogText, Window, decode, line_pattern
from loopctl.toolchains.readers.reader import Hit, Reader
from loopctl.toolchains.readers.streams import Streams, label_at

MAX_PREFIXES = 3  # on one line: a time, a container and a package, say
MAX_OUTLINE_BYTES = 2048
MAX_PLACES = 20  # of one clue in one window, at which a prefix is looked for
_DIGITS = b"0123456789"

# Lines by which a task runner says where the next command runs: npm's, tox's and make's.
_BANNER = r"(?:> (\S++) \S++(?: /.*)?$(?=\n> )|(\S+): commands\[|\S+: Entering directory (.*))"
_BANNER_CLUES = (b"\n> ", b": commands[", b": Entering directory ")


class _Outline:
    """A text's distinct lines without their digits, to rule out clues fast in a repetitive log."""

    def __init__(self, text: bytes) -> None:
        lines = b"\n".join(set(text.translate(None, _DIGITS).split(b"\n")))
        self._lines = lines if len(lines) <= MAX_OUTLINE_BYTES else None

    def may_hold(self, clue: bytes) -> bool:
        return self._lines is None or _longest_line(clue).translate(None, _DIGITS) in self._lines


@cache
def _longest_line(clue: bytes) -> bytes:
    return max(clue.split(b"\n"), key=len)


def scan(
    log: LogText,
    kinds: Sequence[type[Reader]],
    directory: Path,
    *,
    prefixes: int = MAX_PREFIXES,
    may_interleave: bool = False,
) -> list[Reader]:
    """The readers that found something, each with its `runs`. A kind has one for each stream.

    `may_interleave`: runs may be mixed or cut, so one inside another need not be a test's.
    """
    present: set[type[Reader]] = set()
    prefixed: set[type[Reader]] = set()  # those that may know the lines once they lose a prefix
    outlines = []
    for window in log:
        outlines.append(outline := _Outline(window.text))
        for kind in kinds:
            for clue in filter(outline.may_hold, kind.clues):
                if _longest_line(clue) not in window.text:
                    continue
                if kind not in present and clue in window.text:
                    present.add(kind)
                if prefixes and kind not in prefixed and _may_follow_prefix(clue, window.text):
                    prefixed.add(kind)
    if not (present or prefixed):
        return []
    readers = [kind(directory) for kind in kinds if kind in present]
    frames = Frames(log, [] if may_interleave else [type(reader) for reader in readers])
    labels_read: set[tuple[str | None, Reader]] = set()
    with Streams() as streams:
        for window, outline in zip(log, outlines, strict=False):
            unquoted = _feed(window, outline, readers, frames, labels_read)
            for stretch in unquoted if prefixed else ():
                for start, end in frames.outside(*(window.offset + at for at in stretch)):
                    streams.add(window.text, start - window.offset, end - window.offset)
        for reader in readers:
            reader.finish()
            reader.runs.append(reader.tally)
        readers = [reader for reader in readers if _has_found_something(reader)]
        for label, file in streams.files.items():
            # A reader that made sense of these lines with their prefix must not count them twice.
            done = {type(reader) for reader in readers if (label, reader) in labels_read}
            others = [kind for kind in kinds if kind in prefixed and kind not in done]
            for reader in scan(LogText(file), others, directory, prefixes=prefixes - 1):
                _add_label(reader, label)
                readers.append(reader)
    return readers


def _may_follow_prefix(clue: bytes, text: bytes) -> bool:
    found = re.finditer(re.escape(_longest_line(clue)), text)
    lines = [text.rfind(b"\n", 0, match.start()) for match in islice(found, MAX_PLACES)]
    return len(lines) == MAX_PLACES or any(label_at(text, at) is not None for at in lines)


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
    window: Window,
    outline: _Outline,
    readers: list[Reader],
    frames: Frames,
    labels_read: set[tuple[str | None, Reader]],
) -> list[tuple[int, int]]:
    """Run the rules that match. Return the stretches that no reader takes for a test's output."""

    def holds(clue: bytes) -> bool:
        return outline.may_hold(clue) and clue in window.text

    found = [
        (match.start(), match, reader, rule)
        for reader in readers
        for rule in reader.rules
        if holds(rule.clue)
        for match in line_pattern(rule.pattern).finditer(window.text, window.start)
    ]
    found.sort(key=lambda item: item[0])
    starts = [*(item[0] for item in found), len(window.text)]
    banners = []
    if readers and any(map(holds, _BANNER_CLUES)):
        banners = list(line_pattern(_BANNER).finditer(window.text, window.start))[::-1]
    quoting = next((reader for reader in readers if reader.quoting), None)
    unquoted, unquoted_from = [], window.start
    for start, match, reader, rule in found:
        if start >= window.end:
            break
        if quoting not in (None, reader) or _is_hidden(frames, window.offset + start, reader):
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


def _is_hidden(frames: Frames, place: int, reader: Reader) -> bool:
    """Whether a line inside a run was printed by one of its tests.

    Another runner's lines always were. A linter's still count, since a plugin may have run it.
    """
    owner = frames.owner(place)
    if owner is None:
        return False
    return frames.is_printed(place) or (owner is not type(reader) and type(reader) in _runners())


@cache
def _runners() -> set[type[Reader] | None]:
    return {tool.reader for tool in toolchains.known() if tool.kind == "runner"}
