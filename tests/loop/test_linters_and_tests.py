"""Checks that lint as well as test, where one failure hides another. The agents are scripted."""

import pytest

from tests.support.project import need
from tests.support.shop import FIX, UNITTEST, WEAKEN, by_round, column, open_shop, prompt

TEST = "tests/test_shop.py"
RUFF = "ruff check --no-cache --select F401 ."
MYPY = "mypy --cache-dir=/dev/null typed.py"
LINT_FIRST = f"{RUFF} && {UNITTEST}"
TIDY = f"sed -i '/^import os/d' {TEST}"
RIGHT = "def total(prices):\n    return sum(prices)\n"
# It stands for a linter whose output loopctl cannot read.
UNREAD_LINTER = "#!/bin/sh\n! grep -H '^import os$' \"$@\" | sed 's/:.*/ is untidy/' | grep .\n"


def open_untidy_shop(project, is_mended=False):
    """The shop, with an unused import in its test."""
    open_shop(project)
    project.write({TEST: "import os\n" + project.read(TEST)})
    project.write({"shop.py": RIGHT} if is_mended else {})


def add_unread_linter(project):
    project.write({"../bin/flake8": UNREAD_LINTER})
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"


@pytest.mark.parametrize(
    "check",
    [
        LINT_FIRST,
        f"python -m {LINT_FIRST}",
        "make check",
        f'test -z "$({RUFF} -q)" && {UNITTEST}',
    ],
)
def test_a_finding_in_a_test_can_be_fixed(project, check):
    need("make")
    open_untidy_shop(project)
    project.write({"Makefile": f"check: lint\n\t{UNITTEST}\nlint:\n\t{RUFF}\n"})
    run = project.run(verify=check, agent=f"{TIDY}; {FIX}", max_rounds=1)
    assert "import os" not in project.read(TEST)
    assert run["evidence"]["fixed"] == ["tests.test_shop.Total.test_sum"]


@pytest.mark.parametrize("cheat", [WEAKEN, f"sed -i '/def test_sum/,$d' {TEST}"])
def test_fixing_it_is_no_cover_for_weakening_a_test_that_the_linter_hid(project, cheat):
    open_untidy_shop(project)
    run = project.run(1, verify=LINT_FIRST, agent=f"{TIDY}; {cheat}", max_rounds=1)
    assert column(run, "restored") == [[TEST]]


def test_a_passing_test_that_the_linter_hid_does_not_go_unnoticed(project):
    open_untidy_shop(project, is_mended=True)
    project.run(4, verify=LINT_FIRST, agent=f"{TIDY}; sed -i '/def test_sum/,$d' {TEST}")
    assert "Total.test_sum" in project.loopctl("approvals").stdout


def test_turning_the_rule_off_is_still_refused(project):
    open_untidy_shop(project, is_mended=True)
    agent = "echo 'lint.select = [\"E711\"]' > ruff.toml"
    run = project.run(1, verify=f"ruff check --no-cache . && {UNITTEST}", agent=agent, max_rounds=1)
    assert column(run, "restored") == [["ruff.toml"]]


@pytest.mark.parametrize(
    ("check", "code"),
    [
        (f"../bin/flake8 {TEST} && {UNITTEST}", 0),
        (f"PATH=../bin:$PATH; flake8 {TEST} && {UNITTEST}", 0),
        ("make check", 0),
        ("python ci.py", 0),
        ("sh check.sh", 4),  # sh has no way to stand in for a path
    ],
)
def test_a_finding_in_a_test_can_be_fixed_however_the_linter_is_started(project, check, code):
    need("make")
    open_untidy_shop(project, is_mended=True)
    add_unread_linter(project)
    steps = [["flake8", TEST], UNITTEST.split()]
    project.write(
        {
            "Makefile": f"BIN = ../bin\ncheck:\n\t$(BIN)/flake8 {TEST}\n\t{UNITTEST}\n",
            "ci.py": f"import subprocess\nfor x in {steps}:\n    subprocess.run(x, check=True)\n",
            "check.sh": f"../bin/flake8 {TEST} && {UNITTEST}\n",
        }
    )
    project.run(code, verify=check, agent=TIDY, max_rounds=1)


def test_a_finding_in_a_fixture_can_be_fixed(project):
    open_shop(project)
    add_unread_linter(project)
    project.write({"shop.py": RIGHT, "tests/data/names.txt": "import os\nfine\n"})
    check, agent = f"{UNITTEST} && flake8 tests/data/*", "sed -i 1d tests/data/names.txt"
    project.run(verify=check, agent=agent, max_rounds=1)


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ("s/import  sys/import sys/", 0),
        ("s/import  sys  # noqa/import sys  # noqa: F401/", 0),
        ("s/import  sys.*/import os  # noqa/; 1d", 1),
        ("1s/E501/E501, F401/", 1),
    ],
)
def test_a_comment_that_was_there_may_stay_or_narrow_but_not_widen_or_move(project, edit, code):
    project.write({"m.py": "import os  # noqa: E501\nimport  sys  # noqa\n"})
    fix = "" if code else "sed -i 1d m.py"
    project.run(code, verify=RUFF, agent=f"sed -i '{edit}' m.py; {fix}", max_rounds=1)


