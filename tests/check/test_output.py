"""Scores and digests, on what the real programs printed (see tests/data/output/capture.sh)."""

import re
from pathlib import Path

import pytest

from loopctl.check.output import read_output

DATA = Path(__file__).parent.parent / "data" / "output"
NOISE = b"preparing the next step of the build\n" * 60  # too long to be its own digest

# Captures, then: passed, failed, skipped, ran, complete.
RUNNERS = {
    "pytest-fail pytest-quiet pytest-qq pytest-verbose pytest-xdist pytest-colour pytest-native"
    " pytest-no-traceback pytest-all pytest-unlisted": (3, 4, 2, 6, True),
    "pytest-first pytest-xdist-first": (1, 1, 0, 2, False),
    "pytest-load jest-only-load vitest-only-load": (0, 1, 0, 0, False),
    "pytest-load-continue pytest-load-xdist go-build": (1, 1, 0, 1, False),
    "pytest-conftest mocha-load mocha-only-load": (0, 1, 0, None, False),
    "pytest-empty pytest-none unittest-empty": (0, 0, 0, 0, True),
    "pytest-nested pytest-nested-quiet unittest-first": (0, 1, 0, 1, True),
    "pytest-subtests pytest-subtests-quiet": (2, 7, 2, 4, True),
    "pytest-pass unittest-pass node-tap-pass node-spec-pass jest-pass vitest-pass mocha-pass"
    " go-verbose-pass": (1, 0, 1, 1, True),
    "tape-pass": (1, 0, 1, 2, True),
    "unittest-fail unittest-verbose": (1, 7, 2, 4, True),
    "unittest-load": (1, 2, 0, 1, False),
    "node-tap-fail node-spec-fail node26-tap-fail node26-spec-fail": (2, 2, 2, 4, True),
    "node-tap-load node-spec-load node26-tap-load node26-spec-load node-tap-suite node-spec-suite"
    " jest-load vitest-load mocha-hook go-verbose-build": (1, 1, 1, 1, False),
    "node-tap-exit node-spec-exit": (1, 0, 0, 0, True),
    "jest-fail jest-colour vitest-fail vitest-colour mocha-fail mocha-colour": (2, 2, 1, 4, True),
    "jest-bail": (2, 2, 1, 4, False),
    "jest-hook": (1, 2, 1, 3, True),
    "vitest-hook": (1, 1, 3, 1, False),
    "vitest-unhandled": (1, 1, 0, 1, True),
    "tape-fail": (1, 2, 2, 2, True),
    "mocha-bail": (1, 1, 0, 2, True),
    "go-fail": (1, 3, 0, 2, True),
    "go-verbose": (2, 3, 2, 4, True),
    "go-pass": (1, 0, 0, 1, True),
    "go-panic": (0, 1, 0, 1, False),
    "cargo-fail cargo-quiet cargo-backtrace vitest-bail": (1, 1, 1, 2, False),
    "cargo-all": (3, 1, 1, 4, True),
    "cargo-pass": (4, 0, 1, 4, True),
    "cargo-abort": (2, 1, 1, 2, False),
}
# Captures, then: errors, complete.
LINTERS = {
    "tsc-fail tsc-pretty mypy-fail mypy-pretty": (3, True),
    "ruff-fail ruff-concise eslint-fail": (2, True),
    "ruff-fix eslint-max-warnings": (1, True),
    "ruff-pass mypy-pass eslint-warn": (0, True),
    "mypy-syntax cargo-build": (2, False),
    "tsc-syntax": (1, False),
}


def each(table):
    return [(name, row) for names, row in table.items() for name in names.split()]


def captured(*names):
    return b"".join((DATA / f"{name}.log").read_bytes() for name in names)


def in_package(package, name):
    """As npm shows it. Without this, a run that fails in the same tests is taken for a retry."""
    output = captured(name).replace(b"/project/", f"/{package}/".encode())
    output = output.replace(b"shop", f"shop{package}".encode())
    return f"\n> {package}@1.0.0 test\n> ./test.sh\n\n".encode() + output


def numbers(reading):
    score = reading.score
    assert score.total == score.passed + score.failed + score.skipped
    assert reading.skipped == score.skipped
    return score.passed, score.failed, score.skipped, reading.ran, reading.complete


@pytest.fixture
def read(tmp_path):
    def read(output, junit=None):
        (tmp_path / "log").write_bytes(output)
        if junit is not None:
            (tmp_path / "report.xml").write_bytes(junit)
        return read_output(tmp_path / "log", None if junit is None else tmp_path / "report.xml")

    return read


