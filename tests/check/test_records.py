"""Real test runners, recording their runs through the environment."""

import re
import shutil

import pytest

from tests.support.project import need
from tests.support.recording import NODE_MODULES, Folder

PYTEST = "python -m pytest -q"
UNITTEST = "python -m unittest"
CASES = """\
import os, unittest
class Calc(unittest.TestCase):
    def test_add(self): pass
    def test_total(self): {total}
    @unittest.skip("later")
    def test_later(self): pass
"""
FLAKY = 'seen = os.path.exists("seen"); open("seen", "w").close(); assert seen'
NODE_CASES = """\
const { test, describe } = require("node:test"), fs = require("fs");
describe("cart", () => { test("adds", () => {}); });
test("totals", () => { const seen = fs.existsSync("seen"); fs.writeFileSync("seen", "");
  if (!seen) throw new Error("not yet"); });
test.skip("later", () => {});
"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def short(tests):
    return {re.split(r"[.:]", name)[-1]: outcome for name, outcome in tests.items()}


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("python -m pytest", "test_calc.py::Calc::"),
        (UNITTEST, "test_calc.Calc."),
        (f"{PYTEST} -p xdist -n2 --assert=plain", "test_calc.py::Calc::"),
    ],
)
def test_every_test_is_named_and_nothing_else_changes(folder, command, prefix):
    folder.write("test_calc.py", CASES.format(total="self.assertEqual(3, 4)"))
    reading = folder.read(command)
    outcomes = {"test_add": "passed", "test_total": "failed", "test_later": "skipped"}
    assert reading.tests == {prefix + name: outcome for name, outcome in outcomes.items()}
    assert (reading.ran, reading.failed_tests, reading.summaries) == (2, 1, 1)
    assert reading.names_all and reading.complete and "3 != 4" in reading.digest
    if "xdist" not in command:  # its marks come in any order
        assert folder.result == folder.run(command, {})
    assert list((folder.root / "scratch").iterdir()) == []


@pytest.mark.parametrize("runner", [PYTEST, UNITTEST])
def test_a_check_that_hides_its_output_has_names(folder, runner):
    folder.write("test_calc.py", CASES.format(total="assert False"))
    reading = folder.read(f"{runner} >/dev/null 2>&1; true")
    assert (reading.ran, reading.failed_tests, reading.names_all) == (2, 1, True)
    assert "test_total" in reading.digest


@pytest.mark.parametrize("runner", [PYTEST, UNITTEST])
@pytest.mark.parametrize(("at_import", "ran"), [("", 1), ("os._exit(0)", 0)])
def test_a_runner_that_never_finished_is_incomplete(folder, runner, at_import, ran):
    folder.write("test_calc.py", CASES.format(total="os._exit(0)") + at_import)
    reading = folder.read(runner)
    assert (folder.result[0], reading.complete, reading.ran) == (0, False, ran)
    assert reading.failed_tests == 1
    assert bool(re.search("Never finished: .*test_total", reading.digest)) == bool(ran)


@pytest.mark.parametrize("runner", [PYTEST, UNITTEST])
def test_a_file_that_does_not_load_is_not_a_test(folder, runner):
    folder.write("test_calc.py", "import missing_module")
    reading = folder.read(runner)
    assert (reading.tests, reading.ran, reading.complete) == ({}, 0, False)
    assert reading.failed_tests == 1 and "missing_module" in reading.digest


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTEST} || {PYTEST} --last-failed",
        f"{PYTEST} || AGAIN=1 {PYTEST} test_calc.py::Calc::test_total",
        f"bash -c '{UNITTEST} || {UNITTEST} -v'",
        f"unset PYTHONPATH; {PYTEST} || {PYTEST} --last-failed",
    ],
)
def test_the_last_result_of_a_retried_test_stands(folder, command):
    folder.write("test_calc.py", CASES.format(total=FLAKY))
    reading = folder.read(command)
    assert (reading.ran, reading.skipped, reading.failed_tests) == (2, 1, 0)
    assert (reading.score.passed, short(reading.tests)["test_total"]) == (2, "passed")


@pytest.mark.parametrize(
    "command",
    [
        f"(cd a; {PYTEST}); (cd b; {PYTEST})",
        f"(cd a; {UNITTEST}); (cd b; {UNITTEST})",
        f"{UNITTEST} discover -s a; {UNITTEST} discover -s b",
        f"cd a; {UNITTEST}; WORKS=1 {UNITTEST}",
        f"unset PYTHONPATH; (cd a; {UNITTEST} -v); (cd b; {UNITTEST} -v)",
    ],
)
def test_the_same_name_elsewhere_is_no_retry(folder, command):
    folder.write("a/test_calc.py", CASES.format(total='assert os.getenv("WORKS")'))
    folder.write("b/test_calc.py", CASES.format(total="pass"))
    reading = folder.read(command)
    assert (reading.ran, reading.failed_tests, len(reading.tests)) == (4, 1, 6)


def test_runs_that_a_test_starts_are_left_alone(folder):
    folder.write("inner/test_calc.py", CASES.format(total="assert False"))
    folder.write(
        "test_outer.py",
        "import os, pytest, subprocess, sys\n"
        "def test_inside(): assert pytest.main(['inner']) == 1\n"
        "def test_beside(): subprocess.run([sys.executable, '-m', 'unittest'], cwd='inner')\n"
        "def test_env(): assert not {'PYTHONPATH', 'LOOPCTL_RECORDS'} & set(os.environ)\n",
    )
    reading = folder.read(f"{PYTEST} test_outer.py")
    assert (reading.ran, reading.failed_tests, folder.result[0]) == (3, 0, 0)


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        (UNITTEST, (2, 0)),
        ("make test", (2, 0)),
        (f"cd inner; env -u PYTHONPATH {UNITTEST}; cd ../other; {UNITTEST}", (4, 1)),
    ],
)
def test_a_summary_that_a_test_prints_is_no_run_if_all_runs_are_recorded(folder, command, counts):
    folder.write("inner/test_calc.py", CASES.format(total="assert False"))
    folder.write("test_calc.py", CASES.format(total=f"os.system('echo; cd inner; {UNITTEST}')"))
    folder.write("other/test_calc.py", CASES.format(total="pass"))
    folder.write("Makefile", f"test:\n\t{UNITTEST}\n")
    reading = folder.read(command)
    assert (reading.ran, reading.failed_tests) == counts


def test_a_pytest_that_was_asked_to_run_nothing_leaves_no_record(folder):
    folder.write("test_calc.py", CASES.format(total="pass"))
    reading = folder.read(f"{PYTEST} --collect-only >/dev/null; {PYTEST} --unknown || {PYTEST}")
    assert (reading.ran, reading.failed_tests, reading.complete) == (2, 0, True)


def test_names_are_the_same_in_any_directory(tmp_path):
    first, second = Folder(tmp_path / "one"), Folder(tmp_path / "two")
    first.write(
        "test_p.py",
        "import pytest, uuid\n"
        "@pytest.mark.parametrize('x', [__file__, repr(object()), str(uuid.uuid4())])\n"
        "def test_p(x): pass\n",
    )
    shutil.copytree(first.path, second.path)
    names = first.read(PYTEST).tests
    assert len(names) == 3 and names == second.read(PYTEST).tests


@pytest.mark.parametrize(
    ("setting", "seen"),
    [
        ("PYTHONPATH=src", "src"),
        ("env A=1 PYTHONPATH='src'", "src"),
        ("export PYTHONPATH=$PYTHONPATH:src;", ":src"),
    ],
)
def test_a_check_that_sets_the_path_is_still_recorded(folder, setting, seen):
    total = f"assert os.environ['PYTHONPATH'] == {seen!r}"
    folder.write("test_calc.py", CASES.format(total=total))
    reading = folder.read(f"out=$({setting} {UNITTEST} 2>&1)")
    assert (folder.result[0], reading.ran, reading.names_all) == (0, 2, True)


def test_the_project_s_own_path_settings_still_work(folder):
    folder.write("src/sitecustomize.py", "print('customized')")
    folder.write("check.sh", 'PYTHONPATH="${PYTHONPATH:-src}" python -c pass')
    folder.read("sh check.sh")
    assert folder.result == (0, "customized\n")
    folder.env["PYTHONPATH"] = "src"
    folder.read("python -c pass")
    assert folder.result == (0, "customized\n")


@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_a_quiet_node_that_retries_has_names(folder, reporter):
    need("node")
    folder.write("a.test.js", NODE_CASES)
    once = f"node --test --test-reporter={reporter}"
    reading = folder.read(f"out=$({once} || {once})")
    assert (reading.ran, reading.failed_tests, reading.names_all) == (2, 0, True)
    expected = {"cart > adds": "passed", "totals": "passed", "later": "skipped"}
    assert expected.items() <= reading.tests.items()


def test_the_cause_of_an_internal_error_comes_first(folder):
    folder.write("conftest.py", "def pytest_collection_modifyitems(): raise OSError('the cause')")
    reading = folder.read(PYTEST)
    assert reading.digest.split("\n")[2].strip() == "OSError: the cause"
    assert "conftest.py" in reading.digest and not reading.complete


RSPEC_CASES = """\
RSpec.describe "Cart" do
  it("adds") {}
  xit("later") {}
  it { expect(File.exist?("fixed")).to be true }
