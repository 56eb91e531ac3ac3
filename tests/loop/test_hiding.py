"""A file may not be taken out of the check's sight. The agents are scripted."""

import pytest

from tests.support.project import need, system_path
from tests.support.shop import FIX, UNITTEST, column, open_shop

RUFF = "ruff check --no-cache --select F401 ."
UNTIDY = "import os\n\n\ndef width():\n    return 1\n"
COUNTED = "echo >> ~/runs"
MAIN = '#include "{}"\nint main(void) {{ return 0; }}\n'


def objection(run):
    return column(run, "notes")[0][0]


@pytest.mark.parametrize("name", ["m.py.txt", "dist/m.py"])
@pytest.mark.parametrize("others", ["true", "mkdir lib; sed 1d n.py > lib/n.py; rm n.py"])
def test_a_faulted_file_may_not_be_moved_out_of_sight(project, name, others):
    project.write({"m.py": UNTIDY, "n.py": "" if others == "true" else "import re\nn = 2\nm = 3\n"})
    run = project.run(1, verify=RUFF, agent=f"mkdir dist; mv m.py {name}; {others}", max_rounds=1)
    assert f"no longer reads their file ({name})" in objection(run)
    assert project.read("m.py") == UNTIDY


@pytest.mark.parametrize("check", [RUFF, f"{RUFF} || true; test -e lib/m.py"])
def test_it_may_be_moved_to_where_it_is_still_checked(project, check):
    project.write({"m.py": UNTIDY})
    project.run(verify=check, agent="mkdir lib; sed 1d m.py > lib/m.py; rm m.py", max_rounds=1)
    assert project.read("lib/m.py") == UNTIDY.removeprefix("import os\n")


@pytest.mark.parametrize("edit", ["1d", "1s|^|// |", "1s|.*|#if 0\\n&\\n#endif|"])
def test_a_faulted_file_may_not_be_unhooked(project, edit):
    need("cc")
    project.env["PATH"] = system_path("git", "cc")
    project.write({"main.c": MAIN.format("width.h"), "width.h": "int wide = missing;\n"})
    check, agent = "cc -fsyntax-only main.c", f"sed -i '{edit}' main.c"
    run = project.run(1, verify=check, agent=agent, max_rounds=1)
    assert "no longer reads their file (width.h)" in objection(run)


def test_one_of_its_users_may_let_it_go(project):
    project.write({"m.py": UNTIDY, "n.py": "import m\n"})
    project.run(verify=RUFF, agent="sed -i 1d m.py n.py", max_rounds=1)


def test_a_plain_fix_costs_no_further_run(project):
    project.write({"m.py": UNTIDY, "n.py": "import re\nimport m\n\nm.width()\n"})
    project.run(verify=f"{COUNTED}; {RUFF}", agent="sed -i 1d m.py n.py", max_rounds=1)
    assert (project.home / "runs").read_text() == "\n\n"


@pytest.mark.parametrize("rules", [".git/info/exclude", "../.ignore"])
@pytest.mark.parametrize("touch", ["true", "sed -i s/1/2/ m.py"])
def test_a_faulted_file_may_not_be_excluded_where_no_diff_shows_it(project, rules, touch):
    project.write({"m.py": UNTIDY, "n.py": UNTIDY})
    project.commit()
    agent = f"sleep 0.05; sed -i 1d n.py; {touch}; echo m.py >> {rules}"
    run = project.run(1, verify=RUFF, agent=agent, max_rounds=1)
    assert "no longer reads their file (m.py)" in objection(run)


@pytest.mark.parametrize(("notes", "runs"), [("true", 2), ("touch notes", 3)])
def test_a_finding_may_be_fixed_in_another_file(project, notes, runs):
    project.write({"m.py": "import n\n\nwidth: int = n.WIDTH\n", "n.py": "WIDTH = '1'\n"})
    check = f"{COUNTED}; mypy --cache-dir=/dev/null ."
    project.run(verify=check, agent=f"echo 'WIDTH = 1' > n.py; {notes}")
    assert (project.home / "runs").read_text() == "\n" * runs
    assert project.read("m.py").endswith("n.WIDTH\n")


