"""Durations, counts and money as people write them. What could mean two things is refused."""

import re
from decimal import Decimal

MINUTE, HOUR, DAY = 60, 3600, 86400
MAX_SECONDS = 36500 * DAY
MAX_AMOUNT = 10**15
MAX_LENGTH = 100

_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:[,_ ]\d{3})+|\d+)(?:\.\d+)?|\.\d+)"
_SECONDS = {
    name: Decimal(seconds)
    for seconds, names in (
        ("0.001", "ms msec millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (MINUTE, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w wk week weeks"),
    )
    for name in names.split()
}
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "million": 10**6, "b": 10**9}


def parse_duration(text: str) -> float:
    """Seconds in `90 min`, `1h30m` or `1.5 hours`. A bare number is seconds."""
    rest = _tidy(text)
    if re.fullmatch(_NUMBER, rest):
        rest += "s"
    seconds = Decimal(0)
    larger = Decimal("inf")
    while True:
        part = re.match(rf"({_NUMBER}) ?([a-z]+),? ?(?:and )?", rest)
        # Units must shrink, or the slip `1m30m` would pass as 31 minutes.
        if not part or _SECONDS.get(part[2], larger) >= larger:
            raise ValueError(f"{quoted(text)} is not a duration: write it like 45s, 1h30m or 2d")
        larger = _SECONDS[part[2]]
        seconds += _decimal(part[1]) * larger
        rest = rest[part.end() :]
        if not rest:
            break
    if seconds > MAX_SECONDS:
        raise ValueError(f"{quoted(text)} is longer than 100 years")
    return float(seconds)


def parse_count(text: str) -> int:
    """The whole number in `200k`, `1.5M`, `200,000` or `200_000`."""
    count = _amount(_tidy(text), text, "a whole number: write it like 4, 200k or 1.5M")
    if count != int(count):
        raise ValueError(f"{quoted(text)} is not a whole number")
    return int(count)


def parse_usd(text: str) -> float:
    """The dollars in `10`, `$2.50` or `10 USD`."""
    bare = re.sub(r"^(?:us\$|\$|usd) ?| ?(?:\$|usd|dollars?)$", "", _tidy(text))
    return float(_amount(bare, text, "an amount of US dollars: write it like 10 or $2.50"))


def format_duration(seconds: float) -> str:
    """The two largest units, such as `1h 30m`. Tenths are kept under ten seconds."""
    if round(seconds, 1) < 10:
        return f"{max(round(seconds, 1), 0):g}s"
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (secs, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def quoted(text: str) -> str:
    """A user's text for a message: on one line, short, and with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _tidy(text: str) -> str:
    """Lower-case a number and collapse its spaces. Raises if it is too long or negative."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"{quoted(text)} is too long for a number")
    tidy = " ".join(text.lower().split())
    if re.match(r"\$?[-−]\$?\d", tidy):
        raise ValueError(f"{quoted(text)} is negative")
    return tidy


def _decimal(number: str) -> Decimal:
    return Decimal(re.sub("[,_ ]", "", number))


def _amount(bare: str, text: str, expected: str) -> Decimal:
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", bare):
        raise ValueError(
            f"{quoted(text)} is ambiguous, as some countries group thousands with a point: "
            f"write {bare.replace('.', '')}, or use fewer decimals"
        )
    match = re.fullmatch(rf"({_NUMBER}(?:e[-+]?\d\d?)?) ?([a-z]*)", bare)
    if not match or match[2] not in _MULTIPLIERS:
        raise ValueError(f"{quoted(text)} is not {expected}")
    amount = _decimal(match[1]) * _MULTIPLIERS[match[2]]
    if amount > MAX_AMOUNT:
        raise ValueError(f"{quoted(text)} is too large")
    return amount