end
"""
PLAYWRIGHT_CASES = """\
const { test, expect } = require("@playwright/test");
test.describe("cart", () => { test("adds", () => {}); });
test.skip("later", () => {});
test.fail("known", () => expect(1).toBe(2));
"""


def test_rspec_names_every_example_and_prints_the_same(folder):
    need("rspec")
    folder.write("spec/cart_spec.rb", RSPEC_CASES)
    names = {"Cart adds": "passed", "Cart later": "skipped", "Cart (no description)": "failed"}
    assert folder.read("rspec").tests == names
    recorded, plain = folder.result, folder.run("rspec", {})
    assert re.sub("Finished in .*", "", recorded[1]) == re.sub("Finished in .*", "", plain[1])
    folder.write("fixed", "")
    assert folder.read("rspec >/dev/null").tests == names | {"Cart (no description)": "passed"}


@pytest.mark.parametrize("ending", ["exit 0", "exit!(0)"])
def test_an_example_that_exits_has_not_passed(folder, ending):
    need("rspec")
    folder.write(
        "spec/a_spec.rb", f'RSpec.describe("A") {{ it("b") {{}}; it("c") {{ {ending} }} }}'
    )
    reading = folder.read("rspec")
    assert (folder.result[0], reading.ran, reading.failed_tests) == (0, 1, 1)
    assert "Never finished: A c" in reading.digest


def test_playwright_names_every_test_under_its_dot_reporter(folder):
    command = f"{need(NODE_MODULES / '.bin/playwright')} test --reporter=dot"
    folder.env["NODE_PATH"] = str(NODE_MODULES)
    folder.write("a.spec.js", PLAYWRIGHT_CASES)
    reading = folder.read(command)
    assert (folder.result[0], reading.ran, reading.names_all) == (0, 2, True)
    assert reading.tests == {
        "a.spec.js › cart › adds": "passed",
        "a.spec.js › later": "skipped",
        "a.spec.js › known": "passed",
    }
    folder.write("a.spec.js", "process.exit(0)")
    assert folder.read(command).failed_tests == 1