@pytest.mark.parametrize(("name", "expected"), each(RUNNERS))
def test_a_test_runner_gives_its_counts(read, name, expected):
    reading = read(captured(name))
    assert numbers(reading) == expected
    assert reading.score.tests and reading.failed_tests == expected[1]
    assert numbers(read(captured(name).replace(b"\n", b"\r\n"))) == expected


@pytest.mark.parametrize(("name", "expected"), each(LINTERS))
def test_a_linter_gives_its_errors(read, name, expected):
    reading = read(captured(name))
    assert numbers(reading) == (0, expected[0], 0, None, expected[1])
    assert not reading.score.tests and reading.failed_tests == 0


def test_any_two_runs_add_up(read):
    names = [name for name, _ in each(RUNNERS) if name.endswith(("-fail", "-pass", "-load"))]
    names += ["go-verbose", "pytest-quiet", "pytest-nested-quiet", "tsc-fail", "eslint-fail"]
    names += ["mypy-fail", "ruff-fail", "ruff-concise"]
    alone = {name: numbers(read(captured(name))) for name in names}
    for first in names:
        for second in names:
            both = numbers(read(in_package("a", first) + in_package("b", second)))
            pairs = list(zip(alone[first], alone[second], strict=True))[:4]
            assert [n or 0 for n in both[:4]] == [(a or 0) + (b or 0) for a, b in pairs], (
                first,
                second,
            )


def test_lint_errors_are_not_failed_tests(read):
    reading = read(captured("ruff-fail", "pytest-fail"))
    assert (reading.score.failed, reading.failed_tests, reading.score.tests) == (6, 4, True)


def test_a_run_without_a_summary_still_counts_before_another(read):
    silent = b"...s                                  [100%]\n"
    assert read(silent + captured("pytest-pass")).ran == 4
    assert read(silent + captured("pytest-fail")).ran == 9


def test_a_pytest_that_was_killed_is_incomplete(read):
    assert numbers(read(b"..F.      [ 40%]\n..")) == (3, 1, 0, 4, False)


@pytest.mark.parametrize("name", ["unittest-first", "mocha-bail", "pytest-first", "cargo-fail"])
def test_skips_after_a_first_failure_may_be_unseen(read, name):
    assert not read(captured(name)).all_skips_seen


def test_summaries_show_that_a_later_command_never_ran(read):
    first, both = read(captured("pytest-fail")), read(captured("pytest-pass", "jest-pass"))
    assert (first.all_skips_seen, first.summaries, both.summaries) == (True, 1, 2)


@pytest.mark.parametrize("inner", ["unittest-fail", "unittest-pass", "jest-fail", "go-verbose"])
def test_a_run_quoted_in_a_unittest_failure_does_not_count(read, inner):
    message = b"AssertionError: 3 != 4\n"
    output = captured("unittest-first").replace(message, message + captured(inner))
    assert numbers(read(output)) == (0, 1, 0, 1, True)


@pytest.mark.parametrize(
    "inner", ["pytest-subtests-quiet", "pytest-pass", "pytest-load", "go-fail"]
)
def test_a_run_quoted_in_a_pytest_failure_does_not_count(read, inner):
    line = b"\nFound 7 errors.\n"
    output = captured("pytest-fail").replace(line, line + captured(inner))
    assert numbers(read(output)) == (3, 4, 2, 6, True)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("pytest-fail", ["test_calc.py::test_text[a - b]", "assert 3 == 4", "test_calc.py:8"]),
        ("pytest-native", ["test_calc.py::test_total", "assert 3 == 4", "line 8"]),
        ("pytest-no-traceback", ["test_calc.py::test_total\n    assert 3 == 4"]),
        ("pytest-load", ["test_a.py:1", "No module named 'missing_module'"]),
        ("pytest-conftest", ["conftest.py:1", "No module named 'missing_module'"]),
        ("unittest-fail", ["test_equal", "3 != 4", "line 5", "JSONDecodeError"]),
        ("node-tap-fail", ["- totals", "3 !== 4", "a.test.js:3:111"]),
        ("node-spec-fail", ["- totals", "3 !== 4", "a.test.js:3:111"]),
        ("node-tap-load", ["Cannot find module './missing'", "load.js:1:1"]),
        ("node26-spec-load", ["Cannot find module './missing'", "load.js:1:1"]),
        ("jest-colour", ["cart › has items", "TypeError", "a.test.js:3:81"]),
        ("vitest-fail", ["cart > has items", "TypeError", "a.test.js:3:81"]),
        ("mocha-fail", ["cart has items", "TypeError", "a.test.js:3:81"]),
        ("go-fail", ["- TestTable/two\n    cart_test.go:7: two is wrong"]),
        ("go-verbose", ["- TestTable/two\n    cart_test.go:7: two is wrong"]),
        ("go-panic", ["nil map", "a_test.go:3"]),
        ("go-build", ["- bad/a_test.go:3:28: undefined: missing"]),
        ("cargo-backtrace", ["- totals", "src/lib.rs:8:5", "left: 3"]),
        ("cargo-build", ["- error[E0308]: mismatched types", "src/lib.rs:11:57"]),
        ("tsc-pretty", ["- app.ts:1:7 - error TS2322", "are incompatible"]),
        ("mypy-fail", ["- app.py:5: error: Incompatible types"]),
        ("ruff-fail", ["- app.py:1:8: F401"]),
        ("eslint-fail", ["app.js:2:1: 'c' is not defined"]),
    ],
)
def test_the_digest_has_names_errors_and_places(read, name, wanted):
    digest = read(NOISE + captured(name)).digest
    assert [text for text in wanted if text not in digest] == []
    assert not re.search(
        r"\x1b|preparing|node_modules|at .*node:internal|/env/|some day.*\n ", digest
    )


