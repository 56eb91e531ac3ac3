"""The scheduler. All that it must remember is in the store, so it may be killed at any point."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run import drive
from loopctl.schedule import child, dispatch, slots
from loopctl.schedule.listener import Listener
from loopctl.store import Store
from loopctl.store.schedules import Schedule, Schedules, Slot

RETRY = 5  # seconds before a process that achieved nothing is started again
MOST_FALSE_STARTS = 3


class Scheduler:
    def __init__(
        self, store: Store, most: int, listener: Listener, clock: Callable[[], float] = time.time
    ) -> None:
        self.store, self.table = store, Schedules(store)
        self.most = most  # runs at once
        self.listener, self.clock = listener, clock
        self.drivers: dict[str, subprocess.Popen[bytes]] = {}
        self.reporters: list[subprocess.Popen[bytes]] = []
        self._submitters: dict[tuple[str, float], tuple[subprocess.Popen[bytes], Schedule]] = {}
        self._lengths: dict[str, int] = {}  # of each run's journal when its driver was started
        self._false_starts: Counter[str] = Counter()
        self._rest: dict[str, float] = {}  # until when a run, or "" for reports, is left alone

    def account(self) -> None:
        """Record the slots that have come."""
        now = self.clock()
        if not (due := self.table.due(now)):
            return
        with self.store.transaction():
            rows = [(each, row) for each in due for row in slots.account(self.table, each, now)]
        for schedule, row in rows:
            if row.outcome != "waiting":
                self.listener.slot(schedule, row)

    def work(self) -> None:
        """Start whatever can start."""
        moment = time.monotonic()
        self._rest = {key: until for key, until in self._rest.items() if until > moment}
        self.reporters = [process for process in self.reporters if process.poll() is None]
        self._reap_submitters()
        self._reap_drivers()
        self._revive()
        traffic = None
        for schedule, slot in self.table.waiting():
            traffic = traffic or dispatch.ActiveRuns(self.table, self.drivers)
            now = self.clock()
            if decided := dispatch.hold_back(schedule, slot, traffic, self.most, now):
                if decided != slot and self.table.settle(decided):
                    self.listener.slot(schedule, decided)
            elif schedule.repo:
                self._submit(schedule, slot)
            else:
                if decided := dispatch.start(self.table, schedule, slot, self.most, now):
                    if decided.run:
                        self.launch(decided.run)
                    self.listener.slot(schedule, decided)
                traffic = None
        self.report()

    @property
    def is_busy(self) -> bool:
        return bool(self.drivers or self.reporters or self._submitters)

    def _submit(self, schedule: Schedule, slot: Slot) -> None:
        """Fetching a repository can take long, so a process of its own does it."""
        key = (schedule.name, slot.slot)
        if key not in self._submitters and len(self._submitters) < self.most:
            self._submitters[key] = self._spawn("submit", "--", schedule.name), schedule

    def launch(self, run: str) -> None:
        self._lengths[run] = self.store.length(run)
        self.drivers[run] = self._spawn("drive", run)

    def report(self) -> None:
        if len(self.reporters) < 2 and "" not in self._rest and self.table.to_report(self.clock()):
            self._rest[""] = time.monotonic() + RETRY
            self.reporters.append(self._spawn("report"))

    def finish_reports(self) -> None:
        """Send what came up after the last reporter had looked, and wait for that."""
        self._rest.pop("", None)
        self.report()
        for process in self.reporters:
            process.wait()

    def _spawn(self, *arguments: str) -> "subprocess.Popen[bytes]":
        env = os.environ | {"LOOPCTL_HOME": str(self.store.home)}
        return drive.spawn("schedule", *arguments, env=env, stderr=subprocess.DEVNULL)

    def _revive(self) -> None:
        """Give a process to scheduled runs that have none, and to any run whose time has come."""
        now, traffic = self.clock(), dispatch.ActiveRuns(self.table)
        woken = [row for row in self.table.runs_to_wake(now) if dispatch.is_ours(self.table, row)]
        for row in (*reversed(traffic.scheduled), *woken):
            if row.id in self.drivers or row.id in self._rest or traffic.is_held(row.id):
                continue
            live = {*self.drivers, *(x.id for x in traffic.scheduled if traffic.is_held(x.id))}
            if len(live) >= self.most:
                return
            users = traffic.users(row.directory) if traffic.takes_directory(row.id) else []
            if any(user in live or traffic.is_held(user) for user in users):
                continue
            if not child.needs_driver(State.load(self.store, row.id), now):
                self._rest[row.id] = time.monotonic() + RETRY
                continue
            self.launch(row.id)
            if row.status != "queued":
                self.listener.revived(row)

    def _reap_submitters(self) -> None:
        for key, (process, schedule) in list(self._submitters.items()):
            if (code := process.poll()) is None:
                continue
            del self._submitters[key]
            for slot in self.table.history(schedule.name, 1):
                if slot.slot == key[1]:
                    ended = UsageError(f"the process that submits it ended with {code}")
                    failed = dispatch.fail(self.table, slot, ended, self.clock()) if code else None
                    self.listener.slot(schedule, failed or slot)

    def _reap_drivers(self) -> None:
        for run, process in list(self.drivers.items()):
            # Another scheduler's process may have won the run; it is watched just the same.
            if (code := process.poll()) is None or self.store.is_held(run):
                continue
            del self.drivers[run]
            if self.store.length(run) == self._lengths.pop(run):
                self._false_starts[run] += code != 0
                if code <= 0 and self._false_starts[run] < MOST_FALSE_STARTS:
                    self._rest[run] = time.monotonic() + RETRY
                    continue
                log = self.store.home / "errors.log"
                child.give_up(self.store, run, f"Its process ended at once ({code}): see {log}.")
            del self._false_starts[run]
            if (state := State.load(self.store, run)).length:
                self.listener.stopped(state.summary())