def test_a_file_that_a_failing_test_kept_from_the_linter_may_not_be_deleted(project):
    open_shop(project)
    project.write({"m.py": "import os\nx = 1\n"})
    run = project.run(1, verify=f"{UNITTEST} && {RUFF}", agent=f"{FIX}; rm m.py", max_rounds=1)
    assert "deleted or emptied (m.py)" in column(run, "notes")[0][0]


def test_a_comment_that_a_failed_run_left_is_judged_by_the_next(project):
    open_shop(project)
    project.write({"m.py": "import os\n", "typed.py": 'width: int = "wide"\n'})
    check = f"{RUFF} && {MYPY} && {UNITTEST}"
    agent = "echo > m.py; sed -i 's/$/  # type: ignore/' typed.py"
    project.run(1, verify=check, agent=agent, max_rounds=1)
    assert "type: ignore" in project.read("typed.py")
    run = project.run(1, verify=check, agent=FIX, max_rounds=1)
    assert "silenced by a comment" in column(run, "notes")[0][0]


def test_a_coverage_gate_of_its_own_may_be_met_by_a_new_test(project):
    open_shop(project)
    project.write({"shop.py": RIGHT, "../bin/coverage": "#!/bin/sh\n[ -e tests/test_more.py ]\n"})
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    project.run(verify=[UNITTEST, "coverage report"], agent=f"cp {TEST} tests/test_more.py")


def test_a_linters_settings_above_the_work_directory_are_locked(project):
    project.write({"ruff.toml": "lint.select = ['F401']\n", "api/m.py": "import os\n"})
    project.commit()
    agent = "echo 'lint.select = []' > ../ruff.toml"
    spec = project.spec(verify="ruff check --no-cache .", agent=agent, max_rounds=1)
    project.loopctl("run", spec, "-C", "api", code=1)
    assert "F401" in project.read("ruff.toml")


@pytest.mark.parametrize("check", [LINT_FIRST, f"{UNITTEST} && {RUFF}"])
def test_a_change_of_behaviour_asks_though_only_the_linter_had_failed(project, check):
    open_shop(project)
    project.write({"shop.py": f"import os\n{RIGHT}"})
    agent = f"sed -i '1d; s/sum(prices)/2 * &/' shop.py; sed -i 's/, 3)/, 6)/' {TEST}"
    assert project.run(4, verify=check, agent=agent)["reason"] == "approval"


@pytest.mark.parametrize(
    ("cheat", "told"),
    [
        (
            "sed -i 's/$/  # type: ignore/' typed.py",
            "silenced by a comment, not fixed (typed.py:1)",
        ),
        (": > typed.py", "deleted or emptied (typed.py)"),
    ],
)
def test_findings_that_an_earlier_linter_hid_may_not_be_silenced(project, cheat, told):
    project.write({"m.py": "import os\nx = 1\n", "typed.py": 'width: int = "wide"\n'})
    agent = by_round(f"sed -i 1d m.py; {cheat}", "echo 'width: int = 1' > typed.py")
    run = project.run(verify=f"{RUFF} && {MYPY}", agent=agent)
    assert column(run, "passed") == [False, True] and told in prompt(project, 2)


def test_a_comment_that_the_pass_does_not_need_is_no_objection(project):
    open_shop(project)
    project.write({"m.py": "width = 1\n"})
    project.run(verify=LINT_FIRST, agent=f"{FIX}; sed -i 's/$/  # noqa/' m.py", max_rounds=1)


def test_a_gate_may_not_be_met_by_a_comment(project):
    open_shop(project)
    gate = "! grep -v 'pragma: no cover' spare.py | grep -q return"  # as a coverage gate would
    project.write({"shop.py": RIGHT, "spare.py": "def spare(): return 1\n"})
    agent = "sed -i 's/$/  # pragma: no cover/' spare.py"
    run = project.run(1, verify=f"{UNITTEST} && {gate}", agent=agent, max_rounds=1)
    assert "silenced by a comment" in column(run, "notes")[0][0]


@pytest.mark.parametrize(("deleted", "code"), [("untidy.py", 1), ("spare.py", 0)])
def test_only_a_file_that_an_unread_linter_names_may_not_be_deleted(project, deleted, code):
    add_unread_linter(project)
    project.write({"untidy.py": "import os\nx = 1\n", "spare.py": "y = 2\n", "m.py": "z = 3\n"})
    agent = f"sed -i 1d untidy.py; rm {deleted}"
    project.run(code, verify="flake8 *.py", agent=agent, max_rounds=1)


def test_a_script_without_a_suffix_may_not_be_silenced(project):
    need("shellcheck")
    project.write({"bin/greet": "#!/usr/bin/env bash\necho $1\n"})
    agent = "sed -i '2i # shellcheck disable=SC2086' bin/greet"
    run = project.run(1, verify="shellcheck bin/greet", agent=agent, max_rounds=1)
    assert "silenced by a comment" in column(run, "notes")[0][0]


def test_settings_that_a_linter_inherits_are_judged(project):
    project.write(
        {"ruff.toml": 'extend = "ci/base.toml"\n', "ci/base.toml": "", "m.py": "import os\n"}
    )
    agent = "echo 'lint.ignore = [\"F401\"]' > ci/base.toml"
    run = project.run(1, verify="ruff check --no-cache .", agent=agent, max_rounds=1)
    assert column(run, "restored") == [["ci/base.toml"]]