@pytest.mark.parametrize("count", [80, 3000])
def test_many_failures_are_explained_then_named_then_counted(read, count):
    report = "__ test_case_number_{0} __\nE   wrong total for order {0} {1}\n\nt.py:{0}: Error\n"
    body = "".join(report.format(n, "é" * 100) for n in range(count))
    digest = read(f"== FAILURES ==\n{body}{count} failed in 1.00s\n".encode()).digest
    left_out = re.search(r"and (\d+) more", digest)
    assert len(digest.encode()) <= 6000 and "order 0 " in digest and "Also failing" in digest
    assert digest.count("- test_case") + int(left_out[1] if left_out else 0) == count


def test_short_output_goes_whole_as_plain_text(read):
    reading = read(b"\x1b[31mwanted [/b] 3\x1b[0m\x07\r\ngot \xff\x1b]0;title\x07\n")
    assert (reading.score, reading.ran) == (None, None)
    assert reading.digest == "wanted [/b] 3\ngot \ufffd"


def test_unknown_output_gives_its_errors_and_its_end(read):
    error = b"compiling a.c\na.c:3:1: error: expected ';'\n  int x\n"
    retries = b"".join(b"retry %d failed\n" % n for n in range(500))
    digest = read(NOISE + b"0 errors\n" + NOISE + retries + error + NOISE * 400 + b"bye\n").digest
    assert error.decode() in digest and digest.endswith("bye")
    assert "0 errors" not in digest and digest.count("retry") < 10


def test_an_unknown_failure_after_passing_tests_is_shown(read):
    digest = read(captured("jest-pass") + b"fatal: no such table\n" + NOISE).digest
    assert "fatal: no such table" in digest


def test_the_fingerprint_ignores_timing_order_and_addresses(read):
    names = ["pytest-fail", "pytest-quiet", "pytest-verbose", "pytest-xdist", "pytest-colour"]
    assert len({read(captured(name)).fingerprint for name in names}) == 1
    one = b"12:00:01 pid 41 wrote /tmp/a1/x in 0.3s at 0x7f00aa\n3 left\n"
    other = b"3 left\n13:59:02 pid 977 wrote /tmp/zz9/x in 12ms at 0x55bb01\n"
    assert read(one).fingerprint == read(other).fingerprint
    assert read(one).fingerprint != read(one.replace(b"3 left", b"2 left")).fingerprint


@pytest.mark.parametrize("change", [(b"3 == 4", b"5 == 4"), (b"test_parse", b"test_other")])
def test_the_fingerprint_follows_the_failures(read, change):
    output = captured("pytest-fail")
    assert read(output).fingerprint != read(output.replace(*change)).fingerprint


@pytest.mark.parametrize(
    ("name", "expected", "error"),
    [
        ("pytest-fail", (2, 4, 2, 5, True), "assert 3 == 4"),
        ("pytest-load", (0, 1, 0, 0, False), "missing_module"),
        ("pytest-subtests", (1, 3, 2, 4, True), "3 != 4"),
        ("node-load", (2, 3, 2, 4, False), "3 !== 4"),
    ],
)
def test_a_junit_report_replaces_the_counts_of_the_log(read, name, expected, error):
    reading = read(captured("pytest-pass"), (DATA / f"{name}.xml").read_bytes())
    assert numbers(reading) == expected and error in reading.digest


