"""An agent that says that it is blocked, or refuses, is not paid to fail again."""

import pytest

from tests.support.replies import say
from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop, prompt


@pytest.mark.parametrize("line", ["BLOCKED: no database.", "  **BLOCKED:** no database."])
def test_the_run_waits_and_goes_on_when_it_is_resumed(project, line):
    open_shop(project)
    agent = by_round(f"echo 'I looked.'; echo '{line}'", FIX)
    waiting = project.run(4, verify=UNITTEST, agent=agent, max_rounds=1)
    assert (waiting["status"], waiting["reason"]) == ("waiting", "blocked")
    assert waiting["message"] == "BLOCKED: no database." and "BLOCKED:" in prompt(project, 1)
    assert column(project.json("resume"), "passed") == [False, True]


def test_a_round_that_repaired_the_check_is_verified_all_the_same(project):
    open_shop(project)
    project.run(verify=UNITTEST, agent=f"{FIX}; echo 'BLOCKED: on something else.'")


def test_a_check_that_passed_anyway_is_no_reason_to_be_verified(project):
    assert project.run(4, verify="true", agent="echo 'BLOCKED: no key.'")["reason"] == "blocked"


def test_an_agent_that_repeats_its_prompt_is_not_blocked(project):
    project.run(1, verify="false", agent="cat; echo 'I am not BLOCKED: yet.'", max_rounds=1)


def test_a_refusal_ends_the_loop(project, model):
    model.script = [say("No.", stop_reason="refusal")]
    run = project.run(1, verify="false")
    assert (run["reason"], len(run["rounds"])) == ("refused", 1)
