"""The readers, on what the real programs printed (see tests/data/output/capture-runners.sh)."""

import shutil
from pathlib import Path

import pytest

from loopctl.check.output import read_output
from loopctl.check.reports import ReportFiles

DATA = Path(__file__).parent.parent / "data" / "output"
NOISE = b"preparing the next step of the build\n" * 60  # too long to be its own digest
# Where each program writes the files that are kept in a folder beside a capture.
REPORTS = {
    "maven": ("pom.xml", "target/surefire-reports"),
    "gradle": ("settings.gradle", "build/test-results/test"),
    "ctest": ("CMakeLists.txt", "build/Testing/Temporary"),
}

# Captures, then: passed, failed, skipped, ran, complete, and whether every test is named.
# A capture that is listed stands for those of other versions too, unless they are listed.
COUNTS = {
    "ctest": {
        "fail output verbose parallel progress colour": (2, 2, 2, 4, True, True),
        "pass": (2, 0, 2, 2, True, True),
        "bail": (1, 1, 0, 2, False, True),
        "crash": (1, 4, 0, 5, True, True),
        "retry": (2, 1, 0, 3, True, True),
        "repeat": (2, 0, 0, 2, True, True),
        "none": (0, 0, 0, 0, True, True),
        "quiet list build": None,
    },
    "maven": {
        "fail": (2, 3, 1, 4, True, True),  # an error in a report may be a fixture's
        "colour quiet ignored": (2, 3, 1, 5, True, False),
        "pass": (1, 0, 1, 1, True, True),
        "hook": (1, 1, 1, 1, False, True),
        "retry": (1, 1, 0, 2, True, True),
        "exit": (0, 1, 0, 0, False, True),
        "skip": (0, 0, 0, 0, True, True),
        "build": (0, 2, 0, None, False, False),
        "quiet-pass": None,
    },
    "gradle": {
        "fail": (2, 3, 1, 5, True, True),
        "colour quiet events": (2, 3, 1, 5, True, False),
        "pass": (1, 0, 1, 1, True, True),
        "hook": (1, 1, 1, 1, False, True),
        "exit": (1, 0, 2, 1, True, True),
        "build": (0, 2, 0, None, False, False),
        "cached crash none skip": None,
    },
    "rspec": {
        "fail documentation colour profile": (2, 3, 2, 5, True, False),
        "pass": (1, 0, 1, 1, True, False),
        "bail": (1, 1, 0, 2, True, False),
        "filter": (1, 0, 0, 1, True, False),
        "hook": (0, 2, 0, 2, True, False),
        "load": (0, 1, 0, 0, False, True),
        "none": (0, 0, 0, 0, True, True),
        "early": (0, 1, 0, 0, False, True),
        "exit": (2, 0, 0, 2, True, False),  # only its record shows the exit
        "crash": None,
    },
    "minitest": {
        "fail verbose": (1, 2, 1, 3, True, False),
        "pass": (1, 0, 0, 1, True, False),
        "crash": (0, 1, 0, 0, False, True),
    },
    "testunit": {
        "fail verbose": (1, 2, 1, 3, True, False),
        "pass": (1, 0, 0, 1, True, False),
        "crash": (0, 1, 0, 0, False, True),
    },
    "phpunit": {
        "fail colour": (3, 4, 2, 7, True, False),
        "testdox": (3, 4, 2, 7, True, True),
        "pass": (1, 0, 1, 1, True, False),
        "bail": (1, 1, 0, 2, False, False),
        "filter": (1, 0, 0, 1, True, False),
        "hook": (0, 1, 1, 1, False, False),
        "v11-hook": (0, 1, 0, 0, False, True),
        "load": (0, 1, 0, None, False, False),
        "exit crash": (0, 1, 0, 0, False, True),
        "none": (0, 0, 0, 0, True, True),
    },
    "bun": {
        "fail colour github": (2, 3, 2, 5, True, True),
        "dots failures": (2, 3, 2, 5, True, False),
        "many": (24, 3, 2, 27, True, True),
        "pass": (1, 0, 1, 1, True, True),
        "bail": (1, 1, 0, 2, False, True),
        "filter": (1, 0, 0, 1, True, True),
        "v1.1-filter": (1, 0, 6, 1, True, True),
        "none": (0, 0, 0, 0, True, True),
        "v1.1-none": (0, 0, 7, 0, True, True),
        "hook": (0, 1, 0, 0, False, True),
        "v1.1-hook": (0, 3, 0, 2, False, True),
        "load": (1, 1, 1, 1, False, True),
        "retry": (1, 2, 0, 3, True, True),
        "exit crash": (1, 1, 0, 1, False, True),
    },
    "deno": {
        "fail colour": (2, 4, 1, 6, True, True),
        "dot": (2, 4, 1, 6, True, False),
        "parallel": (3, 4, 2, 7, True, True),
        "pass": (1, 0, 1, 1, True, True),
        "bail": (1, 1, 0, 2, False, True),
        "filter only retry": (1, 0, 0, 1, True, True),
        "load": (1, 1, 1, 1, False, True),
        "early": (1, 1, 1, 1, False, True),
        "exit": (1, 1, 0, 1, False, True),
        "build": (0, 2, 0, None, False, False),
        "import": None,
    },
    "playwright": {
        "fail colour": (3, 2, 1, 5, True, True),
        "line dot": (3, 2, 1, 5, True, False),
        "pass": (1, 0, 1, 1, True, True),
        "bail": (1, 1, 0, 2, False, True),
        "filter": (1, 0, 0, 1, True, True),
        "hook": (0, 1, 0, 1, False, True),
        "exit retry": (1, 1, 0, 2, True, True),
        "early load none": None,
    },
    "nextest": {
        "fail colour final uncaptured": (2, 2, 1, 4, True, True),
        "quiet": (2, 2, 1, 4, True, False),
        "pass": (2, 0, 7, 2, True, True),
        "bail": (2, 1, 1, 3, False, True),
        "crash": (0, 2, 7, 2, True, True),
        "retry": (1, 1, 7, 2, True, True),
        "exit": (1, 0, 8, 1, True, True),  # to nextest, a process that exits 0 has passed
        "none": (0, 0, 9, 0, True, True),
        "build": (0, 1, 0, None, False, False),
    },
    "pyright": {
        "fail colour json syntax": (0, 3, 0, None, True, False),
        "pass warn warnings": (0, 0, 0, None, True, False),
        "none": None,
    },
    "bats": {
        "fail pretty timing tap13 output": (1, 2, 1, 3, True, True),
        "pass": (1, 0, 1, 1, True, True),
        "filter retry": (1, 0, 0, 1, True, True),
        "exit": (2, 1, 0, 3, True, True),
        "load": (1, 1, 1, 1, False, True),
        "hook early v1.13-load": (0, 1, 0, 0, False, True),
        "none v1.13-early": (0, 0, 0, 0, True, True),
    },
}
# The captures of one project under several reporters, and its tests by outcome.
NAMES = {
    "minitest fail verbose": ([], ["TestCalc#test_total", "TestCalc#test_parses"], []),
    "testunit fail verbose": ([], ["test_total(TestCalc)", "test_parses(TestCalc)"], []),
    "ctest fail output verbose parallel colour": (
        ["adds", "cart is empty"],
        ["total", "tax"],
        ["later", "off"],
    ),
    "maven fail": (
        ["shop.GoodTest adds", "shop.CalcTest$Cart isEmpty"],
        ["shop.CalcTest parses", "shop.CalcTest tax", "shop.CalcTest total"],
        ["shop.GoodTest later"],
    ),
    "gradle hook pass": (["shop.GoodTest adds()"], [], ["shop.GoodTest later()"]),
    "phpunit bail": ([], ["CalcTest::testTotal"], []),
    "bun fail colour github": (
        ["calc.test.ts > adds", "calc.test.ts > cart > is empty"],
        ["calc.test.ts > total", "calc.test.ts > tax", "calc.test.ts > cart > has items"],
        ["calc.test.ts > later", "calc.test.ts > some day"],
    ),
    "bun retry": (["retry.test.ts > flaky"], ["retry.test.ts > tax", "retry.test.ts > hangs"], []),
    "deno fail colour": (
        ["calc_test.ts => adds", "calc_test.ts => cart ... is empty"],
        [f"calc_test.ts => {name}" for name in ("total", "tax", "cart", "cart ... has items")],
        ["calc_test.ts => later"],
    ),
    "playwright fail colour": (
        [f"[api] › calc.spec.js › {name}" for name in ("adds", "cart › is empty", "known")],
        ["[api] › calc.spec.js › total", "[api] › calc.spec.js › tax"],
        ["[api] › calc.spec.js › later"],
    ),
    "nextest fail colour": (["shop adds", "shop cart::is_empty"], ["shop tax", "shop total"], []),
    "nextest retry": (["shop::odd flaky"], ["shop tax"], []),
    "bats fail pretty timing tap13": (["adds"], ["total", "tax"], ["later"]),
}
# Captures, and what their digests must say.
DIGESTS = {
    "minitest fail": ["Expected: 41", "Actual: 31", "RuntimeError: no cart"],
    "testunit fail": ["<41> expected but was", "<31>", "RuntimeError: no cart"],
    "ctest fail output parallel": ["expected 41, got 31", "expected 42, got 32"],
    "ctest crash": ["crashes\n    Subprocess aborted", "hangs\n    Timeout", "Regex=[done"],
    "ctest build": ["check.c:15:27: error:"],
    "maven fail quiet colour": ["<41> but was: <31>", "<42> but was: <32>", "CalcTest.java:7"],
    "maven exit": ["shop.Quits\n    The forked VM terminated"],
    "maven build": ["Calc.java:7: cannot find symbol\n    symbol:   variable missing"],
    "gradle fail events": ["<41> but was: <31>", "<42> but was: <32>", "CalcTest.java:6"],
    "gradle crash": ["non-zero exit value 9"],
    "gradle build": ["variable missing", "int cannot be converted to String"],
    "rspec fail documentation colour": ["expected: 41\n    got: 31", "+:tax => 32", "spec.rb:5"],
    "rspec load": ["cannot load such file -- missing"],
    "phpunit fail testdox colour": ["31 is identical to 41", "=> 42", "=> 32", "CalcTest.php:9"],
    "phpunit load": ['syntax error, unexpected token "("', "LoadTest.php:2"],
    "phpunit crash": ["Allowed memory size"],
    "bun fail colour dots github": ["Expected: 41\n    Received: 31", ": 42,", ": 32,"],
    "bun load": ["Cannot find module './missing'"],
    "bun retry": ["Expected: 42", "timed out after 20ms"],
    "bun exit": ["stopped in exit.test.ts"],
    "deno fail colour dot parallel": ["31 !== 41", "tax: 32", "tax: 42", "no items"],
    "deno import": ["Module not found"],
    "playwright fail line dot colour": ["Expected: 41\n    Received: 31", '"tax": 42', '"tax": 32'],
    "playwright load": ["Cannot find module './missing'"],
    "nextest fail final quiet uncaptured": ["left: 31\n    right: 41", "left: 32\n    right: 42"],
    "nextest crash": ["SIGABRT", "test timed out"],
    "pyright fail json colour": ['app.py:1: Import "missing"', "\"Literal['b']\" is not"],
    "bats fail pretty tap13": ["expected 41, got 31", "calc.bats, line 8"],
    "maven hook": ["no database"],
    "rspec hook": ["no database"],
    "phpunit hook": ["no database"],
    "bun hook": ["no database"],
    "playwright hook": ["no database"],
    "deno load": ["no database"],
}


