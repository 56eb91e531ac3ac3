import json
import random
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from loopctl.errors import UsageError
from loopctl.spec.cron import fire_times, last_fire, to_cron, zone

CASES = json.loads((Path(__file__).parent.parent / "data" / "cron-cases.json").read_text())
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
RANGES = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 7)]
# Changes of half an hour and of two hours, at midnight, and backwards for a month.
ZONES = [
    "America/New_York", "Europe/Berlin", "Europe/Dublin", "Australia/Lord_Howe", "America/Havana",
    "America/Santiago", "America/Nuuk", "Antarctica/Troll", "Pacific/Chatham", "Africa/Cairo",
]  # fmt: skip


def upcoming(cron, after="2027-01-06T12:00+00:00", name="UTC", count=3):
    return list(islice(fire_times(cron, zone(name), datetime.fromisoformat(after)), count))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_cases(case):
    if case.get("error"):
        with pytest.raises(UsageError):
            to_cron(case["cron"])
        return
    fires = upcoming(case["cron"], case["after"], case["timezone"])
    assert [fire.isoformat() for fire in fires] == case["next"]
    for earlier, fire in pairwise(fires):
        tz = zone(case["timezone"])
        assert last_fire(case["cron"], tz, fire) == fire
        assert last_fire(case["cron"], tz, fire - timedelta(microseconds=1)) == earlier


