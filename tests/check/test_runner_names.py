"""Every test is named under real runners whose plain output names only the failures."""

import re
import sys
from pathlib import Path

import pytest

from loopctl.check.output import read_output
from loopctl.check.reports import ReportFiles
from tests.support.project import need
from tests.support.recording import NODE_MODULES, TOOLS, Folder

JS_CASES = """\
describe("cart", () => {
  it("adds", () => {});
  it("totals", () => { TOTALS });
  it.skip("later", () => {});
});
"""
# The command, and what goes before each test's own title.
JS_RUNNERS = {
    "jest": ("jest", "a.test.js › cart › "),
    "mocha": ("mocha a.test.js --reporter dot", "cart "),
    "vitest": ("vitest run --globals --pool=threads", "a.test.js > cart > "),
}
GO_CASES = """\
package shop
import ("fmt"; "os"; "testing")
func TestAdds(t *testing.T) { t.Run("one", func(t *testing.T) {}) }
func TestTotals(t *testing.T) { TOTALS }
func TestLater(t *testing.T) { t.Skip() }
var _, _ = fmt.Sprint, os.Exit
"""
PHP_CASES = """\
<?php
namespace Shop;
class CartTest extends \\PHPUnit\\Framework\\TestCase {
    function testTotals() { $this->assertFileExists("fixed"); }
    function testLater() { $this->markTestSkipped(); }
    function testRisky() {}
    static function rows() { return ["it's [one]" => [1], [2]]; }
    /** @dataProvider rows */
    function testRow($n) { $this->assertSame(1, $n); }
}
"""
PHPUNIT = "phpunit --do-not-cache-result CartTest.php"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def js_command(folder, runner, totals):
    need(NODE_MODULES / ".bin" / runner)
    folder.write("package.json", '{"jest": {"transform": {}, "watchman": false}}')
    folder.write("a.test.js", JS_CASES.replace("TOTALS", totals))
    folder.env["TMPDIR"] = str(folder.root)
    return f"{NODE_MODULES}/.bin/{JS_RUNNERS[runner][0]}"


@pytest.mark.parametrize("runner", JS_RUNNERS)
def test_a_javascript_runner_names_every_test(folder, runner):
    totals = "throw new Error(`sees ${process.env.LOOPCTL_RECORDS} ${process.env.NODE_OPTIONS}`)"
    reading = folder.read(js_command(folder, runner, totals))
    outcomes = {"adds": "passed", "totals": "failed", "later": "skipped"}
    prefix = JS_RUNNERS[runner][1]
    assert reading.tests == {prefix + name: outcome for name, outcome in outcomes.items()}
    assert (reading.ran, reading.skipped, reading.failed_tests, reading.summaries) == (2, 1, 1, 1)
    assert reading.names_all and reading.complete and folder.result[0] == 1
    assert "sees undefined undefined" in reading.digest


@pytest.mark.parametrize("runner", ["jest", "mocha"])
def test_a_quiet_javascript_runner_that_a_test_ends_has_not_passed(folder, runner):
    command = js_command(folder, runner, "process.reallyExit(0)")
    reading = folder.read(f"{command} >/dev/null 2>&1")
    assert (folder.result[0], reading.has_died, reading.complete) == (0, True, False)


@pytest.fixture
def go(folder, tmp_path_factory):
    need("go")
    cache = tmp_path_factory.getbasetemp() / "go-cache"
    folder.env |= {"GOCACHE": str(cache), "GOPROXY": "off"}
    folder.write("go.mod", "module shop\ngo 1.19\n")

    def read(totals, command="go test -vet=off ./..."):
        folder.write("a_test.go", GO_CASES.replace("TOTALS", totals))
        return folder.read(command)

    return read


def test_go_names_every_test_and_keeps_its_saved_flags(folder, go):
    folder.write("../.config/go/env", "GOFLAGS=-tags=more\n")
    folder.write("b_test.go", "//go:build more\npackage shop\nfunc ExampleMore() {\n// Output:\n}")
    folder.write("Makefile", "GO = go\ntest:\n\t@$(GO) build ./... && $(GO) test -vet=off ./...\n")
    reading = go('t.Fatal("not yet")', "make test")
    assert reading.tests == {
        "shop TestAdds": "passed",
        "shop TestAdds/one": "passed",
        "shop TestTotals": "failed",
        "shop TestLater": "skipped",
        "shop ExampleMore": "passed",
    }
    assert reading.names_all and "not yet" in reading.digest


@pytest.mark.parametrize(
    ("totals", "arguments"),
    [
        ('t.Log("unseen"); fmt.Println("unseen")', "./..."),
        ('t.Log("unseen"); fmt.Println("seen")', "-run Test"),
        ('t.Log("why"); t.Run("row", func(t *testing.T) { t.Error("wrong") })', "./..."),
        ('fmt.Println("    seen"); fmt.Print("unended ")', "-args -test.timeout 1m"),
    ],
)
def test_go_is_recorded_and_prints_as_it_would_for_a_program_that_reads_it(
    folder, go, totals, arguments
):
    command = f"set -o pipefail; go test -vet=off -count=1 {arguments} | sort"
    reading = go(totals, command)
    assert reading.names_all and reading.tests["shop TestLater"] == "skipped"
    assert folder.result == folder.run(command, {})


