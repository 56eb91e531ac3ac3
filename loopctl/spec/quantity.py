"""Reading a number, with its unit, as programs print it."""

import math
import re
from typing import NamedTuple

from loopctl.text import one_line, plain

MAX_LINE_CHARACTERS = 10_000

# Rates that benchmarks print with whichever prefix suits the value, such as 900 kops and 1.2 Mops.
_COUNTED = ("ops", "elem", "Hz", "bps", "bit", "bits", "flops", "FLOPS")


def _with_prefixes(*prefixes: str) -> str:
    return " ".join(prefix + noun for prefix in prefixes for noun in ("", *_COUNTED))


_SCALES = {
    "time": {
        1e-9: "ns nsec nanosecond nanoseconds",
        1e-6: "us µs μs usec microsecond microseconds",
        1e-3: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "min mins minute minutes",
        3600: "h hour hours",
    },
    "size": {
        1: "B byte bytes",
        1e3: "kB KB kb Kb",
        1e6: "MB mb Mb",
        1e9: "GB gb Gb",
        1e12: "TB",
        2**10: "KiB Ki",
        2**20: "MiB Mi",
        2**30: "GiB Gi",
        2**40: "TiB Ti",
    },
    "count": {
        1: "%",
        1e3: _with_prefixes("k", "K"),
        1e6: _with_prefixes("M"),
        1e9: _with_prefixes("G"),
    },
}
# Each unit with what it measures, and its size.
_UNITS: dict[str, tuple[str, float]] = {"": ("count", 1)} | {
    name: (kind, scale)
    for kind, scales in _SCALES.items()
    for scale, names in scales.items()
    for name in names.split()
}
# Digits inside a word or a version, as in p95, utf-8, 0x1F and 1.2.3, are no number.
_NUMBER = (
    r"(?<![\w.])(?<![^\W\d]-)(?:"
    r"(?P<clock>(?:\d+h ?)?\d+m ?\d+(?:\.\d+)?s\b|(?:\d+:)?\d+:\d\d(?:\.\d+)?(?![\d:]))"
    r"|(?P<digits>[-+]?(?>(?:[1-9]\d{0,2}(?:[,_]\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?:[eE][-+]?\d+)?+(?!\.\d|[a-zA-Z]+\d)|[-+]?(?i:nan|inf|infinity)\b)"
    r"(?:[ \t]*(?P<unit>%|[^\W\d_]+\b))?)"
)

# `go test -bench` ends with how long it ran, which says nothing of how fast the code is.
_GO_TRAILER = re.compile(r"(?m)^(Benchmark\S*\s.*)\nPASS\nok\s.*\s*\Z")


class Unreadable(ValueError):
    """No number could be read. The text completes a sentence that starts "The command"."""


class Quantity(NamedTuple):
    value: float
    unit: str = ""  # empty unless it is a known one

    def __str__(self) -> str:
        if abs(self.value) >= 1e4:
            digits = f"{self.value:,.0f}" if abs(self.value) < 1e15 else f"{self.value:.4g}"
        else:
            digits = f"{self.value:,.5g}"
        return f"{digits}{'' if _UNITS[self.unit][0] == 'count' else ' '}{self.unit}"

    def rounded(self, digits: int = 14) -> "Quantity":
        """Round to this many significant digits.

        The default only drops a float's rounding error.
        """
        return Quantity(float(f"{self.value:.{digits}g}"), self.unit)

    def in_unit(self, unit: str) -> float:
        """The value in another unit of the same kind. Raises Unreadable for another kind."""
        (kind, scale), (wanted, wanted_scale) = _UNITS[self.unit], _UNITS[unit]
        if kind != wanted:
            raise Unreadable(f"printed {self}, where a {wanted} was expected")
        if unit == self.unit:
            return self.value
        # Rounded, so that 1.02 s is exactly 1020 ms.
        return Quantity(self.value * scale / wanted_scale).rounded().value


def read_quantity(output: str, pattern: str | None = None) -> Quantity:
    """The first group of the pattern's last match, or else the one number on the last line."""
    text = plain(output.replace("\r\n", "\n").replace("\r", "\n")).replace("\N{MINUS SIGN}", "-")
    line = _GO_TRAILER.sub(r"\1", text).rstrip().rpartition("\n")[2]
    if not line:
        raise Unreadable("printed nothing")
    if pattern is None:
        return _only_number(line, len(line))
    matches = [match for match in re.finditer(pattern, text, re.MULTILINE) if match[1]]
    if not matches:
        raise Unreadable(f"printed nothing that `pattern` matches. Its last line: {_shown(line)}")
    group = matches[-1][1]
    following = text[matches[-1].end(1) :].partition("\n")[0]
    unit = re.match(r"[ \t]*(?:%|[^\W\d_]+\b(?![=:]))|", following)  # it may lie outside the group
    return _only_number(group + (unit[0] if unit else ""), len(group))


def parse_target(text: str) -> Quantity:
    """A number as a person types it, such as `50ms` or `90%`."""
    found = re.fullmatch(_NUMBER, text.strip())
    if not found or (found["unit"] or "") not in _UNITS or not math.isfinite(_value(found).value):
        raise ValueError(f"{_shown(text)} is not a number such as 0.5, 50ms, 2MB or 90%")
    return _value(found)


def _only_number(line: str, end: int) -> Quantity:
    """The one number that starts before `end`."""
    if len(line) > MAX_LINE_CHARACTERS:
        raise Unreadable(f"printed a line of over {MAX_LINE_CHARACTERS:,} characters")
    found = [_value(match) for match in re.finditer(_NUMBER, line) if match.start() < end]
    if len(found) != 1:
        raise Unreadable(f"printed {len(found) or 'no'} numbers in {_shown(line)}")
    if not math.isfinite(found[0].value):
        raise Unreadable(f"printed no finite number in {_shown(line)}")
    return found[0]


def _value(match: re.Match[str]) -> Quantity:
    if match["clock"]:
        parts = reversed(re.findall(r"[\d.]+", match["clock"]))
        return Quantity(sum(float(part) * 60**place for place, part in enumerate(parts)), "s")
    unit = match["unit"] or ""
    # PowerShell prints "Seconds". In a short unit, case tells M from m.
    if unit not in _UNITS and len(unit) > 3:
        unit = unit.lower()
    return Quantity(float(re.sub("[,_]", "", match["digits"])), unit if unit in _UNITS else "")


def _shown(line: str) -> str:
    return f"`{one_line(line, 200)}`"