def test_lint_errors_are_added_to_a_junit_report(read):
    reading = read(captured("mypy-fail"), (DATA / "pytest-fail.xml").read_bytes())
    assert reading.score.failed == 7
    assert "app.py:3" in reading.digest and "test_total" in reading.digest


@pytest.mark.parametrize(
    "report",
    [
        b"",
        b"\xff\xfe\x00",
        b"<html/>",
        b'<testsuite><testcase name="a"/>',
        b'<?xml version="1.0" encoding="nothing"?><testsuite/>',
        b'<!DOCTYPE t [<!ENTITY a "aaaa">]><testsuite>&a;</testsuite>',
        b"<testsuite>" * 200 + b"</testsuite>" * 200,
    ],
    ids=range(7),
)
def test_a_broken_report_falls_back_to_the_log(read, report):
    assert numbers(read(captured("pytest-fail"), report)) == (3, 4, 2, 6, True)


def test_a_missing_report_falls_back_to_the_log(tmp_path):
    assert read_output(DATA / "pytest-fail.log", tmp_path / "absent.xml").ran == 6


@pytest.mark.parametrize(
    ("name", "names_all", "expected"),
    [
        ("pytest-load", True, {}),
        ("pytest-first", False, {"test_calc.py::test_total": "failed"}),
        ("unittest-load", False, {}),
        ("unittest-first", True, {"test_unit.Unit.test_equal": "failed"}),
        ("node-tap-load", True, {"adds": "passed", "later": "skipped"}),
        ("node26-spec-load", True, {"adds": "passed", "later": "skipped"}),
        ("node-tap-suite", True, {"adds": "passed", "later": "skipped"}),
        ("jest-load", False, {}),
        ("jest-hook", False, {f"setup.test.js › db › {x}": "failed" for x in ("reads", "writes")}),
        ("vitest-hook", False, {}),
        ("vitest-bail", False, {"a.test.js > totals": "failed"}),
        ("mocha-fail", False, {"totals": "failed", "cart has items": "failed"}),
        ("mocha-hook", False, {}),
        ("tape-fail", False, {"total": "failed"}),
        ("go-panic", False, {"shop/boom TestA": "failed"}),
        ("go-verbose-build", True, {"shop/good TestA": "passed", "shop/good TestB": "skipped"}),
        ("cargo-quiet", False, {"totals": "failed"}),
        (
            "cargo-all",
            True,
            {
                "shop src/lib.rs later": "skipped",
                "shop src/lib.rs adds": "passed",
                "shop src/lib.rs totals": "failed",
                "whole tests/whole.rs whole": "passed",
                "Doc-tests shop src/lib.rs - one": "passed",
            },
        ),
    ],
)
def test_output_names_real_tests_only(read, name, names_all, expected):
    reading = read(captured(name))
    assert (reading.tests, reading.names_all) == (expected, names_all)


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("ruff-fail", 2, ("app.py", 1, "F401")),
        ("ruff-concise", 2, ("app.py", 1, "F401")),
        ("mypy-fail", 3, ("app.py", 3, "Incompatible types")),
        ("tsc-fail", 3, ("app.ts", 1, "error TS2322")),
        ("tsc-pretty", 3, ("app.ts", 1, "error TS2322")),
        ("eslint-fail", 2, ("app.js", 1, "'b' is not defined")),
        ("eslint-max-warnings", 1, ("warn.js", 1, "'a' is assigned")),
        ("cargo-build", 2, ("src/lib.rs", 11, "error[E0425]")),
        ("go-build", 2, ("bad/a_test.go", 3, "undefined: missing")),
    ],
)
def test_findings_have_a_place(name, count, first):
    findings = read_output(DATA / f"{name}.log", directory=Path("/project/eslint")).findings
    assert (len(findings), findings[0].path, findings[0].line) == (count, *first[:2])
    assert findings[0].text.startswith(first[2])


def test_a_finding_in_a_subfolder_is_placed_from_the_work_directory(tmp_path):
    (tmp_path / "api").mkdir()
    (tmp_path / "api" / "app.py").touch()
    reading = read_output(DATA / "mypy-fail.log", directory=tmp_path, command="cd api && mypy .")
    assert {finding.path for finding in reading.findings} == {"api/app.py"}


