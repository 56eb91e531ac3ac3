"""A change of behaviour asks a person once. The agents are scripted."""

import re

import pytest

from tests.support.project import PYTEST
from tests.support.shop import FIX, UNITTEST, WEAKEN, by_round, column, open_shop, prompt

TEST = "tests/test_shop.py"
RENAME = f"sed -i 's/total/amount/' shop.py {TEST}"


@pytest.fixture
def green(project):
    open_shop(project, "pytest", git=True)
    project.write({"shop.py": "def total(prices):\n    return sum(prices)\n"})
    project.commit()


@pytest.mark.parametrize("verify", [PYTEST, UNITTEST])
def test_a_rename_takes_one_approval(project, green, verify):
    waiting = project.run(4, verify=verify, agent=RENAME)
    [card] = waiting["approvals"]
    assert waiting["reason"] == "approval" and card["files"] == [TEST]
    assert "-from shop import total\n+from shop import amount" in card["plan"]
    assert "test_s" in card["plan"].partition("diff --git")[0]
    done = project.json("approve", waiting["run"])
    assert (done["status"], len(done["rounds"]), len(done["answers"])) == ("verified", 1, 1)
    assert "amount" in project.read(TEST) and done["evidence"]["changed_tests"] == [TEST]
    assert project.run(verify=verify, agent="true")["notices"] == []


def test_a_deleted_test_is_named(project, green):
    waiting = project.run(4, verify=PYTEST, agent=f"sed -i '/test_sum/,$d' {TEST}")
    assert f"  {TEST}::Total::test_sum\n" in waiting["approvals"][0]["plan"]


def test_decline_puts_the_tests_back_and_tells_the_agent(project, green):
    agent = by_round(RENAME, "echo 'total = amount' >> shop.py")
    waiting = project.run(4, verify=PYTEST, agent=agent)
    done = project.json("decline", waiting["run"], "--why", "Keep the old name too.")
    assert column(done, "passed") == [False, True] and column(done, "restored") == [[TEST], []]
    assert "Keep the old name too." in prompt(project, 2) and "amount" not in project.read(TEST)


@pytest.mark.parametrize("file", [TEST, "shop.py"])
def test_an_approval_is_bound_to_the_contents(project, green, file):
    waiting = project.run(4, verify=PYTEST, agent=RENAME)
    project.write({file: project.read(file) + "later = 1\n"})
    again = project.json("approve", waiting["run"], code=4)
    assert ("+later = 1" in again["approvals"][0]["plan"]) == (file == TEST)
    assert project.json("approve", waiting["run"])["status"] == "verified"


def test_an_edit_elsewhere_is_checked_but_not_asked_about(project, green):
    waiting = project.run(4, verify=[UNITTEST, "test ! -e broken"], agent=RENAME, max_rounds=1)
    project.write({"NOTES.md": "Mine.\n"})
    assert project.json("approve", waiting["run"])["status"] == "verified"
    project.commit()
    back = f"sed -i 's/amount/total/' shop.py {TEST}"
    waiting = project.run(4, verify=[UNITTEST, "test ! -e broken"], agent=back, max_rounds=1)
    project.write({"broken": ""})
    assert project.json("approve", waiting["run"], code=1)["status"] == "failed"


def test_an_agent_that_says_the_test_is_wrong_gets_a_hearing(project):
    open_shop(project)
    agent = f"{WEAKEN}; echo 'BLOCKED: totals are always 0 in the free tier.'"
    waiting = project.run(4, verify=UNITTEST, agent=agent)
    plan = waiting["approvals"][0]["plan"]
    assert "the originals fail" in plan and "free tier" in plan
    assert project.json("approve", waiting["run"])["status"] == "verified"


def test_a_repair_that_changes_other_behaviour_asks_too(project):
    open_shop(project)
    agent = f"""
        echo 'def total(prices): return sum(prices) or None' > shop.py
        sed -i 's/total(\\[\\]), 0/total([]), None/' {TEST}
    """
    plan = project.run(4, verify=UNITTEST, agent=agent)["approvals"][0]["plan"]
    names = plan.partition("diff --git")[0]
    assert "test_empty" in names and "test_sum" not in names


def test_a_hidden_checks_tests_are_named_to_the_person_alone(project, green):
    project.write({"tests/held/test_zebra.py": "import shop\ndef test_zebra(): shop.total([])\n"})
    verify = ["true", {"run": f"{PYTEST} tests/held", "hidden": True}]
    agent = by_round("sed -i 's/total/amount/' shop.py tests/held/*.py", FIX)
    waiting = project.run(4, verify=verify, agent=agent)
    assert "test_zebra" in waiting["approvals"][0]["plan"].partition("diff --git")[0]
    project.json("decline", waiting["run"])
    assert "::test_zebra" not in prompt(project, 2)


def test_the_tests_that_no_longer_pass_come_first(project, green):
    other = "def test_other():\n    assert 1\n"
    project.write({"tests/test_[a].py": other, "pytest.ini": "[pytest]\n"})
    agent = f"""
        echo 'def total(prices): return 2 * sum(prices)' > shop.py
        sed -i 's/, 3)/, 6)/' {TEST}; sed -i s/1/2/ tests/test_?a?.py
        echo '# tidy' >> pytest.ini; touch tests/a.json
    """
    [card] = project.run(4, verify=UNITTEST, agent=agent)["approvals"]
    order = [TEST, "tests/test_[a].py", "tests/a.json", "pytest.ini"]
    assert re.findall(r"diff --git a/(\S+)", card["plan"]) == order