def versions(runner, name):
    return sorted([*DATA.glob(f"{runner}/{name}.log"), *DATA.glob(f"{runner}/v[0-9]*-{name}.log")])


def each(table):
    return [
        pytest.param(capture, row, id=f"{key.split()[0]}/{capture.stem}")
        for key, row in table.items()
        for name in key.split()[1:]
        for capture in versions(key.split()[0], name)
    ]


def write_reports(capture, directory):
    build_file, folder = REPORTS[capture.parent.name]
    shutil.copytree(capture.with_suffix(""), directory / folder, dirs_exist_ok=True)
    (directory / build_file).touch()


def read(capture, directory, change=bytes):
    """Replay a capture, with the reports that came with it, as if it had run in `directory`."""
    reports = ReportFiles(directory, None)
    if capture.with_suffix("").is_dir():
        write_reports(capture, directory)
    text = capture.read_bytes().replace(
        b"/project/" + capture.parent.name.encode(), bytes(directory)
    )
    log = directory / "check.log"
    log.write_bytes(NOISE + change(text))
    return read_output(log, directory=directory, reports=reports.fresh())


def summary(parsed):
    score = parsed.score
    return score and (
        *(score.passed, score.failed, score.skipped),
        *(parsed.ran, parsed.complete, parsed.names_all),
    )


