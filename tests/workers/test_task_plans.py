"""A plan of tasks on workers that share only the database."""

from tests.support.plans import statuses

AGENT = """
    echo "$WHO" >> "$LOOPCTL_TASK.txt"
    [ "$LOOPCTL_TASK" = free ] || grep -q "port 5" || echo "BLOCKED: which port?"
"""


def test_a_task_that_waited_on_one_worker_comes_back_on_another(fleet, project):
    project.write({"PLAN.md": "- [ ] stuck\n- [ ] free\n"})
    project.commit()
    first = fleet.worker()
    spec = project.spec(tasks={"file": "PLAN.md", "at_once": 2}, verify="true", agent=AGENT)
    run = fleet.submit(spec)["run"]
    fleet.reaches(run, "waiting")
    first.stop()
    fleet.worker()
    assert statuses(project.json("tell", run, "Use port 5.")) == ["verified"] * 2
    assert "+machine-0\n+machine-1\n" in project.json("diff", run, "--task", 1)["patch"]
    assert project.json("diff", run)["files"] == ["PLAN.md", "free.txt", "stuck.txt"]
