"""Taking finished steps back, and going on afterwards."""

import pytest

from tests.graphs.helpers import statuses

TWO = """
    g.step("a", note, "a", undo=undo)
    g.step("b", note, "b", undo={undo})
    {end}
"""
UNDONE = ["a", "b", "undo b", "undo a"]


@pytest.mark.parametrize(("command", "code"), [("decline", 1), ("cancel", 0)])
def test_a_waiting_run_is_undone_when_it_is_declined_or_cancelled(flow, command, code):
    flow.run(TWO.format(undo="undo", end="g.approve('ask', '?')"), code=4)
    run = flow.then(command, code=code)
    assert run["status"] == ("failed" if code else "cancelled")
    assert statuses(run)["a"] == statuses(run)["b"] == "compensated"
    assert flow.effects == UNDONE


def test_a_live_run_is_undone_when_it_is_cancelled(flow, project):
    end = "g.sh('long', 'echo started >> ../effects; sleep 600')"
    process = flow.start(TWO.format(undo="undo", end=end))
    flow.wait_for("started")
    flow.then("cancel")
    assert project.finish(process, 130).json["status"] == "cancelled"
    assert flow.effects[3:] == UNDONE[2:]


def test_a_crashed_run_is_undone_when_it_is_cancelled(flow, project):
    project.finish(flow.start(TWO.format(undo="undo", end="g.step('c', crash_once)")), -9)
    assert flow.then("cancel")["status"] == "cancelled"
    assert flow.effects == UNDONE


def test_undoing_goes_on_after_a_crash_even_if_the_code_no_longer_fails(flow, project):
    end = "assert not first('failed')\n    g.step('c', note, 'c')"
    process = flow.start(TWO.format(undo="lambda result: (undo(result), crash_once())", end=end))
    project.finish(process, -9)
    assert statuses(flow.then("resume", code=4))["b/undo"] == "needs_review"
    assert flow.then("resume", "--skip", "b/undo", code=1)["status"] == "failed"
    assert flow.effects == UNDONE


@pytest.mark.parametrize(("command", "code"), [("decline", 1), ("cancel", 130)])
def test_a_failing_undo_is_named_holds_up_no_other_and_can_be_retried(flow, command, code):
    flow.run(TWO.format(undo="lambda _: fail_once('undo b')", end="g.approve('ask', '?')"), code=4)
    run = flow.then(command, code=code % 130)
    assert "Not undone: b/undo" in run["message"]
    assert [statuses(run)[key] for key in "ab"] == ["compensated", "done"]
    assert statuses(flow.then("resume", "--retry", "b/undo", code=code))["b"] == "compensated"
    assert flow.effects == ["a", "b", "undo a", "undo b"]


def test_a_retry_makes_compensated_branches_again_under_new_idempotency_keys(flow):
    body = """
        def make(name):
            if name == "bad":
                return fail_once(name)
            return note(name, current_step().idempotency_key)
        def branch(g, name):
            g.step("plain", note, f"plain {name}", idempotent=True)
            return g.step("make", make, name, undo=undo)
        return g.map("m", ["good", "bad"], branch, limit=1)
    """
    flow.run(body, code=1)
    new = flow.then("resume", "--retry", "m")["result"][0]
    old = flow.effects[1].split()[1]
    assert old != new
    assert flow.effects[3:] == [f"undo {old}", f"good {new}", "bad"]


def test_a_retry_does_not_build_on_what_was_taken_back(flow):
    body = """
        slot = g.step("reserve", lambda: "old" if first("reserved") else "new", undo=undo)
        g.step("mail", note, "mail")
        g.step("use", note, "use", slot)
        g.step("safe", note, "safe", idempotent=True)
        said = g.agent("say", slot).text
        hidden = g.step("hidden", lambda: note("hidden", slot))
        g.step("end", fail_once, "end")
        return [said, hidden]
    """
    flow.run(body, "--agent-command", "cat", code=1)
    assert flow.then("resume", "--retry", "end", code=4)["at"] == "hidden"
    assert flow.then("resume", "--retry", "hidden")["result"] == ["new", "new"]
    assert flow.effects[4:] == ["undo old", "use new", "safe", "hidden new", "end"]
