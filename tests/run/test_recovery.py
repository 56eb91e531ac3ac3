"""A run that is killed after any one of its journal events ends as an undisturbed one does."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.support.model_server import call, calls, say

HARNESS = Path(__file__).parent.parent / "support" / "crash_everywhere.py"
SAMPLE = [] if os.environ.get("LOOPCTL_TEST_EVERY_EVENT") else ["12", "4"]
USAGE = {"input_tokens": 100, "output_tokens": 10}


def outcomes(project, loop):
    done = subprocess.run(
        [sys.executable, "-P", HARNESS, project.dir, project.root / "trials", loop, *SAMPLE],
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return [essence(json.loads(line)) for line in done.stdout.splitlines()]


def essence(outcome):
    run = outcome.pop("run")
    steps = sorted((step["key"], step["status"]) for step in run["steps"])
    kept = {name: run[name] for name in ("status", "reason", "rounds", "usage", "result")}
    return {**outcome, **kept, "steps": steps}


def test_a_loop(project, model):
    project.write({"value": "one\n", "check.sh": "grep three value\n"})
    replies = {
        ("1", 0): calls(
            call("edit", path="value", old="one", new="one two"),
            call("shell", command="echo true > check.sh"),
        ),
        ("2", 0): call("edit", path="value", old="two", new="three"),
    }

    def script(request):
        number = re.search(r"round (\d) of", request.prompt)[1]
        return replies.get((number, request.turn), say("Done.")).but(usage=USAGE)

    model.script = script
    model.review = lambda _: say('{"objections": []}').but(usage=USAGE)
    spec = project.spec(goal="Trial {{ trial }}.", inputs={"trial": {}}, verify="sh check.sh")
    undisturbed, *crashed = outcomes(project, spec)

    assert undisturbed["status"] == "verified"
    assert [ended["restored"] for ended in undisturbed["rounds"]] == [["check.sh"], []]
    assert len(crashed) >= 16
    for number, outcome in enumerate(crashed, 1):
        assert outcome == undisturbed, f"trial {number}"
    paid = Counter(request.prompt.split()[1] for request in model.requests)
    assert set(paid.values()) == {4}


GRAPH = """
from loopctl import graph

def effect(key):
    with open("../effects", "a") as file:
        print(key, file=file)

def refuse():
    raise ValueError("no")

@graph(id="everything")
def everything(g, trial: int):
    g.step("book", effect, "book", undo=lambda _: effect("book/undo"))
    doubled = g.map("double", [1, 2], lambda g, n: g.step("it", sum, [n, n], idempotent=True))
    g.sh("write", f"echo {sum(doubled)} > total", idempotent=True)
    g.approve("ask", plan=doubled, files=["total"])
    g.sh("pay", "echo pay >> ../effects", undo=lambda _: effect("pay/undo"))
    assert g.check("six", "grep 6 total")
    g.step("ship", refuse, idempotent=True)
"""


def test_a_graph_with_an_approval_and_compensation(project):
    (project.root / "everything.py").write_text(GRAPH)
    undisturbed, *crashed = outcomes(project, project.root / "everything.py")

    assert undisturbed["reason"] == "step_failed"
    assert undisturbed["effects"] == ["book", "pay", "pay/undo", "book/undo"]
    assert len(crashed) >= 16
    for number, outcome in enumerate(crashed, 1):
        assert outcome == undisturbed, f"trial {number}"