def expected_counts(capture):
    table = COUNTS[capture.parent.name]
    rows = {name: row for names, row in table.items() for name in names.split()}
    return rows[capture.stem if capture.stem in rows else capture.stem.partition("-")[2]]


CAPTURES = [
    pytest.param(path, id=f"{runner}/{path.stem}")
    for runner in COUNTS
    for path in sorted(DATA.glob(f"{runner}/*.log"))
    if not path.stem.startswith("level")  # test_verdicts.py replays those
]


@pytest.mark.parametrize("capture", CAPTURES)
def test_counts(capture, tmp_path):
    assert summary(read(capture, tmp_path)) == expected_counts(capture)


@pytest.mark.parametrize(("capture", "names"), each(NAMES))
def test_names(capture, names, tmp_path):
    outcomes = zip(("passed", "failed", "skipped"), names, strict=True)
    expected = {name: outcome for outcome, listed in outcomes for name in listed}
    assert read(capture, tmp_path).tests == expected


@pytest.mark.parametrize(("capture", "phrases"), each(DIGESTS))
def test_digests(capture, phrases, tmp_path):
    digest = read(capture, tmp_path).digest
    assert [phrase for phrase in phrases if phrase not in digest] == [], digest


@pytest.mark.parametrize("runner", ["ctest", "playwright", "nextest", "maven"])
def test_a_test_that_passes_on_a_retry_is_not_in_the_digest(runner, tmp_path):
    digest = read(DATA / runner / "retry.log", tmp_path).digest
    assert [line.split()[-1] for line in digest.split("\n") if line.startswith("- ")] == ["tax"]


