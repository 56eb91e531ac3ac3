"""The types of a spec's values. YAML hands over text, and the field decides what it means.

Each type lists the functions that its value passes through, in order. They raise a ValueError,
whose text follows the key's name in the message.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from loopctl.spec.units import DAY, format_duration, parse_count, parse_duration, parse_usd, quoted

YES = ("on", "true", "yes")
NO = ("off", "false", "no")
URL = r"[A-Za-z][\w+.-]*://.+"


def wrong_kind(value: object, advice: str) -> ValueError:
    """The error for a value that is not the kind of thing that its key takes."""
    return ValueError("is empty: give it a value or remove the line" if value is None else advice)


def _string(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        advice = "should be text: if it starts with a bracket or has ': ' in it, quote it"
        raise wrong_kind(value, advice)
    return str(value)


def _switch(value: object) -> bool:
    word = str(value).lower()
    if word not in (*YES, "y", "t", "1", *NO, "n", "f", "0"):
        raise wrong_kind(value, "should be true or false")
    return word in (*YES, "y", "t", "1")


def _number(value: object, parse: Callable[[str], float]) -> float:
    number = parse(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise wrong_kind(value, "should be a number")
    if isinstance(number, float) and not math.isfinite(number):
        raise ValueError("should be a finite number")
    return number


def _count(value: object) -> int:
    if (number := _number(value, parse_count)) != int(number):
        raise ValueError("should be a whole number")
    return int(number)


def dollars(value: object) -> float:
    return float(_number(value, parse_usd))


def _duration_up_to(longest: float) -> Callable[[object], float]:
    def read(value: object) -> float:
        if not 0 < (seconds := _number(value, parse_duration)) <= longest:
            raise ValueError(f"should be more than 0s and at most {format_duration(longest)}")
        return float(seconds)

    return read


def any_case(value: object) -> object:
    """Normalize a keyword, so that `Web-Search` reads as `web_search`."""
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _lateness(value: object) -> object:
    if any_case(value) == "any":
        return "any"
    if isinstance(value, float) and 0 <= value < float("inf"):
        return value
    try:
        return parse_duration(str(value))
    except ValueError as error:
        raise ValueError(f"{error}; `any` sets no limit") from None


def _text(value: object) -> str:
    text = _string(value)
    if control := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]", text):
        raise ValueError(
            f"holds the control character {control[0]!a}: "
            "in double quotes a backslash starts an escape, so use single quotes"
        )
    return text


def _prose(value: object) -> str:
    return _text(value).strip()


def _line(value: object) -> str:
    line = _prose(value)
    if not line:
        raise ValueError("is empty")
    if "\n" in line or len(line) > 4096:
        raise ValueError("should be one line of at most 4,096 characters")
    return line


def shell_command(value: object) -> str:
    command = _prose(value)
    # The shell exits 0 on these, which would pass a check that checks nothing.
    if all(line.lstrip()[:1] in ("", "#") for line in command.split("\n")):
        raise ValueError("holds no command")
    if command.startswith("-"):
        raise ValueError(f"{quoted(command)} is not a command: write each command as one string")
    return command


def _matching(pattern: str, rule: str) -> Callable[[str], str]:
    """A check that text fits `pattern`. `rule` is the error's wording of the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{quoted(text)} {rule}")
        return text

    return check


def _models(value: object) -> object:
    """Read one model as text, and several as a list."""
    if isinstance(value, dict) or any(isinstance(each, dict | list) for each in listed(value)):
        raise ValueError("should be a model id, or a list of them")
    if value is None:
        return None
    names = [_line(name) for each in listed(value) for name in str(each or "").split(",")]
    if not names:
        raise ValueError("is empty")
    return names if len(names) > 1 else names[0]


def listed(value: object) -> Sequence[object]:
    """The value as a list: a lone item becomes a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def words(value: object) -> object:
    """Split text at commas and white space. A list stays as it is."""
    return re.split(r"[,\s]+", value.strip()) if isinstance(value, str) else value


def lines(value: object) -> object:
    """Split text at line breaks and at `, `. A list stays as it is."""
    # Not split at a bare comma, which paths and URLs may hold.
    return re.split(r",\s+|\n+", value.strip()) if isinstance(value, str) else value


def _cron(text: str) -> str:
    from loopctl.spec.cron import to_cron

    return to_cron(text)


def _zone(name: str) -> str:
    from loopctl.spec.cron import zone

    return zone(name).key


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if not groups:
        raise ValueError(r"needs a group around the value, as in 'took ([\d.]+)'")
    return text


def _target(text: str) -> str:
    from loopctl.spec.quantity import parse_target

    parse_target(text)
    return text


def protected(value: object) -> object:
    """Read `protect: on` as [auto], and `protect: off` as []."""
    # Read as globs, `on` and `Auto` would match nothing and so turn protection off.
    word = "" if value is None else str(value).lower()
    if word in (*NO, "none"):
        return []
    return ["auto"] if word in YES else value


def _glob(glob: str) -> str:
    if glob.lower() == "auto":
        return "auto"
    if "auto" in re.split(r"[,\s]", glob.lower()):
        raise ValueError("takes several globs as a list, like [auto, Makefile]")
    return glob


Text = Annotated[str, _text]
Prose = Annotated[str, _prose]
Line = Annotated[str, _line]
Command = Annotated[str, shell_command]
Switch = Annotated[bool, _switch]
Models = Annotated[str | list[str] | None, _models]
Count = Annotated[int, _count, Meta(ge=1, le=10**15)]
Limit = Annotated[int, _count, Meta(ge=1, le=100_000)]
Usd = Annotated[float, dollars, Meta(ge=0)]
# poll() takes its timeout as 32 bits of milliseconds, which is under 25 days.
Timeout = Annotated[float, _duration_up_to(21 * DAY)]
Duration = Annotated[float, _duration_up_to(365 * DAY)]
Lateness = Annotated[float | Literal["any"], _lateness]
Cron = Annotated[str, _string, _cron]
Zone = Annotated[Line, _zone]
Pattern = Annotated[Text, _pattern]
Target = Annotated[Line, _target]
Glob = Annotated[Line, _glob]
HttpUrl = Annotated[Line, _matching(r"https?://.+", "is not an http or https URL")]
LoopName = Annotated[Line, _matching(r"[^/]{1,250}", "should be short and have no slash")]
AgentName = Annotated[
    str,
    _string,
    _matching(r"\w[\w.-]{0,63}", "should be up to 64 letters, digits, '-', '_' or '.'"),
]
InputName = Annotated[
    str,
    _string,
    _matching(r"(?a)[^\W\d][\w-]{0,63}", "should be a-z, digits, '-' or '_', a letter first"),
]
Variable = Annotated[str, _string, _matching(r"(?a)\w+", "is not the name of a variable")]
Url = Annotated[
    Line,
    _matching(URL + r"|\$\{?[A-Z_][A-Z0-9_]*\}?", "is not a URL such as ntfy://topic, or a $NAME"),
]
