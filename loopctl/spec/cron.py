"""When a schedule fires. croniter reads each field; the calendar follows Debian's cron(8)."""

import re
from bisect import bisect_right
from calendar import monthrange
from collections import deque
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from loopctl.errors import UsageError
from loopctl.spec.problems import did_you_mean
from loopctl.spec.units import parse_duration, quoted

MAX_LENGTH = 1000
_MINUTE = timedelta(minutes=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_DAY = date(9999, 12, 29)  # leaves room for any offset
_FIELDS = (
    ("minute", 0, 59), ("hour", 0, 23), ("day of the month", 1, 31), ("month", 1, 12),
    ("day of the week", 0, 7),
)  # fmt: skip
_MACROS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_DAYS = {"daily": "*", "day": "*", "weekday": "1-5", "weekend": "0,6"} | {
    name + "day": str(number)
    for number, name in enumerate(("sun", "mon", "tues", "wednes", "thurs", "fri", "satur"))
}
_FORMS = "write five cron fields, or a preset like every 30 min, hourly or weekdays 09:00"


class CronError(UsageError, ValueError):
    """A bad expression or zone. It is a ValueError too, so that a spec's field can raise it."""


class _Field(NamedTuple):
    values: tuple[int, ...]
    starred: bool  # it starts with `*`; cron(8) treats even `*/2` as unrestricted
    last_day: bool  # L
    weeks: dict[int, set[int | str]]  # `1#2` and `L5`: which of the month's Mondays or Fridays


class _Calendar(NamedTuple):
    minute: _Field
    hour: _Field
    day: _Field
    month: _Field
    weekday: _Field

    def fires_on(self, day: date) -> bool:
        if day.month not in self.month.values:
            return False
        left = monthrange(day.year, day.month)[1] - day.day
        by_date = day.day in self.day.values or (self.day.last_day and left == 0)
        weekday = day.isoweekday() % 7
        by_weekday = weekday in self.weekday.values
        if weeks := self.weekday.weeks.get(weekday):
            by_weekday = (day.day + 6) // 7 in weeks or ("l" in weeks and left < 7)
        if self.day.starred or self.weekday.starred:
            return by_date and by_weekday
        return by_date or by_weekday

    def days(self, first: date, last: date) -> Iterator[date]:
        days = map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1))
        return filter(self.fires_on, days)

    def clock_times(self, start: datetime) -> Iterator[datetime]:
        """The local times that match, from `start` on, including any that a clock change skips."""
        for day in self.days(start.date(), _LAST_DAY):
            earliest = (start.hour, start.minute) if day == start.date() else (0, 0)
            for hour in self.hour.values:
                for minute in self.minute.values if hour >= earliest[0] else ():
                    if (hour, minute) >= earliest:
                        yield datetime.combine(day, time(hour, minute))


@lru_cache(maxsize=4096)
def to_cron(text: str) -> str:
    """The checked, normal form of an expression or preset: five fields, or `every N min`."""
    if len(text) > MAX_LENGTH:
        raise CronError(f"{quoted(text)} is longer than {MAX_LENGTH} characters")
    words = " ".join(text.lower().split())
    try:
        if preset := _preset(words):
            return preset
        _calendar(words)
    except ValueError as error:
        raise CronError(f"{quoted(text)} is not a schedule: {error}") from None
    return " ".join(text.split())


def zone(name: str | None = None) -> ZoneInfo:
    """The IANA time zone of that name, or the machine's."""
    try:
        if name is None:
            from tzlocal import get_localzone

            return get_localzone()
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        if name is None:
            raise CronError(f"cannot tell this machine's time zone, so name one: {error}") from None
    # Etc/GMT+2 is two hours behind UTC, so it would be a bad guess at `GMT+2`.
    known = {key.lower(): key for key in sorted(available_timezones()) if "Etc/" not in key}
    spelling = name.strip().lower().replace(" ", "_")
    if spelling in known:
        return ZoneInfo(known[spelling])
    in_city = [key for lower, key in known.items() if lower.endswith("/" + spelling)]
    if in_city:
        hint = f"; did you mean {in_city[0]}?"
    else:
        places = (key for key in known.values() if "/" in key)
        hint = did_you_mean(name, places) or ": use an IANA name such as Europe/Berlin or UTC"
    raise CronError(f"{quoted(name)} is not a time zone{hint}")