def random_field(rng, low, high, near):
    """A field's text and the values that it stands for, often close to `near`."""
    kind = rng.random()
    if kind < 0.4:
        step = 1 if kind < 0.25 else rng.randint(2, high // 2)
        return "*" if step == 1 else f"*/{step}", set(range(low, high + 1, step))
    texts, values = [], set()
    for _ in range(rng.randint(1, 3)):
        first = min(max(near + rng.randint(-2, 2), low), high)
        last, step = min(first + rng.choice([0, 0, 1, 3, high]), high), rng.choice([1, 1, 2, 5])
        texts.append(rng.choice([f"{first}-{last}/{step}", f"{first}-{last}", f"{first}"]))
        stop = last if "-" in texts[-1] else first
        values |= set(range(first, stop + 1, step if "/" in texts[-1] else 1))
    return ",".join(texts), values


def debian_cron(texts, values, clocks):
    """Wake each minute as the daemon does, remembering the latest clock time already served."""
    minutes, hours, days, months, weekdays = values
    weekdays = {day % 7 for day in weekdays}
    both_days = all if texts[2][0] == "*" or texts[4][0] == "*" else any

    def matches(clock):
        on_time = clock.minute in minutes and clock.hour in hours and clock.month in months
        return on_time and both_days([clock.day in days, clock.isoweekday() % 7 in weekdays])

    served = clocks[0][1]
    for instant, clock in clocks[1:]:
        due = False
        while served < clock:
            served += MINUTE
            due |= matches(served)
        if matches(clock) if "*" in (texts[0][0], texts[1][0]) else due:
            yield instant


def clock_changes(tz, year):
    days = [datetime(year, 1, 1, tzinfo=UTC) + n * DAY for n in range(366)]
    return [
        a for a, b in pairwise(days) if a.astimezone(tz).utcoffset() != b.astimezone(tz).utcoffset()
    ]


def compare_with_debian(tz, day, rng, expressions):
    instants = [day + n * MINUTE for n in range(-240, 1700)]
    clocks = [(instant, instant.astimezone(tz).replace(tzinfo=None)) for instant in instants]
    jumps = [n for n in range(1, len(clocks)) if clocks[n][1] - clocks[n - 1][1] != MINUTE]
    jump = jumps[0] if jumps else 900
    at = clocks[jump][1]
    for _ in range(expressions):
        near = [rng.randint(0, 59), at.hour, at.day, at.month, at.isoweekday()]
        fields = [random_field(rng, *span, n) for span, n in zip(RANGES, near, strict=True)]
        texts, values = zip(*fields, strict=True)
        cron = " ".join(texts)
        try:
            to_cron(cron)
        except UsageError as error:
            assert "never fires" in str(error)
            continue
        expected = list(debian_cron(texts, values, clocks))
        for after in (instants[0], instants[jump] + timedelta(seconds=rng.randint(-7200, 7200))):
            fires = takewhile(lambda fire: fire <= instants[-1], fire_times(cron, tz, after))
            assert list(fires) == [fire for fire in expected if fire > after], (cron, tz, after)
            if past := [fire for fire in expected if fire <= after]:
                assert last_fire(cron, tz, after) == past[-1], (cron, tz, after)


@pytest.mark.parametrize("name", ZONES)
def test_agrees_with_a_model_of_debian_cron_through_clock_changes(name):
    tz, rng = ZoneInfo(name), random.Random(name)
    for day in clock_changes(tz, 2024):
        compare_with_debian(tz, day, rng, expressions=25)
    assert clock_changes(tz, 2024)


def test_presets():
    presets = {
        "every 30 min": "*/30 * * * *", "Every 2 Hours": "0 */2 * * *", "hourly": "0 * * * *",
        "every minute": "* * * * *", "every 60m": "0 * * * *", "every day": "0 0 * * *",
        "daily 09:00": "0 9 * * *", "daily at 9:30": "30 9 * * *", "daily 12am": "0 0 * * *",
        "daily 12 PM": "0 12 * * *", "weekdays 5:30pm": "30 17 * * 1-5", "@weekly": "0 0 * * 0",
        "every weekday at 9am": "0 9 * * 1-5", "sundays 23:59": "59 23 * * 0",
        "every 45 min": "every 45 min", "every 1h30m": "every 90 min", "every 5h": "every 300 min",
        " 0  9 * * MON ": "0 9 * * MON",
    }  # fmt: skip
    assert {text: to_cron(text) for text in presets} == presets
    assert all(to_cron(cron) == cron for cron in presets.values())


@pytest.mark.parametrize("minutes", [7, 45, 90, 300, 2880])
def test_an_uneven_interval_is_exact_through_a_clock_change(minutes):
    fires = upcoming(f"every {minutes} min", "2027-10-30T23:00+02:00", "Europe/Berlin", 60)
    assert {b - a for a, b in pairwise(fires)} == {minutes * MINUTE}
    assert fires[0].timestamp() % (minutes * 60) == 0
    assert last_fire(f"every {minutes} min", zone("UTC"), fires[1] - MINUTE) == fires[0]


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * L5", ["2027-01-29", "2027-02-26", "2027-03-26"]),
        ("0 0 * * 7#1", ["2027-02-07", "2027-03-07", "2027-04-04"]),
        ("0 0 * * mon-1", ["2027-01-11", "2027-01-18", "2027-01-25"]),
        ("0 0 * * 7-7", ["2027-01-10", "2027-01-17", "2027-01-24"]),
        ("0 0 * * sat-sun", ["2027-01-09", "2027-01-10", "2027-01-16"]),
        ("0 0 15,L * ?", ["2027-01-15", "2027-01-31", "2027-02-15"]),
        ("0 0 29 feb *", ["2028-02-29", "2032-02-29", "2036-02-29"]),
    ],
)
def test_days(cron, days):
    assert [str(fire.date()) for fire in upcoming(cron)] == days


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0 31 2,4 *", "never fires"), ("0 0 9 * * *", "5 fields"), ("0 24 * * *", "0-23"),
        ("*/90 * * * *", "every 90 min"), ("*/0 * * * *", "0-59"), ("0 R * * *", "0-23"),
        ("@reboot", "preset"), ("", "preset"), ("every 30 s", "whole number of minutes"),
        ("every 30", "add a unit"), ("daily 5", "5:30pm"), ("daily 25:00", "17:30"),
        ("daily 13pm", "17:30"), ("every monday", "add a time"), ("1," * 999, "longer"),
    ],
)  # fmt: skip
def test_refuses_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        to_cron(text)


def test_last_fire_looks_back_years_but_not_before_1970():
    assert last_fire("* * 29 2 *", zone("UTC"), datetime(2027, 1, 1, tzinfo=UTC)) == datetime(
        2024, 2, 29, 23, 59, tzinfo=UTC
    )
    assert last_fire("0 0 29 2 *", zone("UTC"), datetime(1971, 1, 1, tzinfo=UTC)) is None


def test_a_time_without_an_offset_is_in_the_zone():
    first = upcoming("0 9 * * *", "2027-01-06T08:30", "Asia/Tokyo")[0]
    assert first.isoformat() == "2027-01-06T09:00:00+09:00"


def test_zones():
    assert zone("america/new york").key == "America/New_York"
    assert isinstance(zone(None), ZoneInfo)
    hints = {"Berlin": "Europe/Berlin", "Europe/Berln": "Europe/Berlin", "GMT+2": "IANA"}
    for name, hint in (hints | dict.fromkeys(["", "Europe", "../x", "a\0"], "not a time")).items():
        with pytest.raises(UsageError, match=hint):
            zone(name)
