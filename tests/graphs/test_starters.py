"""The graphs that ship with loopctl, and the manual's first example. The models are scripted."""

import json

import pytest

from tests.graphs.helpers import asked, statuses
from tests.support.model_server import say

DIFF = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new \n"


def choosing(choice, confidence=0.9):
    return f"echo '{json.dumps({'choice': choice, 'confidence': confidence})}'"


def test_review_each(project, model):
    project.write({"a.py": "", "src/é b.py": "", "c.txt": ""})
    project.commit()
    model.script = lambda request: say(f"On {request.prompt.split(' for ')[0]}")
    project.loopctl("new", "mine", "--from", "review-each")
    run = project.json("run", "mine")
    assert list(statuses(run))[-1] == "merge" and len(model.requests) == 3
    assert "On Review a.py\n\n## src/é b.py\nOn Review src/é b.py" in model.requests[-1].prompt


def test_triage(project):
    def triage(agent, code):
        args = ("run", "triage", "-i", "ticket=It crashes", "--agent-command", agent)
        return project.json(*args, code=code)

    run = triage(choosing("bug"), 0)
    assert (run["result"]["route"], list(statuses(run))) == ("bug", ["classify", "bug"])
    assert asked(triage(choosing("bug", 0.3), 4)) == ["hand-over"]
    assert project.json("approve", "triage")["result"] == {"route": "person"}


def test_approval_chain(project):
    agent = f"if grep -q 'for finance'; then {choosing('reject')}; else {choosing('approve')}; fi"
    args = ("run", "approval-chain", "-i", "claim=Taxi, $40", "--agent-command", agent, "-i")
    run = project.json(*args, "order=compliance,finance,manager")
    assert list(statuses(run)) == ["compliance", "finance"]
    assert (run["result"]["approved"], run["result"]["by"]) == (False, "finance")
    assert project.json(*args, "order=manager")["result"]["approved"]
    project.loopctl(*args, "order=boss", code=2)


def propose(project, check, code, meddling=""):
    """In a folder below the repository's top, where plain `git apply` would skip the file."""
    project.write({"app/a.txt": "old\n", "../reply": json.dumps({"summary": "S", "diff": DIFF})})
    project.commit()
    inputs = ("-i", "change=Renew it", "-i", f"check={check}")
    agent = ("--agent-command", f"{meddling}cat ../../reply")
    return project.json("run", "propose-ask-apply", "-C", "app", *inputs, *agent, code=code)


@pytest.mark.parametrize(("check", "code", "text"), [("true", 0, "new \n"), ("false", 1, "old\n")])
def test_propose_ask_apply(project, check, code, text):
    [card] = propose(project, check, 4)["approvals"]
    assert DIFF in card["plan"] and card["files"] == ["a.txt"]
    assert project.git("status", "--porcelain") == ""
    run = project.json("approve", "propose-ask-apply", code=code)
    assert statuses(run)["apply"] == ("compensated" if code else "done")
    assert project.read("app/a.txt") == text


def test_an_agent_that_edits_before_approval_fails_the_run(project):
    run = propose(project, "true", 1, "touch extra; ")
    assert "before any approval" in run["message"] and "ask" not in statuses(run)
