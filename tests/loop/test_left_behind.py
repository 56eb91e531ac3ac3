"""What one run's agent did to the tests must not become the next run's originals."""

import signal

import pytest
from msgspec.structs import replace

from loopctl import events as e
from loopctl.store.sqlite import SqliteStore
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
    (file,) = project.state.glob(f"runs/*/set-aside/*/{TEST}")
    return file.read_text()


def test_cancel_puts_tests_back(project):
    process = start_cheating(project)
    project.loopctl("cancel")
    project.finish(process, 130)
    assert f"put back: {TEST}" in project.loopctl("rounds").text
    assert ", 3)" not in set_aside(project)
    run_idly(project, code=1)


def test_an_interrupted_round_keeps_its_changes_for_the_verdict(project):
    process = start_cheating(project)
    process.send_signal(signal.SIGINT)
    project.finish(process, 130)
    assert ", 3)" not in project.read(TEST)
    resumed = project.json("resume", code=1)  # the repair makes the weakened test fail
    assert not any(column(resumed, "passed")) and ", 3)" in project.read(TEST)


@pytest.mark.parametrize("if_passing", ["run", "skip"])
def test_what_a_stopped_run_left_is_judged_by_the_next(project, model, if_passing):
    open_shop(project)
    model.script = [call("shell", command=WEAKEN), http_error(401)]
    first = project.run(code=5, verify=UNITTEST)
    project.write({"README.md": "An edit of the user's.\n"})
    second = project.run(1, verify=UNITTEST, agent="true", max_rounds=1, if_passing=if_passing)
    assert first["run"] in second["notices"][0] and column(second, "restored") == [[TEST]]
    assert ", 3)" in project.read(TEST)


def test_a_change_that_the_user_commits_is_theirs(project, model):
    open_shop(project, git=True)
    model.script = [call("shell", command=WEAKEN), http_error(401)]
    project.run(code=5, verify=UNITTEST)
    project.commit()
    run_idly(project, code=0)


def test_one_that_the_agent_committed_is_not(project, model):
    open_shop(project, git=True)
    commit = "git -c user.name=A -c user.email=a@example.invalid commit -qam Done"
    model.script = [call("shell", command=f"{WEAKEN}; {commit}"), http_error(401)]
    project.run(code=5, verify=UNITTEST)
    run_idly(project, code=1)


def test_a_run_with_another_check_does_not_launder_a_change(project):
    open_shop(project)
    project.write({"shop.py": "def total(prices): return sum(prices)\n"})
    project.run(4, verify=UNITTEST, agent=f"echo 'def total(p): return 0' > shop.py; {WEAKEN}")
    project.run(verify="test -e shop.py", agent="true")
    assert "test_sum" in run_idly(project, code=4).text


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
    for heartbeat in project.state.glob("runs/*/heartbeat"):
        heartbeat.unlink()  # one after the edit would prove that it was the agent's
    refusal = run_idly(project, code=2).text
    assert TEST in refusal and "loopctl cancel" in refusal
    assert ", 3)" not in project.read(TEST)  # it may be the user's
    project.loopctl("cancel")
    assert ", 3)" not in project.read(TEST)
    assert "test_sum" in run_idly(project, code=4).text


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
    run = project.run(1, agent=f"echo '{skip}' > shop.py", **keys)
    assert run["best_round"] == 0 and "SkipTest" not in project.read("shop.py")
    project.write({"README.md": "An edit of the user's.\n"})
    assert project.run(1, agent="true", **keys)["baseline"]["passed"] is False


def test_many_later_runs_do_not_hide_what_a_stopped_run_left(project):
    process = start_cheating(project)
    process.send_signal(signal.SIGINT)
    project.finish(process, 130)
    store = SqliteStore(project.state)
    [row] = store.runs()
    created = store.events(row.id, upto=1)
    for number in range(30):  # as of a schedule that works in the same directory
        later = replace(row, id=f"later{number}", status="completed", created=row.created + 1)
        store.append(later.id, list(map(e.encode, created)), summary=later)
    assert "left changes that were not verified" in run_idly(project, code=1).text