PREFIXES = [
    "{}:test: ",
    "packages/{} test: ",
    "{}-1  | ",
    "[{}] ",
    "@shop/{}: ",
    "2031-05-06T07:08:09.123456Z [{}] ",
    "[07:08:09] {}.1 | ",
    "#7 1.234 {}> ",
]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_prefixed_and_interleaved_output_is_read_like_any_other(read, prefix):
    names = [name for name, _ in each(RUNNERS | LINTERS) if name.endswith(("-fail", "-verbose"))]
    for name in names:
        alone = read(captured(name))
        lines = captured(name).decode().splitlines()
        mixed = "".join(f"{prefix.format(x)}{line}\n" for line in lines for x in ("api", "web"))
        both = read(mixed.encode())
        assert [n or 0 for n in numbers(both)[:4]] == [2 * (n or 0) for n in numbers(alone)[:4]]
        assert (len(both.tests), both.names_all) == (2 * len(alone.tests), alone.names_all)
        assert both.findings == alone.findings, name
        assert not any(re.search(r"07:08|1\.234|#", test) for test in both.tests)


@pytest.mark.parametrize("name", ["unittest-fail", "mocha-hook", "vitest-fail", "node-spec-fail"])
def test_blank_lines_may_be_dropped_as_pnpm_does(read, name):
    lines = captured(name).splitlines(keepends=True)
    output = b"".join(b"web test: " + line for line in lines if line.strip())
    assert numbers(read(output)) == numbers(read(captured(name)))


def test_prefixed_lines_in_a_test_s_own_output_do_not_count(read):
    line = b"\nFound 7 errors.\n"
    output = captured("pytest-fail").replace(line, line + b"[worker] 5 failed in 0.10s\n")
    assert numbers(read(output)) == (3, 4, 2, 6, True)


@pytest.mark.parametrize(
    "name", ["pytest-quiet", "jest-fail", "go-fail", "cargo-all", "mocha-fail"]
)
def test_a_retry_that_fails_again_counts_once(read, name):
    once, twice = read(captured(name)), read(captured(name, name))
    assert (numbers(twice), twice.tests) == (numbers(once), once.tests)


def test_tox_environments_are_no_retries(read):
    output = b"".join(
        b"py3%d: commands[0]> pytest\n" % n + captured("pytest-quiet") for n in (1, 2)
    )
    assert (read(output).ran, len(read(output).tests)) == (12, 8)


@pytest.mark.parametrize("others", [(), ("pytest-fail",)])
def test_the_digest_has_the_lines_that_coverage_misses(read, others):
    digest = read(captured(*others, "pytest-coverage") + NOISE).digest
    assert "calc.py 4 2 50% 3-4" in digest and "test_calc.py 2 0" not in digest


def test_the_room_left_in_a_digest_goes_to_the_end_of_the_output(read):
    digest = read(b"".join(b"case %d: wanted %d\n" % (n, n * n) for n in range(2000))).digest
    assert 5800 < len(digest.encode()) <= 6000 and digest.endswith("wanted 3996001")


@pytest.mark.parametrize("repeated", [b"an error, again\n", b"trying\n\nno answer\n"])
def test_repeated_lines_do_not_fill_the_digest(read, repeated):
    digest = read(b"wanted 3, got 4\n" + repeated * 1000 + b"giving up\n").digest
    assert len(digest) < 200 and "wanted 3, got 4" in digest and digest.endswith("giving up")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (b"DONE 5 tests, 1 skipped, 1 failure in 0.412s\n", (3, 1, 1, 4, True)),
        (b"DONE 0 tests, 2 errors in 0.051s\n", (0, 0, 0, 0, False)),
        (
            b"DONE 2 tests, 1 failure in 0.3s\nDONE 2 runs, 3 tests, 1 failure in 0.6s\n",
            (2, 0, 0, 2, True),
        ),
        (
            b"TAP version 14\n# ./a_test.js\nok 1 - a\nok 2 - b # SKIP\nnot ok 3 - c\n1..3\n",
            (1, 1, 1, 2, True),
        ),
        (b"TAP version 14\n# ./a_test.js\nok 1 - a\n", (1, 1, 0, 1, False)),
        (
            b'<testsuites name="deno test">\n  <testcase name="a">\n  </testcase>\n'
            b'  <testcase name="b">\n    <skipped/>\n  </testcase>\n</testsuites>',
            (1, 0, 1, 1, True),
        ),
    ],
    ids=["gotestsum", "not built", "rerun", "deno tap", "deno died", "deno junit"],
)
def test_other_reporters_give_counts(read, output, expected):
    assert numbers(read(output)) == expected
