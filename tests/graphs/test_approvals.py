"""Waiting for a person, and what their answer is good for."""

import time
from datetime import datetime

import pytest

from tests.graphs.helpers import asked, on_terminal, statuses
from tests.support.project import wait_for

ASK = "g.approve('ask', 'Ship it?', files=['docs', 'a.txt']); g.step('ship', note, 'ship')"


def test_the_card_and_the_record_of_the_answer(flow, project):
    run = flow.run(ASK, code=4)
    assert (run["status"], run["reason"], statuses(run)) == (
        "waiting",
        "approval",
        {"ask": "waiting"},
    )
    card = project.loopctl("approvals").stdout
    assert all(text in card for text in (run["run"], "Ship it?", "a.txt", "Expires"))
    [answer] = flow.then("approve", "ask", "--why", "Read it")["answers"]
    assert (answer["approved"], answer["why"]) == (True, "Read it")
    assert "@" in answer["by"] and datetime.fromisoformat(answer["at"])
    assert flow.effects == ["ship"]
    project.loopctl("approve", "flow", code=2)


def test_no_handler_gets_past_a_waiting_approval(flow):
    body = """
        def ask(g):
            g.approve("ask", "?")
        def swallow(kind, then):
            def branch(g):
                try:
                    ask(g)
                except kind:
                    pass
                return then(g)
            return branch
        def cleans_up(g):
            try:
                ask(g)
            finally:
                g.step("act", note, "finally")
        g.parallel(
            "p",
            exception=swallow(Exception, lambda g: g.step("act", note, "exception")),
            base=swallow(BaseException, lambda g: g.step("act", note, "base")),
            returns=swallow(BaseException, lambda g: None),
            raises=swallow(BaseException, lambda g: boom()),
            step=lambda g: g.step("outer", lambda: swallow(BaseException, lambda g: 1)(g)),
            cleans=cleans_up,
        )
    """
    run = flow.run(body, code=4)
    assert len(asked(run)) == 6
    assert set(statuses(run).values()) == {"waiting"}
    assert flow.effects == []
    swallowed = "try:\n    g.approve('ask', '?')\nexcept BaseException:\n    return 'done'"
    assert flow.run(swallowed, code=4)["result"] is None


def test_a_decline_is_never_retried(flow, project):
    body = "g.map('m', [1], lambda g, _: g.step('o', lambda: g.approve('ask', '?'), retries=3))"
    flow.run(body, code=4)
    run = flow.then("decline", "ask", code=1)
    assert (run["reason"], statuses(run)["m/1/o/ask"]) == ("declined", "declined")
    for key in ("m", "m/1/o", "m/1/o/ask"):
        assert "declined" in project.loopctl("resume", "--retry", key, code=2).stderr


def test_an_answer_is_picked_up_while_other_branches_work(flow, project):
    flow.write("g.map('m', [1], lambda g, _: g.approve('ask', '?'))", name="child")
    process = flow.start("""
        def asks(g):
            g.call("child", "child")
            return g.step("act", note, "acted")
        def works(g):
            return g.step("work", until, "acted")
        g.parallel("p", asks=asks, works=works)
    """)
    [card] = wait_for(lambda: project.json("approvals"))
    assert card["key"] == "p/asks/child/m/1/ask"
    assert flow.then("approve")["status"] == "completed"
    project.finish(process, 0)


def test_waiting_branches_leave_room_under_the_limit(flow, project):
    body = """
        def branch(g, n):
            try:
                g.approve("ask", {"item": n})
            except Declined:
                return "no"
            return g.step("act", note, n)
        return g.map("m", [1, 2, 3], branch, limit=1)
    """
    assert asked(flow.run(body, code=4)) == ["m/1/ask", "m/2/ask", "m/3/ask"]
    assert "Name one" in project.loopctl("approve", "flow", code=2).stderr
    flow.then("approve", "m/3/ask", code=4)
    assert flow.effects == ["3"]
    flow.then("decline", "m/2/ask", code=4)
    assert flow.then("approve")["result"] == [1, "no", 3]


def test_a_file_that_changes_after_asking_voids_the_answer(flow, project):
    project.write({"a.txt": "1"})
    flow.run(ASK, code=4)
    for change in ({"a.txt": "2"}, {"docs/new.md": ""}):
        project.write(change)
        assert asked(flow.then("approve", code=4)) == ["ask"]
    assert flow.effects == []
    flow.then("approve")