def fire_times(cron: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """Every fire time later than `after`, in order. An `after` without an offset is in `zone`.

    Each carries the zone's offset at that moment instead of the zone itself, because Python
    compares and subtracts times of one zone by their wall clocks, which repeat in autumn.
    """
    cron = to_cron(cron)
    latest = _instant(after, zone)
    for instant in _instants(cron, zone, latest):
        if instant > latest:
            latest = instant
            local = instant.astimezone(zone)
            yield instant.astimezone(timezone(local.utcoffset() or timedelta(), f"{local:%Z}"))


def last_fire(cron: str, zone: ZoneInfo, at: datetime) -> datetime | None:
    """The latest fire time that is not later than `at`, if there is one since 1970."""
    at = _instant(at, zone)

    def first_within(minutes: int) -> datetime | None:
        fire = next(fire_times(cron, zone, at - minutes * _MINUTE), None)
        return fire if fire and fire <= at else None

    # Search for the shortest look back that finds a fire time. That one is the latest.
    longest = (at - _EPOCH) // _MINUTE + 1
    reach = 1
    while reach < longest and not first_within(reach):
        reach *= 16
    spans = range(min(reach, longest) + 1)
    shortest = bisect_right(spans, False, key=lambda span: bool(first_within(span)))
    return first_within(shortest) if shortest in spans else None


def _instant(moment: datetime, zone: ZoneInfo) -> datetime:
    """A time in UTC. One without an offset is taken to be in `zone`."""
    if not 1 < moment.year < _LAST_DAY.year:
        raise CronError(f"the year {moment.year} is out of range")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def _instants(cron: str, zone: ZoneInfo, start: datetime) -> Iterator[datetime]:
    """Fire times in UTC and in order, from `start` or a little earlier, perhaps with repeats."""
    if cron.startswith("every"):
        step = int(cron.split()[1]) * _MINUTE
        last = (datetime.combine(_LAST_DAY, time(), UTC) - _EPOCH) // step
        yield from (_EPOCH + n * step for n in range((start - _EPOCH) // step, last))
        return
    calendar = _calendar(cron.lower())
    # Through a clock change, a job with `*` for its minute or hour follows the clock as it reads.
    # One at a fixed time runs once: at the first of two readings, or as soon as a gap ends.
    follows_clock = calendar.minute.starred or calendar.hour.starred
    clock = start.astimezone(zone).replace(tzinfo=None)
    first, second = _instants_showing(clock, zone)
    repeats: deque[datetime] = deque()
    for reading in calendar.clock_times(clock - (second - first)):
        first, second = _instants_showing(reading, zone)
        if first > second:
            if follows_clock:
                continue
            later = (_instants_showing(reading + n * _MINUTE, zone) for n in count(1))
            first = next(one for one, other in later if one <= other)
        elif first < second and follows_clock:
            repeats.append(second)
        while repeats and repeats[0] < first:
            yield repeats.popleft()
        yield first


def _instants_showing(clock: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """The first and last instant at which a zone's clock shows this time.

    They differ if a clock change repeats the time, and are in reverse order if it skips the time.
    """
    first, second = (clock.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return first, second


def _preset(words: str) -> str | None:
    """The normal form of words such as `weekdays 09:00`. None if they are no preset."""
    if macro := _MACROS.get(words.removeprefix("@")):
        return macro
    daily = re.fullmatch(r"(?:every |on )?([a-z]+?)s?(?: at)? (.+)", words)
    if daily and daily[1] in _DAYS:
        hour, minute = _time_of_day(daily[2])
        return f"{minute} {hour} * * {_DAYS[daily[1]]}"
    if interval := re.fullmatch(r"@?every (.+)", words):
        return _interval(interval[1])
    return None


def _time_of_day(text: str) -> tuple[int, int]:
    text = {"noon": "12:00", "midnight": "0:00"}.get(text, text)
    match = re.fullmatch(r"(\d\d?)(?::([0-5]\d))? ?(am|pm)?", text)
    if match and match[3] and 1 <= int(match[1]) <= 12:
        return int(match[1]) % 12 + (12 if match[3] == "pm" else 0), int(match[2] or 0)
    if match and match[2] and not match[3] and int(match[1]) < 24:
        return int(match[1]), int(match[2])
    raise ValueError("write the time like 09:00, 17:30 or 5:30pm")


def _interval(text: str) -> str:
    if text.removesuffix("s") in _DAYS and text != "day":
        raise ValueError(f"add a time, like {text} 09:00")
    if not re.search("[a-z]", text):
        raise ValueError(f"add a unit, like every {text} min")
    try:
        minutes, seconds = divmod(parse_duration("1" + text if text.isalpha() else text), 60)
    except ValueError:
        raise ValueError(_FORMS) from None
    if seconds or not minutes:
        raise ValueError("an interval is a whole number of minutes, at least one")
    minutes = int(minutes)
    if even := {1: "* * * * *", 60: _MACROS["hourly"], 1440: _MACROS["daily"]}.get(minutes):
        return even
    if 60 % minutes == 0:
        return f"*/{minutes} * * * *"
    if minutes % 60 == 0 and 1440 % minutes == 0:
        return f"0 */{minutes // 60} * * *"
    # Cron's steps start again every hour or day: */45 fires at :00 and :45.
    return f"every {minutes} min"


@lru_cache(maxsize=4096)
def _calendar(cron: str) -> _Calendar:
    fields = cron.split()
    if not re.match(r"[\d*?]", cron):
        raise ValueError(_FORMS)
    if len(fields) != len(_FIELDS):
        raise ValueError(f"cron has 5 fields (minute hour day month weekday), not {len(fields)}")
    calendar = _Calendar(*(_field(index, text) for index, text in enumerate(fields)))
    # Dates fall on the same weekdays again after 28 years.
    if not any(calendar.days(date(2000, 1, 1), date(2027, 12, 31))):
        raise ValueError("it never fires, as none of its months has such a day")
    return calendar


@lru_cache(maxsize=1024)
def _field(index: int, text: str) -> _Field:
    name, low, high = _FIELDS[index]
    text = "*" if text == "?" else text
    value = r"(?:[0-9]{1,2}|[a-z]{3})"
    # croniter also has a random R and a hashed H, which would not fire the same way twice.
    extension = {2: "|l", 4: rf"|{value}#[1-5]|l[0-7]"}.get(index, "")
    item = rf"(?:\*|(?P<first>{value})(?:-(?P<last>{value}))?)(?:/(?P<step>[0-9]+))?{extension}"
    items = []
    try:
        for part in text.split(","):
            if not (match := re.fullmatch(item, part)):
                raise ValueError(part)
            if int(match["step"] or 1) > high - low + 1:
                raise CronError(
                    f"{part} steps past the last {name}: use a preset like every 90 min"
                )
            first, last = match["first"], match["last"]
            # croniter reads 9-9 as every hour. Only Sunday to Sunday as 0-7 is the whole week.
            whole_week = index == 4 and last in ("7", "07") and first not in ("7", "07")
            single = last and not whole_week and _expand(index, first) == _expand(index, last)
            items.append(first if single else part)
        values, weeks = _expand(index, ",".join(items))
    except CronError:
        raise
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a {name} ({low}-{high})") from None
    numbers = range(low, high + 1) if "*" in values else (v for v in values if isinstance(v, int))
    return _Field(tuple(sorted(numbers)), text.startswith("*"), "l" in values, weeks)


def _expand(index: int, text: str) -> tuple[list[int | str], dict[int, set[int | str]]]:
    from croniter import croniter

    fields, weeks = croniter.expand(" ".join(text if n == index else "*" for n in range(5)))
    return list(fields[index]), {int(day): set(which) for day, which in weeks.items()}
