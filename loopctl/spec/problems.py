"""What is wrong with a spec, and where."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from loopctl.errors import UsageError

Place = tuple[str | int, ...]  # the keys and list positions that lead to a value
MAX_SHOWN = 50


class Problem(NamedTuple):
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}" if self.line else self.file
        # Messages quote the spec, whose text must not break the line or drive the terminal.
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{where}: {self.message}")


class SpecError(UsageError):
    """A spec cannot be used. Its text is one `file:line: cause` line for each problem."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: problem.line or 0)
        lines = [str(problem) for problem in self.problems[:MAX_SHOWN]]
        if len(self.problems) > MAX_SHOWN:
            lines.append(f"and {len(self.problems) - MAX_SHOWN} more")
        super().__init__(*lines)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """`; did you mean X?` for the closest known word, or nothing if none is close."""
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[close[0]]}?" if close else ""


def label(place: Place) -> str:
    """A place as the reference names it, such as `agents.timeout`. The line says which agent."""
    return ".".join(part[:60] for part in place if isinstance(part, str))
