"""Reading numbers as programs print them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopctl.errors import UsageError
from loopctl.spec.quantity import Quantity, Unreadable, parse_target, read_quantity
from loopctl.spec.reader import spec_from


@pytest.mark.parametrize(
    ("output", "value", "unit"),
    [
        ("1.2e-3", 0.0012, ""),
        ("rows: 1,234\n\n", 1234, ""),
        ("1,234,567.5 bytes", 1234567.5, "bytes"),
        ("coverage 93%", 93, "%"),
        ("3 cases\np95 of utf-8 on 1.2.3: 980ms.", 980, "ms"),
        ("10%\r\x1b[32mloss=-.5\x1b[0m\r\n", -0.5, ""),
        ("real\t1m2.5s", 62.5, "s"),
        ("elapsed 0:01.25", 1.25, "s"),
        ("12 errors", 12, ""),
        ("  4096 dist/app.js", 4096, ""),
        ("1.5k ops/s", 1.5, "k"),
        ("info: 7", 7, ""),
        ("ok  \texample/pkg\t1.021s", 1.021, "s"),
    ],
)
def test_the_last_line(output, value, unit):
    assert read_quantity(output) == (value, unit)


@pytest.mark.parametrize(
    "output", ["", "5\ndone", "1 2", "1,5", "3/4", "NaN", "-inf", "1e999", "0x1F", "1h30m"]
)
def test_no_single_finite_number(output):
    with pytest.raises(Unreadable):
        read_quantity(output)


@pytest.mark.parametrize("pattern", [r"took ([\d.]+)", r"took (.*) for", r"^took (\S+ \w+)"])
def test_a_pattern_takes_its_last_match_with_the_unit(pattern):
    output = "took 9 ms for 3 rows\ntook 1.02 s for 4 rows\nbye\n"
    assert read_quantity(output, pattern).in_unit("ms") == 1020


def test_the_time_that_go_spent_on_a_benchmark_is_not_its_result():
    output = "BenchmarkFtoa-2  \t 20000\t  95.5 ns/op\nPASS\nok  \texample/pkg\t1.021s\n"
    with pytest.raises(Unreadable, match="2 numbers in `BenchmarkFtoa"):
        read_quantity(output)
    assert read_quantity(output, r"([\d.]+) ns/op") == (95.5, "ns")


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ("900 Kb", "1.2 Mb"),
        ("900Ki", "1.1Mi"),
        ("900 Milliseconds", "2 Seconds"),
        ("900 ops/s", "1.2 kops/s"),
        ("900 Kelem/s", "1.2 Melem/s"),
    ],
)
def test_a_change_of_scale_is_no_gain(smaller, larger):
    first = read_quantity(smaller)
    assert read_quantity(larger).in_unit(first.unit) > first.value


def test_units_of_another_kind_do_not_compare():
    with pytest.raises(Unreadable, match="time"):
        Quantity(3, "MB").in_unit("ms")
    assert parse_target("2 KiB").in_unit("B") == 2048


@given(
    st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,}", "{:.17E}"])
)
def test_any_number_comes_back(number, form):
    assert read_quantity(f"result: {form.format(number)} ms").value == number


def test_a_number_comes_back_from_among_any_words():
    before = [
        "",
        "p95 ",
        "x86_64: ",
        "v1.2.3 took ",
        "a=",
        "(",
        '{"n": ',
        "\x1b[1m",
        "7 8\n",
        "9\r",
    ]
    after = ["", ".", ")", "}", " in utf-8", "\x1b[0m", "\n\n", "\r\n", " of build 3f2a9c1"]
    for seed in range(2000):
        chance = random.Random(seed)
        number = round(chance.uniform(-1, 1) * 10 ** chance.randrange(9), chance.randrange(4))
        unit = chance.choice(["", "ms", "s", "%", "KiB", "MB", "k"])
        digits = chance.choice(["{}", "{:,}", "{:_}", "{:+}", "{:.12e}"]).format(number)
        text = (
            chance.choice(before) + digits + chance.choice(["", " "]) + unit + chance.choice(after)
        )
        assert read_quantity(text) == (number, unit), text


@given(st.text("0123456789.,:eE+-_%ms hn\n", max_size=20))
def test_any_text_gives_a_number_or_a_reason(text):
    try:
        assert abs(read_quantity(text).value) < float("inf")
    except Unreadable as error:
        assert str(error).startswith("printed")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"minimize": "a", "maximize": "b"}, "one metric"),
        ({"minimize": {"run": "a", "pattern": "x"}}, "needs a group"),
        ({"minimize": {"run": "a", "pattern": "("}}, "not a regular expression"),
        ({"minimize": "a", "target": "soon"}, "not a number"),
        ({"target": "5"}, "needs --minimize"),
        ({"minimize": "a", "workspace": "none"}, "workspace is none"),
    ],
)
def test_a_bad_metric_is_refused(keys, cause):
    with pytest.raises(UsageError, match=cause):
        spec_from({"goal": "Faster.", "verify": "true", **keys})
