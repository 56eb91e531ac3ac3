"""The diff of one task."""

from tests.support.fleet import Fleet
from tests.support.postgres import fresh_database


def test_a_workers_secret_is_masked_in_a_tasks_diff(project):
    project.write({"PLAN.md": "- [ ] Write the key\n"})
    project.commit()
    spec = project.spec(tasks="PLAN.md", verify="true", agent='echo "key=$SERVICE_TOKEN" > value')
    with fresh_database() as url, Fleet(project, url) as fleet:
        fleet.worker(SERVICE_TOKEN="a-worker's-own-t0ken")
        run = fleet.submit(spec, "--wait")["run"]
        assert "+key=[secret SERVICE_TOKEN]" in project.json("diff", run, "--task", 1)["patch"]