@pytest.mark.parametrize(
    "command",
    [
        "go test -vet=off -json ./... >/dev/null",
        'env -i PATH="$PLAIN" GOCACHE=$GOCACHE go test -vet=off -json ./...',
        'env -i PATH="$PLAIN" GOCACHE=$GOCACHE go test -vet=off ./...',
        "GOFLAGS=-vet=off go test ./...",
    ],
)
def test_go_names_every_test_however_it_is_started(folder, go, command):
    folder.env["PLAIN"] = folder.env["PATH"]
    reading = go('t.Fatal("not yet")', command)
    outcomes = {"Adds": "passed", "Adds/one": "passed", "Totals": "failed", "Later": "skipped"}
    assert reading.tests == {f"shop Test{name}": outcome for name, outcome in outcomes.items()}
    assert (reading.ran, reading.failed_tests, reading.names_all) == (2, 1, True)
    assert "not yet" in reading.digest and folder.result[0] == 1


def test_a_script_finds_what_lies_beside_go(folder, go):
    reading = go("", '"$(dirname "$(command -v go)")/gofmt" -l . && go test -vet=off ./...')
    assert folder.result[0] == 0 and reading.names_all


def test_the_last_result_of_a_retried_go_test_stands(go):
    once = "go test -vet=off ./..."
    reading = go('if os.Mkdir("seen", 0700) == nil { t.Fail() }', f"{once} || {once}")
    assert (reading.ran, reading.failed_tests, reading.names_all) == (2, 0, True)


def test_a_go_test_that_ends_the_program_has_not_passed(folder, go):
    folder.write("stop.go", 'package shop\nimport "syscall"\nfunc stop() { syscall.Exit(0) }')
    reading = go("stop()")
    assert (folder.result[0], reading.has_died) == (0, True)
    assert "Never finished: TestTotals" in reading.digest


@pytest.mark.parametrize(
    ("totals", "ran"),
    [
        ('fmt.Print("no line end")', 2),
        ('fmt.Println("=== RUN   A\\n--- FAIL: A (0.00s)\\nFAIL\\nFAIL\\tinner\\t0.1s")', 3),
    ],
)
def test_what_a_go_test_prints_loses_no_test_and_fails_none(go, totals, ran):
    reading = go(totals)
    assert (reading.ran, reading.failed_tests, reading.names_all) == (ran, 0, True)


def test_a_go_failure_that_its_exit_code_hides_is_seen(folder, go):
    reading = go("t.Fail() }\nfunc TestMain(m *testing.M) { m.Run(); os.Exit(0)")
    assert (folder.result[0], reading.failed_tests) == (0, 1)


def test_phpunit_names_every_test_and_prints_the_same(folder):
    need("phpunit")
    folder.write("CartTest.php", PHP_CASES)
    reading = folder.read(PHPUNIT)
    assert reading.names_all and reading.tests == {
        "Shop\\CartTest::testTotals": "failed",
        "Shop\\CartTest::testLater": "skipped",
        "Shop\\CartTest::testRisky": "passed",
        'Shop\\CartTest::testRow with data set "it\'s [one]"': "passed",
        "Shop\\CartTest::testRow with data set #0": "failed",
    }
    recorded, plain = folder.result, folder.run(PHPUNIT, {})
    assert re.sub("Time: .*", "", recorded[1]) == re.sub("Time: .*", "", plain[1])


def test_php_keeps_the_project_s_own_log_and_settings(folder):
    need("phpunit")
    folder.write("CartTest.php", PHP_CASES)
    folder.write(
        "phpunit.xml", '<phpunit><logging><teamcity outputFile="own"/></logging></phpunit>'
    )
    assert folder.read(PHPUNIT).ran == 4 and (folder.path / "own").exists()
    folder.write("first.php", "<?php echo 'first ';")
    folder.write("second.php", "<?php echo 'second';")
    folder.write("ini/own.ini", "auto_prepend_file = first.php")
    folder.env["PHP_INI_SCAN_DIR"] = "ini"
    folder.read("php second.php")
    assert folder.result == (0, "first second")


def test_tox_names_every_test_and_passes_on_what_it_did(folder):
    tox = need(TOOLS / "tox/bin/tox")
    folder.write(
        "tox.ini",
        "[testenv]\nskip_install = true\npassenv = KEPT\nallowlist_externals = *\n"
        f"commands = {Path(sys.executable)} -m unittest\n",
    )
    folder.write(
        "test_a.py",
        "import os, unittest\nclass A(unittest.TestCase):\n"
        "    def test_env(self): assert 'KEPT' in os.environ and 'PYTHONPATH' not in os.environ\n",
    )
    folder.env |= {"KEPT": "1", "VIRTUALENV_NO_SEED": "1", "PYTHONDONTWRITEBYTECODE": ""}
    reading = folder.read(f"{tox} -p")
    assert (reading.tests, reading.names_all) == ({"test_a.A.test_env": "passed"}, True)


def test_a_quiet_ctest_is_read_from_its_files(folder):
    need("ctest")
    folder.write("CMakeLists.txt", "")
    folder.write(
        "build/CTestTestfile.cmake",
        'add_test(adds true)\nadd_test(totals false)\nadd_test(later sh -c "exit 77")\n'
        "set_tests_properties(later PROPERTIES SKIP_RETURN_CODE 77)",
    )
    reports = ReportFiles(folder.path, None)
    folder.run("cd build && ctest -Q", {})
    reading = read_output(folder.root / "log", directory=folder.path, reports=reports.fresh())
    assert reading.tests == {"adds": "passed", "totals": "failed", "later": "skipped"}
    assert reading.names_all and reading.complete