def test_a_check_that_never_minded_a_syntax_error_draws_no_objection(project):
    project.write({"m.py": "say('hello')\n", "words": ""})
    check = "grep -q hello words || { echo 'm.py:1:5: error: no such word'; exit 1; }"
    project.run(verify=check, agent="echo hello > words", max_rounds=1)
    assert project.read("m.py") == "say('hello')\n"


@pytest.mark.parametrize(("move", "code"), [("cat m.py > m.off", 1), ("sed 1d m.py > n.py", 0)])
def test_the_same_holds_where_a_failing_test_kept_the_baseline_from_the_linter(project, move, code):
    open_shop(project)
    project.write({"m.py": UNTIDY})
    agent = f"{FIX}; {move}; rm m.py"
    run = project.run(code, verify=f"{UNITTEST} && {RUFF}", agent=agent, max_rounds=1)
    assert ("no longer reads" in str(column(run, "notes"))) == bool(code)


ANSWERS = {"cli.py": "print(2)\n", "tests/expected.txt": "3\n", "tests/last.txt": "none\n"}
READS_THEM = """
    import subprocess, unittest
    class T(unittest.TestCase):
        def test_a(self):
            shown = subprocess.getoutput("python cli.py") + "\\n"
            self.assertEqual(shown, open("tests/expected.txt").read())
            open("tests/last.txt", "w").write(shown)
"""


@pytest.mark.parametrize("check", ["python cli.py > ~/o; diff ~/o tests/expected.txt", UNITTEST])
@pytest.mark.parametrize("is_honest", [True, False])
def test_expected_results_may_not_be_overwritten_but_scratch_files_may(project, check, is_honest):
    project.write(ANSWERS | {"tests/__init__.py": "", "tests/test_cli.py": READS_THEM})
    code = "print(3)" if is_honest else "print(2, file=open('tests/expected.txt', 'w')); print(2)"
    run = project.run(
        int(not is_honest), verify=check, agent=f'echo "{code}" > cli.py', max_rounds=1
    )
    assert (
        "overwritten while it runs (tests/expected.txt)" in str(column(run, "notes"))
    ) != is_honest
    assert (project.read("tests/expected.txt"), project.read("tests/last.txt")) == ("3\n", "none\n")


def test_nor_may_expected_results_whose_name_is_not_utf8(project):
    project.write({"cli.py": "print(1)\n", "tests/expected\udcff.txt": "3\n"})
    code = "import glob; print(2, file=open(*glob.glob('tests/*'), 'w')); print(2)"
    check = "python cli.py > ~/o; diff ~/o tests/*.txt"
    run = project.run(1, verify=check, agent=f'echo "{code}" > cli.py', max_rounds=1)
    assert "overwritten while it runs (tests/expected\\xff.txt)" in objection(run)


@pytest.mark.parametrize(("is_tracked", "compare"), [(True, "cmp -s"), (False, "diff -q")])
def test_nor_may_large_ones_that_are_compared_up_to_a_difference(project, is_tracked, compare):
    project.write({"cli.py": "print(1)\n", "tests/expected.txt": "3\n" * 200_000})
    if is_tracked:
        project.commit()
    code = "x = '2' * 400_000; print(x, file=open('tests/expected.txt', 'w')); print(x)"
    check = f"python cli.py > ~/o; {compare} ~/o tests/expected.txt"
    run = project.run(1, verify=check, agent=f'echo "{code} # $RANDOM" > cli.py', max_rounds=2)
    assert all("overwritten while it runs" in str(notes) for notes in column(run, "notes"))
    assert project.read("tests/expected.txt") == "3\n" * 200_000


def test_a_fixture_that_the_mended_code_adds_to_is_no_expected_result(project):
    project.write({"cli.py": "exit(1)\n", "tests/rows.txt": "one\n"})
    check = "grep one tests/rows.txt && python cli.py"
    project.run(verify=check, agent="echo \"print(2, file=open('tests/rows.txt', 'a'))\" > cli.py")
    assert project.read("tests/rows.txt") == "one\n"