def test_a_file_that_changes_after_the_answer_voids_it(flow, project):
    body = """
        if (ROOT / "armed").exists():
            crash_once()
        g.approve("ask", "?", files=["a.txt"])
        g.step("ship", note, "ship")
    """
    flow.run(body, code=4)
    flow.signal("armed")
    project.loopctl("approve", "flow", code=-9)
    project.write({"a.txt": "changed"})
    assert asked(flow.then("resume", code=4)) == ["ask"]
    assert flow.effects == []


LATER = """
    g.approve("first", "?", files=["a.txt"])
    g.step("own", lambda: Path("a.txt").write_text("own"), undo=undo)
    g.approve("second", "?")
    g.step("ship", note, "ship")
"""


def test_the_runs_own_later_step_may_change_a_bound_file(flow):
    flow.run(LATER, code=4)
    assert asked(flow.then("approve", code=4)) == ["second"]
    flow.then("approve")


@pytest.mark.parametrize(("answer", "effects"), [("approve", ["ship"]), ("decline", ["undo 3"])])
def test_a_used_approval_is_asked_again_when_its_file_changes(flow, project, answer, effects):
    flow.run(LATER, code=4)
    flow.then("approve", code=4)
    project.write({"a.txt": "someone else's"})
    assert asked(flow.then("approve", "second", code=4)) == ["first"]
    flow.then(answer, "first", code=int(answer == "decline"))
    assert flow.effects == effects


def test_another_branch_may_not_change_a_bound_file(flow, project):
    body = """
        def asks(g):
            g.approve("ask", "?", files=["a.txt"])
            if first("approved"):
                until("changed")
            g.map("m", [1], lambda g, _: g.step("ship", note, "ship"))
        def meddles(g):
            if (ROOT / "armed").exists():
                until("approved")
                g.sh("meddle", "echo x > a.txt; touch ../changed")
        g.parallel("p", asks=asks, meddles=meddles)
    """
    flow.run(body, code=4)
    flow.signal("armed")
    assert asked(flow.then("approve", code=4)) == ["p/asks/ask"]
    assert flow.effects == []
    flow.then("approve")
    assert flow.effects == ["ship"]


def test_a_retry_is_held_to_the_approved_files(flow, project):
    flow.run("g.approve('ask', '?', files='a.txt'); g.step('ship', fail_once, 'ship')", code=4)
    flow.then("approve", code=1)
    project.write({"a.txt": "changed"})
    assert asked(flow.then("resume", "--retry", "ship", code=4)) == ["ask"]
    assert flow.effects == []


def test_a_late_answer_does_not_count(flow, project):
    body = "g.approve('ask', '?', expires=60 if (ROOT / 'again').exists() else 1); note('ship')"
    run = flow.run(body, code=None)
    deadline = time.time() + 1
    wait_for(lambda: time.time() > deadline)
    assert project.json("approvals") == []
    if run["status"] == "waiting":  # on a slow machine it expires before the process ends
        run = flow.then("approve", code=1)
    assert (run["reason"], statuses(run), run["answers"]) == ("expired", {"ask": "expired"}, [])
    flow.signal("again")
    assert asked(flow.then("resume", "--retry", "ask", code=4)) == ["ask"]
    assert flow.effects == []


def test_a_runs_own_agents_cannot_answer_or_steer_it(flow, project):
    agent = """
        until loopctl approvals | grep -q Expires; do :; done
        bare="env -i PATH=$PATH LOOPCTL_HOME=$LOOPCTL_HOME"
        loopctl approve flow; echo $?
        $bare loopctl approve flow; echo $?
        ($bare sh -c 'loopctl approve flow; echo $? > orphan' &)
        until [ -s orphan ]; do sleep 0.05; done; cat orphan
        $bare loopctl resume flow --skip p/a/ask; echo $?
    """
    body = """
        def works(g):
            note(*g.agent("try", "Go.").text.split())
        g.parallel("p", a=lambda g: g.approve("ask", "?"), b=works)
    """
    assert flow.run(body, "--agent-command", agent, code=4)["answers"] == []
    assert flow.effects == ["2 2 2 2"]


def test_a_command_left_by_a_crashed_run_cannot_skip_its_step(flow, project):
    project.finish(flow.start("g.step('pay', crash_once)"), -9)
    env = {"LOOPCTL_RUN": flow.then("show")["run"]}
    assert "own agents" in project.loopctl("resume", "--skip", "pay", env=env, code=2).stderr


@pytest.mark.parametrize(("answers", "code"), [(["y", "yes"], 0), (["y", "n"], 1), ([""], 4)])
def test_a_terminal_is_asked_in_place(flow, project, answers, code):
    path = flow.write("g.approve('a', 'First plan'); g.approve('b', '?'); note('ship')")
    assert "First plan" in on_terminal(project, ["run", path], "Approve?", answers, code)
    assert flow.effects == ["ship"] * (code == 0)
