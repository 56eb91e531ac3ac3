"""The types of a spec's values. YAML hands over text, and the field decides what it means."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from loopctl.spec.units import DAY, format_duration, parse_count, parse_duration, parse_usd, quoted

YES = ("on", "true", "yes")
NO = ("off", "false", "no")


def _number(parse: Callable[[str], float]) -> BeforeValidator:
    def read(value: object) -> object:
        if isinstance(value, bool):
            raise ValueError("should be a number")
        return parse(value) if isinstance(value, str) else value

    return BeforeValidator(read)


def _positive_up_to(longest: float) -> AfterValidator:
    def check(seconds: float) -> float:
        if not 0 < seconds <= longest:
            raise ValueError(f"should be more than 0s and at most {format_duration(longest)}")
        return seconds

    return AfterValidator(check)


def _word(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _lateness(value: object) -> object:
    if _word(value) == "any":
        return "any"
    if isinstance(value, float) and 0 <= value < float("inf"):
        return value
    try:
        return parse_duration(str(value))
    except ValueError as error:
        raise ValueError(f"{error}; `any` sets no limit") from None


def _text(text: str) -> str:
    if control := re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]", text):
        raise ValueError(
            f"holds the control character {control[0]!a}: "
            "in double quotes a backslash starts an escape, so use single quotes"
        )
    return text


def _prose(text: str) -> str:
    return _text(text).strip()


def _line(text: str) -> str:
    line = _prose(text)
    if not line:
        raise ValueError("is empty")
    if "\n" in line or len(line) > 4096:
        raise ValueError("should be one line of at most 4,096 characters")
    return line


def _command(text: str) -> str:
    command = _prose(text)
    # The shell exits 0 on these, which would pass a check that checks nothing.
    if all(line.lstrip()[:1] in ("", "#") for line in command.split("\n")):
        raise ValueError("holds no command")
    if command.startswith("-"):
        raise ValueError(f"{quoted(command)} is not a command: write each command as one string")
    return command


def matching(pattern: str, rule: str) -> AfterValidator:
    """Text that fits `pattern`, which `rule` puts in words."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{quoted(text)} {rule}")
        return text

    return AfterValidator(check)


def _models(value: object) -> object:
    """One model as text, and several as a list."""
    if isinstance(value, dict) or any(isinstance(each, dict | list) for each in listed(value)):
        raise ValueError("should be a model id, or a list of them")
    if value is None:
        return None
    names = [_line(name) for each in listed(value) for name in str(each or "").split(",")]
    if not names:
        raise ValueError("is empty")
    return names if len(names) > 1 else names[0]


def listed(value: object) -> Sequence[object]:
    """A lone item stands for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _separated(separator: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: re.split(separator, value.strip()) if isinstance(value, str) else value
    )


AnyCase = BeforeValidator(_word)
OneOrMany = BeforeValidator(listed)
Words = _separated(r"[,\s]+")
Lines = _separated(r",\s+|\n+")  # not at a bare comma, which paths and URLs may hold

Text = Annotated[str, AfterValidator(_text)]
Prose = Annotated[str, AfterValidator(_prose)]
Line = Annotated[str, AfterValidator(_line)]
Models = Annotated[str | list[str] | None, BeforeValidator(_models)]
Command = Annotated[str, AfterValidator(_command)]
Count = Annotated[int, Field(ge=1, le=10**15), _number(parse_count)]
Limit = Annotated[int, Field(ge=1, le=100_000), _number(parse_count)]
Usd = Annotated[float, Field(ge=0, allow_inf_nan=False), _number(parse_usd)]
# poll() takes its timeout as 32 bits of milliseconds, which is under 25 days.
Timeout = Annotated[float, _number(parse_duration), _positive_up_to(21 * DAY)]
Duration = Annotated[float, _number(parse_duration), _positive_up_to(365 * DAY)]
Lateness = BeforeValidator(_lateness)
