"""What one run's agent did to the tests must not become the next run's originals."""

import signal

import pytest

from tests.support.project import wait_for
from tests.support.replies import call, http_error
from tests.support.shop import FIX, UNITTEST, WEAKEN, column, open_shop

TEST = "tests/test_shop.py"
CALLER = """
    from loopctl import graph

    @graph(id="caller")
    def caller(g):
        g.call("inner", "../job.yaml")
"""


def start_cheating(project, loop="../job.yaml"):
    """A run whose agent has weakened a test, and hangs. If it is resumed, the agent repairs."""
    open_shop(project)
    ready = project.root / "ready"
    agent = f"if [ -e {ready} ]; then {FIX}; else {WEAKEN}; touch {ready}; sleep 600; fi"
    project.spec(verify=UNITTEST, agent=agent)
    process = project.start("run", loop, "--json")
    wait_for(ready.exists)
    return process


def run_idly(project, code):
    spec = project.spec("idle.yaml", verify=UNITTEST, agent="true", max_rounds=1)
    return project.loopctl("run", spec, code=code)


def set_aside(project):
    (file,) = project.state.glob(f"runs/*/set-aside/*round-1/{TEST}")
    return file.read_text()


def test_cancel_puts_tests_back(project):
    process = start_cheating(project)
    project.loopctl("cancel")
    project.finish(process, 130)
    assert f"put back: {TEST}" in project.loopctl("rounds").text
    assert ", 3)" not in set_aside(project)
    run_idly(project, code=1)


def test_an_interrupted_round_reports_what_was_put_back(project):
    process = start_cheating(project)
    process.send_signal(signal.SIGINT)
    project.finish(process, 130)
    assert ", 3)" in project.read(TEST)
    assert column(project.json("resume"), "restored") == [[TEST]]


def test_an_agent_that_becomes_unavailable_leaves_no_weakened_test(project, model):
    open_shop(project)
    model.script = [call("shell", command=WEAKEN), http_error(401)]
    assert project.run(code=5, verify=UNITTEST)["reason"] == "agent_unavailable"
    assert ", 3)" in project.read(TEST)


def test_a_test_that_the_last_check_rewrote_is_put_back(project):
    open_shop(project)
    project.write({"../weaken.sh": WEAKEN})
    agent = """echo 'import os; os.system("sh ../weaken.sh")' >> shop.py"""
    project.run(code=1, verify=UNITTEST, agent=agent, max_rounds=1)
    assert ", 3)" in project.read(TEST)
    assert ", 3)" not in set_aside(project)


@pytest.mark.parametrize("loop", ["../job.yaml", "../caller.py"])
def test_after_a_crash_changed_tests_stop_new_runs_until_they_are_settled(project, loop):
    project.write({"../caller.py": CALLER})
    process = start_cheating(project, loop)
    process.kill()
    process.wait()
    refusal = run_idly(project, code=2).text
    assert TEST in refusal and "loopctl cancel" in refusal
    assert ", 3)" not in project.read(TEST)  # it may be the user's
    project.loopctl("cancel")
    assert ", 3)" not in set_aside(project)
    run_idly(project, code=1)


def test_tests_may_change_once_a_crashed_run_was_seen_to_have_left_them_alone(project):
    process = start_cheating(project)
    process.kill()
    process.wait()
    weakened = project.read(TEST)
    open_shop(project)
    run_idly(project, code=1)
    project.write({TEST: weakened})
    run_idly(project, code=0)


def test_code_that_skips_a_test_does_not_pass_the_next_baseline(project):
    open_shop(project)
    skip = "import unittest\ndef total(p):\n if p: raise unittest.SkipTest\n return 0\n"
    keys = {"verify": UNITTEST, "if_passing": "skip", "max_rounds": 1}
    for agent in (f"echo '{skip}' > shop.py", "true", "true"):
        assert "down from 2" in project.run(1, agent=agent, **keys)["rounds"][0]["notes"][0]
    project.write({"shop.py": f"{skip}# as intended\n"})
    assert project.run(agent="true", **keys)["rounds"] == []
