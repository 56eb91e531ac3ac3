"""A plan that is killed after any one of its journal events ends as an undisturbed one does.

The suite tries a sample of the events. LOOPCTL_TEST_EVERY_EVENT=1 tries all, in some minutes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HARNESS = Path(__file__).parents[2] / "support" / "crash_everywhere.py"
SAMPLE = [] if os.environ.get("LOOPCTL_TEST_EVERY_EVENT") else ["4"]
# One task waits for approval, one fails, and one passes. An agent that is cut off runs again.
AGENT = """
    case "$LOOPCTL_TASK" in
    rate) echo 2 > rate; echo 'grep -q 2 rate' > tests/rate.sh;;
    bad) echo half > bad.txt;;
    good) echo done > good.txt; echo '- [x] all' > PLAN.md;;
    esac
    echo "Did $LOOPCTL_TASK."
"""


@pytest.mark.parametrize("at_once", [1, 3])
def test_three_tasks(project, at_once):
    plan = "- [ ] rate\n- [ ] bad\n  verify: false\n- [ ] good\n"
    project.write({"PLAN.md": plan, "rate": "1\n", "tests/rate.sh": "grep -q 1 rate\n"})
    spec = project.spec(
        tasks={"file": "PLAN.md", "at_once": at_once},
        inputs={"trial": ""},
        verify="sh tests/rate.sh",
        agent=AGENT,
        max_rounds=1,
    )
    command = [sys.executable, "-P", HARNESS, project.dir, project.root / "trials", spec, *SAMPLE]
    done = subprocess.run(command, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    calm, *killed = map(json.loads, done.stdout.splitlines())

    assert [task["status"] for task in calm["run"]["tasks"]] == ["verified", "failed", "verified"]
    assert [title for title, *_ in calm["milestones"]] == ["good", "rate"]
    assert len(calm["run"]["answers"]) == 1 and "bad.txt" not in calm["patch"]
    assert len(killed) >= 4
    assert [trial for trial, each in enumerate(killed, 1) if essence(each) != essence(calm)] == []


def essence(outcome):
    run = outcome["run"]
    kept = [run[name] for name in ("status", "reason", "message", "tasks")]
    return [*kept, len(run["answers"]), outcome["patch"], outcome["milestones"]]
