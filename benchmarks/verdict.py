"""What it costs to judge a round that passes, in 20,000 files.

The agent is scripted, so there is no reviewer. A time runs from the agent's end to loopctl's exit,
less the time in the check. Needs bash 5, for its clock.
"""

import time

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from benchmarks.rounds import fill
from tests.support import shop

FILES = 20_000
CHECK = f"""#!/bin/bash
began=$EPOCHREALTIME
{shop.UNITTEST}
code=$?
echo $began $EPOCHREALTIME >> ~/checks
exit $code
"""
ADD_TEST = """printf '
    def test_one(self):
        self.assertEqual(total([4]), 4)
' >> tests/test_shop.py"""


def judge(project, agent, **keys):
    """How often one passing round ran the check, and its milliseconds beyond that."""
    project.write(shop.PYTHON)
    spec = project.spec(
        verify="./check.sh", agent=f"{agent}\necho $EPOCHREALTIME > ~/agent", **keys
    )
    elapsed(project, LOOPCTL, "run", spec)
    ended, worked = time.time(), float((project.home / "agent").read_text())
    checks = [
        map(float, line.split()) for line in (project.home / "checks").read_text().splitlines()
    ]
    durations = [end - start for start, end in checks if start > worked]
    return len(durations), (ended - worked - sum(durations)) * 1000


def measure():
    with scratch_project() as project:
        project.write(shop.PYTHON | {"check.sh": CHECK})
        fill(project, FILES)
        project.commit()
        repair, with_test = shop.FIX, f"{shop.FIX}\n{ADD_TEST}"
        counts = [judge(project, agent)[0] for agent in (repair, with_test)]
        times = medians(lambda: judge(project, repair)[1], lambda: judge(project, with_test)[1])
        (on_a_branch,) = medians(lambda: judge(project, repair, workspace="worktree")[1])
    return [
        Row("Runs of the check, for a repair that touches no test", counts[0], unit="", target=1),
        Row("Runs of the check, for a repair that adds to a test file", counts[1], unit=""),
        Row("Judging a repair that touches no test", times[0], target=500),
        Row("Judging a repair that adds to a test file", times[1], target=500),
        Row(
            "Judging a repair in a worktree, and committing it to a branch", on_a_branch, target=500
        ),
    ]
