"""Cut one failure's report down to what went wrong and where."""

import re

MAX_LINES = 12
MAX_WIDTH = 240

_LIBRARY = (
    r"node_modules/|node:[a-z_/]+:\d|-packages/|/lib/python\d|<frozen |/rustc/|\.cargo/registry/"
    r"|/pkg/mod/|/src/(?:testing|runtime|reflect)/|\(<anonymous>\)|\(index \d"
    r"|at (?:app//)?(?:java\.base/|org\.(?:junit|gradle|apache\.maven)\.|jdk\.)"
    r"|\(ext:|/gems/|/vendor/|/readers/recorders/|loopctl-recorder\.cjs"
)
_FRAME = ("at ", "❯ ", "async ", "/")
_NOISE = ("note: run with `RUST_", "note: Some details", "duration_ms:", "failureType:", "⎯")


def shorten_line(line: str) -> str:
    """Shorten a line in the middle: a comparison has its two sides at the two ends."""
    if len(line) <= MAX_WIDTH:
        return line
    return f"{line[: MAX_WIDTH * 2 // 3]} … {line[-MAX_WIDTH // 4 :]}"


def in_library(line: str) -> bool:
    return re.search(_LIBRARY, line) is not None


def first_error(report: str) -> str:
    """The start of the message, then the first stack frames that are the project's own."""
    if 'File "' in report and "Traceback (most recent call last)" in report:
        return _traceback(report)
    message: list[str] = []
    frames: list[str] = []
    for raw in report.split("\n", 400)[:400]:
        line = shorten_line(raw.strip())
        if not line.strip("^~|-=.{} ") or line.startswith(_NOISE):
            continue
        if line.startswith(_FRAME) or (line.endswith(")") and " (node:" in line):
            if not in_library(raw):
                frames.append(line)
        elif not (frames and len(message) > 1):  # what follows a stack repeats the message
            message.append(line)
    return "\n".join(message[:MAX_LINES] + frames[:3])


def _traceback(report: str) -> str:
    """Cut a Python traceback down to the project's innermost frames and the exception."""
    frames: list[str] = []
    message: list[str] = []
    lines = report.split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if line.startswith('  File "'):
            message = []
            if not in_library(line):
                source = (
                    f"\n  {shorten_line(following.strip())}" if following.startswith("    ") else ""
                )
                frames.append(shorten_line(line.strip()) + source)
        elif line.strip("-=^ ") and (message or not line.startswith(" ")):
            message.append(shorten_line(line))
    return "\n".join(frames[-3:] + message[:MAX_LINES])


def pytest_error(report: str) -> str:
    """Keep pytest's marked lines: the statement (">"), the error ("E") and the places."""
    errors: list[str] = []
    places: list[str] = []
    statement = ""
    for line in report.split("\n"):
        if line.startswith("E "):
            if line[1:].strip():
                errors.append(shorten_line(line[1:].strip()))
        elif line.startswith("> "):
            statement = "\n  " + shorten_line(line[1:].strip())
        elif ".py:" in line and re.match(r"[^\s:]++:\d++:", line):
            if not in_library(line):
                places.append(shorten_line(line.rstrip()) + statement)
            statement = ""
    if not errors:
        return first_error(report)
    return "\n".join(errors[:MAX_LINES] + places[:1] + places[1:][-2:])


def without_listing(report: str) -> str:
    """The error without the numbered source lines around it, but for the one pointed at."""
    return first_error(re.sub(r"\n ++\d*+ ?\|.*", "", report))
