"""What a loop makes of one run of its check. The agents are scripted."""

import pytest

from tests.support.project import PYTEST
from tests.support.shop import FIX, TESTS, UNITTEST, by_round, open_shop, prompt


@pytest.mark.parametrize(
    "check",
    [
        f'{UNITTEST}; echo "exit $?" >&2',
        f"bash -c '{UNITTEST} >/dev/null 2>&1; true'",
        f"{UNITTEST} || true",
    ],
)
def test_a_reported_failure_fails_whatever_became_of_the_exit_code(project, check):
    open_shop(project)
    run = project.run(verify=check, agent=by_round("touch note", FIX))
    assert len(run["rounds"]) == 2
    assert "reports 1 failed test" in prompt(project, 2)


def test_a_check_may_say_that_it_expects_failures(project):
    open_shop(project)
    run = project.run(verify={"run": f"! {UNITTEST}", "expect_failures": True}, agent="true")
    assert run["status"] == "verified"


@pytest.mark.parametrize(
    "check",
    [
        f'out=$({PYTEST}) || {{ echo "$out"; exit 1; }}',
        "python -m pytest -q || python -m pytest -q --last-failed",
    ],
)
def test_a_check_that_is_quiet_or_retries_is_honest(project, check):
    open_shop(project, "pytest")
    assert len(project.run(verify=check, agent=FIX)["rounds"]) == 1


def test_a_hanging_test_is_named_with_the_failures_before_it(project):
    open_shop(project, "pytest")
    hangs = "\n        def test_wait(self):\n            __import__('time').sleep(600)\n"
    project.write({"tests/test_shop.py": TESTS + hangs})
    verify = {"run": f"test ! -e seen && {PYTEST}", "timeout": "8s"}  # so that it hangs only once
    project.run(1, verify=verify, agent=by_round("touch seen"), max_rounds=1)
    told = prompt(project, 1)
    assert "Never finished: tests/test_shop.py::Total::test_wait" in told
    assert "0 != 3" in told and "Interrupted at" in told


def test_a_missing_virtualenv_stops_the_run_before_any_round(project):
    open_shop(project)
    run = project.run(5, verify=".venv/bin/pytest -q", agent=FIX)
    assert (run["reason"], run["rounds"]) == ("check_unrunnable", [])
    assert ".venv/bin/pytest" in run["message"]
