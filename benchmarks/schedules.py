"""The scheduler: how promptly it starts a run, what it costs at rest, and whether it miscounts."""

import json
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from msgspec.structs import replace

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from loopctl.engine.state import State
from loopctl.store.schedules import Schedules
from loopctl.store.sqlite import SqliteStore
from tests.schedule.support import daily
from tests.support.project import wait_for

SCHEDULES = 1000
IDLE_SECONDS = 20
RACES = 3
SEEN_IDS = 100_000


def _add(project, *flags):
    """A schedule whose agent is scripted and does nothing but sign its name."""
    spec = project.spec(agent="echo $LOOPCTL_RUN >> ../worked", verify="true")
    project.loopctl("schedule", "add", spec, *flags)


def _crowd(project):
    """Many schedules, none of them due for months."""
    month = (datetime.now(UTC).month + 5) % 12 + 1
    _add(project, "--cron", f"0 0 1 {month} *")
    table = Schedules(SqliteStore(project.state))
    first = table.get("job")
    with table.store.transaction():
        for number in range(1, SCHEDULES):
            table.save(replace(first, name=f"job-{number}"))
    return table


def _delay(table, name):
    """Move a slot to a moment from now, and time its run's first event from the slot."""
    slot = time.time() + 2.5
    table.advance(table.get(name), slot, time.time())
    time.sleep(4)  # so that looking does not compete with what is measured
    [row] = wait_for(lambda: table.store.runs(schedule=name, statuses=["verified"]))
    return (State.load(table.store, row.id).started.at - slot) * 1000


def _serve():
    with scratch_project() as project:
        table = _crowd(project)
        [idle_tick] = medians(lambda: elapsed(project, LOOPCTL, "schedule", "tick"), times=5)
        serve = project.start("schedule", "serve")
        wait_for(lambda: table.last_seen("serve"))
        delays = [_delay(table, f"job-{number}") for number in range(1, 6)]
        process = psutil.Process(serve.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS * 100
        memory = process.memory_info().rss / 1e6
        serve.terminate()
        project.finish(serve, 0)
    return [
        Row("From a slot to its run's start, worst of 5", max(delays), target=1000),
        Row("Idle serve with 1,000 schedules: CPU", share, unit="% of a core", target=1),
        Row("Idle serve with 1,000 schedules: memory", memory, unit="MB", target=80),
        Row("A tick with 1,000 schedules and nothing due", idle_tick, target=1000),
    ]


def _after_a_year():
    with scratch_project() as project:
        since = datetime.now(UTC) - timedelta(days=365)
        _add(project, "--cron", "* * * * *", "--since", since.isoformat())
        return elapsed(project, LOOPCTL, "schedule", "tick")


def _is_miscounted_in_a_race():
    with scratch_project() as project:
        _add(project, *daily())
        for tick in [project.start("schedule", "tick") for _ in range(8)]:
            project.finish(tick, 0)
        recorded = [row["run"] for row in project.json("schedule", "history", "job")]
        return len(recorded) != 1 or (project.root / "worked").read_text().split() != recorded


def _kills():
    with scratch_project() as project:
        spec = project.spec(agent="true", verify="true")
        output = subprocess.check_output(
            [sys.executable, "-m", "tests.schedule.killed_scheduler", project.root, spec],
            cwd=Path(__file__).parent.parent,
            env=project.env,
        )
    trials = [trial for trial in map(json.loads, output.splitlines()) if trial["killed"]]
    wrong = sum(
        trial["outcomes"] != ["missed", "missed", "started"]
        or not trial["claimed"] == trial["stored"] == trial["launched"]
        for trial in trials
    )
    name = f"Slots doubled or lost by kill -9 at each of {len(trials)} points"
    return Row(name, wrong, unit="slots", target=0)


def _poll(listed):
    """What a poll adds to an idle tick and to its command, when all of many ids have been seen."""
    with scratch_project() as project:
        lines = [f'{{"id": {number}, "title": "Ticket {number}"}}\n' for number in range(SEEN_IDS)]
        (project.root / "items").write_text("".join(lines))
        schedule = {"cron": "0 0 1 1 *", "for_each": "cat ../items"}
        spec = project.spec(agent="true", verify="true", schedule=schedule)
        project.loopctl("schedule", "add", spec, "--skip-existing")
        (project.root / "items").write_text("".join(lines[-listed:]))
        table = Schedules(SqliteStore(project.state))

        def tick():
            return elapsed(project, LOOPCTL, "schedule", "tick")

        def tick_with_poll():
            table.advance(table.get("job"), time.time(), time.time())
            took = tick()
            assert table.history("job", 1)[0].why == f"0 new of {listed:,} items"
            return took

        def command():
            return elapsed(project, "bash", "-c", schedule["for_each"])

        polling, idle, alone = medians(tick_with_poll, tick, command, times=5)
    name = f"A poll with 100,000 ids seen, {listed:,} listed and none new, beyond its command"
    return Row(name, polling - idle - alone, target=300)


def measure():
    year = statistics.median(_after_a_year() for _ in range(5))
    raced = sum(_is_miscounted_in_a_race() for _ in range(RACES))
    return [
        *_serve(),
        Row("A tick after a year of missed minutes, with its catch-up run", year, target=1000),
        Row(f"Slots doubled or lost in {RACES} races of 8 ticks", raced, unit="slots", target=0),
        _kills(),
        _poll(100),
        _poll(SEEN_IDS),
    ]
