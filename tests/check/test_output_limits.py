"""Large, cut and damaged logs."""

import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl.check.output import read_output
from loopctl.toolchains.readers.log import PIECE_BYTES

DATA = Path(__file__).parent.parent / "data" / "output"
CAPTURES = [path.read_bytes() for path in sorted(DATA.glob("*.log"))]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("output") / "log"


@pytest.mark.parametrize(
    "filler", [b"x", b"an error, again\n", b"\xff\x1b[0m padding\r"], ids=range(3)
)
def test_memory_does_not_grow_with_the_log(log, filler):
    noise = filler * (6_000_000 // len(filler)) + b"\n"
    log.write_bytes(noise + (DATA / "pytest-fail.log").read_bytes() + noise)
    tracemalloc.start()
    try:
        reading = read_output(log)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert reading.ran == 6 and "assert 3 == 4" in reading.digest
    assert peak < 8_000_000  # the log is 12 MB


@pytest.mark.parametrize("name", ["pytest-fail", "node-spec-load", "mocha-hook", "go-verbose"])
def test_it_does_not_matter_where_a_piece_ends(log, name):
    output = b"\n" * 5000 + (DATA / f"{name}.log").read_bytes()
    log.write_bytes(output)
    expected = read_output(log)
    for inside in range(5000, len(output), (len(output) - 5000) // 15):
        log.write_bytes(b" " * (PIECE_BYTES - inside) + output + b" " * PIECE_BYTES)
        reading = read_output(log)
        assert (reading.score, reading.ran) == (expected.score, expected.ran)
        assert reading.fingerprint == expected.fingerprint


@st.composite
def fragments(draw):
    capture = draw(st.sampled_from(CAPTURES))
    start = draw(st.integers(0, len(capture)))
    return capture[start : draw(st.integers(start, len(capture) + 500))] * draw(st.integers(1, 3))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(fragments() | st.binary(max_size=20) | st.just(b"9" * 5000), max_size=8))
def test_any_output_gives_a_sound_reading(log, parts):
    log.write_bytes(b"".join(parts))
    reading = read_output(log)
    assert len(reading.digest.encode()) <= 6000
    assert not set(reading.digest) & set("\x00\x07\x1b\r\x9b")
    if score := reading.score:
        assert min(score.passed, score.failed, score.skipped, reading.ran or 0) >= 0
        assert reading.failed_tests <= score.failed
    else:
        assert reading.ran is None