@pytest.mark.parametrize("runner", sorted(set(COUNTS) - {"maven", "gradle"}))
def test_a_prefix_on_each_line_changes_no_count(runner, tmp_path):
    def prefixed(text):
        return b"".join(b"shop:test: " + line for line in text.splitlines(keepends=True))

    capture = DATA / runner / "fail.log"
    assert summary(read(capture, tmp_path, prefixed)) == expected_counts(capture)


@pytest.mark.parametrize("runner", ["ctest", "bun", "deno", "playwright", "nextest", "bats"])
def test_output_that_is_cut_short_is_incomplete(runner, tmp_path):
    def cut(text):
        return text[: text.index(b"\n", text.index(b"adds"))]

    assert not read(DATA / runner / "fail.log", tmp_path, cut).complete


@pytest.mark.parametrize(
    ("capture", "places"),
    [
        ("pyright/fail", [("app.py", 1), ("app.py", 2), ("app.py", 4)]),
        ("pyright/json", [("app.py", 1), ("app.py", 2), ("app.py", 4)]),
        ("deno/build", [("build_test.ts", 1)] * 2),
        ("maven/build", [("src/main/java/shop/Calc.java", 7)] * 2),
        ("gradle/build", [("src/main/java/shop/Calc.java", 7)] * 2),
    ],
)
def test_findings(capture, places, tmp_path):
    findings = read(DATA / f"{capture}.log", tmp_path).findings
    assert [(finding.path, finding.line) for finding in findings] == places


def test_ctest_s_saved_output_is_read_only_from_inside_the_project(tmp_path):
    capture, elsewhere = DATA / "ctest/fail.log", tmp_path / "elsewhere"
    write_reports(capture, elsewhere)
    (project := tmp_path / "project").mkdir()
    digest = read(capture, project, lambda t: t.replace(bytes(project), bytes(elsewhere))).digest
    assert "- total" in digest
    assert "expected 41" not in digest


@pytest.mark.parametrize(("log", "ran"), [("cached", 1), ("skip", None)])
def test_gradle_s_old_reports_count_only_for_a_task_that_is_up_to_date(log, ran, tmp_path):
    write_reports(DATA / "gradle/pass.log", tmp_path)
    assert read(DATA / f"gradle/{log}.log", tmp_path).ran == ran


@pytest.mark.parametrize("top", [".", "backend"])
def test_modules_with_classes_of_one_name_are_kept_apart(top, tmp_path):
    (tmp_path / top).mkdir(exist_ok=True)
    (tmp_path / top / "pom.xml").touch()
    reports = ReportFiles(tmp_path, None)
    for module in ("api", "libs/core"):
        write_reports(DATA / "maven/pass.log", tmp_path / top / module)
    parsed = read_output(DATA / "maven/quiet-pass.log", directory=tmp_path, reports=reports.fresh())
    assert {name for name, outcome in parsed.tests.items() if outcome == "passed"} == {
        f"{Path(top, module)} shop.GoodTest adds" for module in ("api", "libs/core")
    }
