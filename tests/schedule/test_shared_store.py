"""Schedules on PostgreSQL, kept by several machines."""

import pytest

from tests.schedule.support import daily
from tests.support.fleet import Fleet
from tests.support.postgres import database, query  # noqa: F401

SPEC = "goal: Make it.\nverify: test -e made\nagents: [{command: touch made}]\n"


@pytest.fixture
def fleet(project, database):  # noqa: F811
    with Fleet(project, database) as made:
        yield made


def test_racing_machines_submit_a_repositorys_slot_once(project, fleet):
    project.commit()
    project.write({"loops/job.yaml": SPEC})
    add = ["schedule", "add", "job", "--repo", ".", *daily(2)]
    assert "no loop or graph is named" in project.loopctl(*add, code=2).stderr
    project.commit()
    project.loopctl(*add)
    machines = [fleet.machine() for _ in range(3)]
    for machine, tick in [(each, each.start("schedule", "tick")) for each in machines]:
        machine.finish(tick, 0)
    missed, started = project.json("schedule", "history", "job")
    assert (missed["outcome"], started["status"]) == ("missed", "queued")
    assert query(fleet.url, "SELECT id FROM runs") == [(started["run"],)]
    fleet.worker()
    fleet.reaches(started["run"], "verified")


def test_a_schedule_without_a_repository_belongs_to_its_machine(project, fleet):
    project.write({"job.yaml": SPEC + "notify: cat > ../news\n"})
    for name in ("mine", "theirs"):
        project.loopctl("schedule", "add", "job.yaml", "--name", name, *daily(2))
    query(fleet.url, "UPDATE schedules SET machine = 'another-host' WHERE name = 'theirs'")
    for tick in [project.start("schedule", "tick") for _ in range(3)]:
        project.finish(tick, 0)
    assert query(fleet.url, "SELECT schedule, status FROM runs") == [("mine", "verified")]
    assert "mine missed its slot" in (project.root / "news").read_text()
    mine, theirs = project.json("schedule")["schedules"]
    assert mine["last"]["outcome"] == "started" and theirs["last"] is None


def test_racing_machines_give_each_item_to_the_workers_once(project, fleet):
    spec = SPEC + "inputs: {id: {}}\nschedule: {cron: hourly, for_each: ./list.sh}\n"
    project.write({"loops/job.yaml": spec, "list.sh": """#!/bin/sh\necho '{"id": 1} {"id": 2}'"""})
    project.commit()
    assert project.json("schedule", "add", "job", "--repo", ".", *daily())["found"]["listed"] == 2
    machines = [fleet.machine() for _ in range(2)]
    for machine, tick in [(each, each.start("schedule", "tick")) for each in machines]:
        machine.finish(tick, 0)
    polled, *items = project.json("schedule", "history", "job")
    assert [polled["outcome"], *(item["item"] for item in items)] == ["polled", "1", "2"]
    assert {*query(fleet.url, "SELECT id FROM runs")} == {(item["run"],) for item in items}
    fleet.worker()
    for item in items:
        fleet.reaches(item["run"], "verified")
