"""Find each run's first and last line in a log. What lies between is its own, or its tests'."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from loopctl.toolchains.readers.log import LogText, line_pattern
from loopctl.toolchains.readers.reader import Reader

MAX_EDGES = 4000


class _Edge(NamedTuple):
    """A line that starts a run, or a summary. Places count from the start of the log."""

    start: int
    end: int
    kind: type[Reader]
    is_first_line: bool


class _Frame(msgspec.Struct):
    first: _Edge
    last: _Edge
    printed: list[tuple[int, int]]  # the runs and the summaries that its tests printed


class Frames:
    """The runs that have both of their lines, and that lie inside no other."""

    def __init__(self, log: LogText, kinds: Sequence[type[Reader]]) -> None:
        self._frames = _outermost(islice(_edges(log, kinds), MAX_EDGES))
        self._starts = [frame.first.start for frame in self._frames]

    def owner(self, place: int) -> type[Reader] | None:
        frame = self._around(place)
        return frame.first.kind if frame else None

    def is_printed(self, place: int) -> bool:
        frame = self._around(place)
        return any(start <= place < end for start, end in (frame.printed if frame else ()))

    def outside(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The parts of a stretch that belong to no run."""
        for frame in self._frames[max(bisect_right(self._starts, start) - 1, 0) :]:
            if frame.first.start >= end:
                break
            if frame.first.start > start:
                yield start, frame.first.start
            start = max(start, frame.last.end)
        if start < end:
            yield start, end

    def _around(self, place: int) -> _Frame | None:
        at = bisect_right(self._starts, place)
        return self._frames[at - 1] if at and place < self._frames[at - 1].last.end else None


def _edges(log: LogText, kinds: Sequence[type[Reader]]) -> Iterator[_Edge]:
    patterns: list[tuple[re.Pattern[bytes], type[Reader], bool]] = [
        (line_pattern(pattern), kind, pattern == kind.first_line)
        for kind in kinds
        if kind.first_line
        for pattern in (kind.first_line, kind.last_line)
    ]
    for text, start, end, offset in log if patterns else ():
        found = [
            _Edge(offset + match.start(), offset + match.end(), kind, is_first_line)
            for pattern, kind, is_first_line in patterns
            for match in pattern.finditer(text, start)
            if match.start() < end
        ]
        yield from sorted(found, key=lambda edge: edge.start)


def _outermost(edges: Iterator[_Edge]) -> list[_Frame]:
    frames: list[_Frame] = []
    begun: list[_Edge] = []  # a run that died stays here, and frames nothing
    for edge in edges:
        if edge.is_first_line:
            begun.append(edge)
        elif own := [at for at, first in enumerate(begun) if first.kind is edge.kind]:
            frame = _Frame(begun[own[-1]], edge, [])
            del begun[own[-1] :]
            while frames and frames[-1].first.start > frame.first.start:
                inner = frames.pop()
                frame.printed.append((inner.first.start, inner.last.end))
            frames.append(frame)
        elif frames and frames[-1].first.kind is edge.kind and not edge.kind.may_omit_first_line:
            # One start has one summary, and a runner prints its own after those of its tests.
            frame = frames[-1]
            if not begun or begun[-1].start < frame.first.start:
                frame.printed.append((frame.last.start, frame.last.end))
                frame.last = edge
    return frames
