import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.spec.units import format_duration, parse_count, parse_duration, parse_usd

READINGS = {
    parse_duration: {
        "90 min": 5400, "1h30m": 5400, "1.5 Hours": 5400, "1 hour and 30 minutes": 5400,
        "2d": 172800, "45": 45, "010": 10, "0.5": 0.5, "250ms": 0.25, "1,800 s": 1800,
        "90\xa0min": 5400,
    },
    parse_count: {
        "200k": 200_000, "1.5M": 1_500_000, "200,000": 200_000, "200_000": 200_000,
        "200 000": 200_000, "010": 10, "4.0": 4, "1.234k": 1234, "2e6": 2_000_000, "４": 4,
    },
    parse_usd: {"$10": 10, "2.50": 2.5, "10 USD": 10, "$1,000": 1000, "0.005": 0.005, "$.5": 0.5},
}  # fmt: skip
REFUSALS = {
    parse_duration: {
        "1:30": "not a duration", "1h30": "not a duration", "1m30m": "not a duration",
        "1,5h": "not a duration", "3 months": "not a duration", "99999999d": "100 years",
    },
    parse_count: {"1.234": "ambiguous", "1.5": "whole", "1,5": "whole", "1e99": "too large"},
    parse_usd: {"1.000": "ambiguous", "2,50": "dollars", "0,500": "dollars", "€5": "dollars"},
}  # fmt: skip


@pytest.mark.parametrize("parse", READINGS)
def test_reads(parse):
    assert {text: parse(text) for text in READINGS[parse]} == READINGS[parse]


@pytest.mark.parametrize("parse", REFUSALS)
def test_refuses_with_the_cause(parse):
    common = {"-1": "negative", "nan": "is not", "inf": "is not", "": "is not", "9" * 5000: "long"}
    for text, cause in (REFUSALS[parse] | common).items():
        with pytest.raises(ValueError, match=cause):
            parse(text)


def test_formats_the_two_largest_units():
    shown = [format_duration(s) for s in (0, 0.26, 9.97, 59.6, 90, 5400, 3601, 90061)]
    assert shown == ["0s", "0.3s", "10s", "1m", "1m 30s", "1h 30m", "1h", "1d 1h"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10**8))
def test_what_is_shown_reads_back(number):
    assert parse_duration(format_duration(number)) == pytest.approx(number, rel=0.05)
    assert parse_count(f"{number:,}") == parse_count(f"{number:_}") == number


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(READINGS)), st.text("0123456789.,_ -+$ekmhsd²٣", max_size=12))
def test_any_text_is_a_sane_number_or_a_value_error(parse, text):
    try:
        number = parse(text)
    except ValueError as error:
        assert repr(text) in str(error)
    else:
        assert math.isfinite(number) and number >= 0
