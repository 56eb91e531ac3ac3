"""A plan with `--pr`, killed after any one event, gives the same commits and one pull request.

The suite tries a sample of the events, and the last, which are the delivery's.
LOOPCTL_TEST_EVERY_EVENT=1 tries all, in some minutes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.forge_server import ForgeServer

HARNESS = Path(__file__).parents[2] / "support" / "crash_everywhere.py"
SAMPLE = [] if os.environ.get("LOOPCTL_TEST_EVERY_EVENT") else ["1", "2"]
AGENT = 'echo done > "$LOOPCTL_TASK.txt"; echo "Add the file $LOOPCTL_TASK"'


def test_three_tasks(project):
    project.write({"PLAN.md": "- [ ] one\n- [ ] two\n- [ ] three\n"})
    spec = project.spec(
        tasks="PLAN.md", deliver="pr", inputs={"trial": ""}, verify="touch report", agent=AGENT
    )
    with ForgeServer(project, "github") as forge:
        forge.host()
        trials = project.root / "trials"
        command = [sys.executable, "-P", HARNESS, project.dir, trials, spec, *SAMPLE]
        done = subprocess.run(command, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    runs = [json.loads(line)["run"] for line in done.stdout.splitlines()]

    assert len(runs) >= 4
    assert [pull["branch"] for pull in forge.pulls] == [run["branch"] for run in runs]
    assert [run["pull_request"] for run in runs] == [forge.link(n + 1) for n in range(len(runs))]
    pushed = set()
    for run in runs:
        span = ("--reverse", f"main..{run['branch']}")
        assert forge.git("rev-list", *span).split() == [task["commit"] for task in run["tasks"]]
        pushed.add(forge.git("log", "--format=%T %B", "--name-only", *span).replace(run["run"], ""))
    assert len(pushed) == 1
    assert "report" not in pushed.pop()
