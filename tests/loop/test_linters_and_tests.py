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


def test_a_person_is_asked_where_the_linter_is_started_by_its_path(project):
    open_untidy_shop(project, is_mended=True)
    project.write({"../bin/flake8": UNREAD_LINTER})
    project.run(4, verify=f"../bin/flake8 tests/*.py && {UNITTEST}", agent=TIDY)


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
