"""A scheduler on an injected clock, whose runs are stored for real but end when they are told."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.run import control, plan
from loopctl.schedule import manage
from loopctl.schedule.listener import Listener
from loopctl.schedule.scheduler import Scheduler
from loopctl.store.schedules import Schedule
from loopctl.store.sqlite import SqliteStore

MINUTE, HOUR, DAY = 60, 3600, 86400


def at(iso):
    return datetime.fromisoformat(iso).timestamp()


def daily(days=1):
    """Flags that make `days` slots due, the last two minutes ago, and none for a day to come."""
    slot = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=2)
    since = slot - timedelta(days=days - 1, seconds=1)
    return ["--cron", f"daily {slot:%H:%M}", "--timezone", "UTC", "--since", since.isoformat()]


class Bench(Scheduler):
    def __init__(self, home, directory, spec):
        super().__init__(SqliteStore(home), 4, Listener(), lambda: self.now)
        self.directory, self.spec = directory, spec
        self.now = at("2027-01-04T00:00:30Z")
        self.going = set()

    def launch(self, run):
        self.going.add(run)

    def report(self):
        pass

    def add(self, name="job", cron="0 * * * *", timezone="UTC", directory=None, spec=None, **rules):
        directory = directory or self.directory
        directory.mkdir(exist_ok=True)
        schedule = Schedule(name, str(spec or self.spec), str(directory), cron, timezone, **rules)
        asked = replace(manage.request(schedule), is_before_items=True)
        schedule.known = manage.spec_facts(plan.plan(self.store, asked))
        manage.add(self.table, schedule, self.now)

    def step(self, seconds=0):
        self.now += seconds
        self.account()
        self.work()
        while self._polls:
            time.sleep(0.002)
            self.work()

    def end_runs(self):
        while self.going:
            state = State.load(self.store, self.going.pop())
            control.stop(self.store, state, e.RunStopped("verified"))

    def outcomes(self, name="job"):
        return [slot.outcome for slot in self.table.history(name)]
