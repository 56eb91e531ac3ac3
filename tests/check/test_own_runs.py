"""A summary that a test prints is no run of the check's."""

from pathlib import Path

import pytest

from loopctl.check.output import read_output
from loopctl.check.records import RecordFolder
from loopctl.check.run import CheckOutcome
from loopctl.loop.expected import compare
from tests.support.recording import Folder

DATA = Path(__file__).parent.parent / "data" / "output"
UNITTEST = "python -m unittest"
PRINTS = """\
import unittest
class Calc(unittest.TestCase):
    def test_prints(self): print("\\n" + open("printed").read())
    def test_{}(self): pass
"""
# For each runner that announces its runs: a capture, and the line after which its tests print.
FRAMED = {
    "pytest-coverage.log": "collect",
    "cargo-pass.log": "running ",
    "tape-pass.log": "TAP version",
    "vitest-pass.log": " RUN ",
    "minitest/pass.log": "# Running:",
    "testunit/pass.log": "Started",
    "phpunit/pass.log": "PHPUnit ",
    "bun/pass.log": "bun test v",
    "nextest/pass.log": "    Starting ",
}


def captured(name):
    return (DATA / name).read_text()


@pytest.fixture
def read(tmp_path):
    def read(output, command="./anything", exited_0=True):
        (tmp_path / "log").write_text(output)
        with RecordFolder(tmp_path / "scratch", tmp_path, command) as records:
            trace = records.trace
        return read_output(tmp_path / "log", command=command, trace=trace, exited_0=exited_0)

    return read


def result(reading):
    return reading.ran, reading.skipped, reading.failed_tests, reading.names_all, reading.tests


def with_printed(outer, text):
    output = captured(outer)
    at = output.index("\n", output.index(FRAMED[outer]))
    return f"{output[:at]}\n{text}\n{output[at:]}"


@pytest.mark.parametrize("outer", FRAMED)
def test_nothing_inside_an_announced_run_is_another_run(read, outer):
    alone = result(read(captured(outer)))
    for inner in (
        outer.replace("pass", "fail").replace("coverage", "load"),
        outer,
        "unittest-fail.log",
        "go-fail.log",
    ):
        assert result(read(with_printed(outer, captured(inner)))) == alone, inner


@pytest.mark.parametrize(
    ("outer", "summary"),
    [
        ("pytest-coverage.log", "3 failed, 40 passed in 0.12s"),
        ("pytest-coverage.log", "web | 3 failed, 40 passed in 0.12s"),
        ("minitest/pass.log", "9 runs, 9 assertions, 2 failures, 0 errors, 0 skips"),
        ("phpunit/pass.log", "OK (40 tests, 40 assertions)"),
        ("tape-pass.log", "1..9\n# tests 9\n# pass  7\n# fail  2"),
    ],
)
def test_an_announced_run_has_one_summary(read, outer, summary):
    assert result(read(with_printed(outer, summary))) == result(read(captured(outer)))


def test_a_summary_in_pytest_s_own_form_gives_way_to_the_last(read):
    output = with_printed("pytest-coverage.log", "===== 3 failed, 40 passed in 0.12s =====")
    assert result(read(output, "env -i pytest -s")) == result(read(captured("pytest-coverage.log")))


def test_a_run_that_was_cut_to_its_summary_replaces_no_other(read):
    summary = "\n3 runs, 3 assertions, 0 failures, 0 errors, 0 skips\n"
    reading = read(captured("minitest/fail.log") + summary, "ruby a.rb; ruby b.rb | tail -1")
    assert (reading.ran, reading.failed_tests) == (6, 2)


def test_runs_at_the_same_time_may_lie_inside_one_another(read):
    output = with_printed("minitest/pass.log", captured("testunit/fail.log"))
    assert read(output, "ruby a.rb & ruby b.rb; wait").failed_tests == 2


@pytest.mark.parametrize("command", ["env -i jest", "docker run --rm image npx jest"])
@pytest.mark.parametrize("inner", ["jest-fail.log", "pytest-quiet.log", "cargo-fail.log"])
def test_one_start_of_a_runner_is_one_run(read, command, inner):
    own = captured("jest-pass.log")
    assert result(read(captured(inner) + own, command)) == result(read(own))


@pytest.mark.parametrize(
    "command",
    [
        "jest a; jest b",
        "for p in a b; do jest $p; done",
        "ls | xargs -n1 jest",
        "t() { jest $1; }; t a; t b",
        "sh one.sh a; sh one.sh b",
        "./anything; jest",
        "nox -- jest",
    ],
)
def test_every_run_counts_if_the_check_may_start_several(read, tmp_path, command):
    (tmp_path / "one.sh").write_text('jest "$1"')
    assert read(captured("jest-fail.log") + captured("jest-pass.log"), command).failed_tests == 2


@pytest.mark.parametrize(
    ("command", "exited_0", "failed"),
    [(UNITTEST, True, 0), (UNITTEST, False, 1), (f"{UNITTEST} || true", True, 1)],
)
def test_which_of_two_unittest_summaries_is_real_takes_the_exit_code(
    read, command, exited_0, failed
):
    output = captured("unittest-pass.log") + captured("unittest-first.log")
    reading = read(output, f"env -i {command}", exited_0)
    assert (reading.ran, reading.skipped, reading.failed_tests) == (2, 1, failed)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        (UNITTEST, "cargo-fail.log"),
        (f"{UNITTEST} && false && {UNITTEST}", "unittest-fail.log"),
        ("python run_tests.py", "unittest-fail.log"),
        ("python run_tests.py", "pytest-quiet.log"),
    ],
)
def test_beside_a_record_a_summary_needs_a_start_of_its_own(tmp_path, command, printed):
    folder = Folder(tmp_path)
    folder.write("test_calc.py", PRINTS.format("add"))
    folder.write("run_tests.py", "import unittest\nunittest.main('test_calc')")
    folder.write("printed", captured(printed))
    reading = folder.read(command)
    assert (reading.ran, reading.failed_tests, reading.names_all) == (2, 0, True)


def test_a_run_without_names_does_not_hide_that_a_recorded_test_is_gone(tmp_path):
    folder, command = Folder(tmp_path), f"python -c pass; {UNITTEST}"
    folder.write("printed", "40 passed in 0.12s")
    folder.write("test_calc.py", PRINTS.format("add"))
    before = CheckOutcome(True, 0, folder.read(command), "")
    folder.write("test_calc.py", PRINTS.format("nothing"))
    assert compare(before, folder.read(command)).gone == ["test_calc.Calc.test_add"]


@pytest.mark.parametrize(
    ("later", "has_list"),
    [
        ("pytest-nested-quiet.log", True),
        ("jest-fail.log", True),
        ("jest-fail.log", False),
        ("mypy-fail.log", False),
    ],
)
def test_output_after_a_pytest_with_no_summary_is_read(read, later, has_list):
    first = captured("pytest-qq.log")
    assert "- Captured stdout" in first
    if not has_list:  # as with -rN
        first = first[: first.rindex("\n", 0, first.index("short test summary"))] + "\n"
    failed = [read(text).score.failed for text in (first, captured(later), first + captured(later))]
    assert failed[2] == failed[0] + failed[1]
