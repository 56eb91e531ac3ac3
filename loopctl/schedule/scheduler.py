"""The scheduler. All that it must remember is in the store, so it may be killed at any point."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run import drive
from loopctl.run.lifecycle import MAX_CRASHES, Need, need_of
from loopctl.schedule import child, dispatch, slots
from loopctl.schedule.listener import Listener
from loopctl.store import Store
from loopctl.store.schedules import Schedule, Schedules, Slot

RETRY_SECONDS = 5  # before a process that achieved nothing is started again


class Scheduler:
    def __init__(
        self,
        store: Store,
        max_runs: int,
        listener: Listener,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.store, self.table = store, Schedules(store)
        self.max_runs = max_runs  # at once
        self.listener, self.clock = listener, clock
        self.drivers: dict[str, subprocess.Popen[bytes]] = {}
        self.reporters: list[subprocess.Popen[bytes]] = []
        self._submitters: dict[tuple[str, float], tuple[subprocess.Popen[bytes], Schedule]] = {}
        self._lengths: dict[str, int] = {}  # of each run's journal when its driver was started
        self._false_starts: Counter[str] = Counter()
        self._left_alone: dict[
            str, float
        ] = {}  # until when a run, or "" for reports, is left alone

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
        self._left_alone = {key: until for key, until in self._left_alone.items() if until > moment}
        self.reporters = [process for process in self.reporters if process.poll() is None]
        self._reap_submitters()
        self._reap_drivers()
        self._revive()
        active = None
        for schedule, slot in self.table.waiting():
            active = active or dispatch.ActiveRuns(self.table, self.drivers)
            now = self.clock()
            if decided := dispatch.hold_back(schedule, slot, active, self.max_runs, now):
                if decided != slot and self.table.settle(decided):
                    self.listener.slot(schedule, decided)
            elif schedule.repo:
                self._submit(schedule, slot)
            else:
                if decided := dispatch.start(self.table, schedule, slot, self.max_runs, now):
                    if decided.run:
                        self.launch(decided.run)
                    self.listener.slot(schedule, decided)
                active = None
        self.report()

    @property
    def is_busy(self) -> bool:
        return bool(self.drivers or self.reporters or self._submitters)

    def _submit(self, schedule: Schedule, slot: Slot) -> None:
        """Fetching a repository can take long, so a process of its own does it."""
        key = (schedule.name, slot.slot)
        if key not in self._submitters and len(self._submitters) < self.max_runs:
            self._submitters[key] = self._spawn("submit", "--", schedule.name), schedule

    def launch(self, run: str) -> None:
        self._lengths[run] = self.store.length(run)
        self.drivers[run] = self._spawn("drive", run)

    def report(self) -> None:
        if (
            len(self.reporters) < 2
            and "" not in self._left_alone
            and self.table.to_report(self.clock())
        ):
            self._left_alone[""] = time.monotonic() + RETRY_SECONDS
            self.reporters.append(self._spawn("report"))

    def finish_reports(self) -> None:
        """Send what came up after the last reporter had looked, and wait for that."""
        self._left_alone.pop("", None)
        self.report()
        for process in self.reporters:
            process.wait()

    def _spawn(self, *arguments: str) -> "subprocess.Popen[bytes]":
        env = os.environ | {"LOOPCTL_HOME": str(self.store.home)}
        return drive.spawn("schedule", *arguments, env=env, stderr=subprocess.DEVNULL)

    def _revive(self) -> None:
        """Give a process to scheduled runs that have none, and to any run whose time has come."""
        now, active = self.clock(), dispatch.ActiveRuns(self.table)
        woken = [row for row in self.table.runs_to_wake(now) if dispatch.is_ours(self.table, row)]
        for row in (*reversed(active.scheduled), *woken):
            if row.id in self.drivers or row.id in self._left_alone or active.is_held(row.id):
                continue
            live = {*self.drivers, *(x.id for x in active.scheduled if active.is_held(x.id))}
            if len(live) >= self.max_runs:
                return
            users = active.users(row.directory) if active.takes_directory(row.id) else []
            if any(user in live or active.is_held(user) for user in users):
                continue
            if need_of(State.load(self.store, row.id), now) is not Need.DRIVER:
                self._left_alone[row.id] = time.monotonic() + RETRY_SECONDS
                continue
            self.launch(row.id)
            if row.status != "queued":
                self.listener.revived(row)

    def _reap_submitters(self) -> None:
        for key, (process, schedule) in list(self._submitters.items()):
            if (code := process.poll()) is None:
                continue
            del self._submitters[key]
            for slot in self.table.history(schedule.name, 1, upto=key[1]):
                if slot.slot == key[1]:
                    ended = UsageError(f"the process that submits it ended with {code}")
                    failed = code and dispatch.fail(self.table, schedule, slot, ended, self.clock())
                    self.listener.slot(schedule, failed or slot)

    def _reap_drivers(self) -> None:
        for run, process in list(self.drivers.items()):
            # Another scheduler's process may have won the run; it is watched just the same.
            if (code := process.poll()) is None or self.store.is_held(run):
                continue
            del self.drivers[run]
            if self.store.length(run) == self._lengths.pop(run):
                self._false_starts[run] += code != 0
                if code <= 0 and self._false_starts[run] < MAX_CRASHES:
                    self._left_alone[run] = time.monotonic() + RETRY_SECONDS
                    continue
                log = self.store.home / "errors.log"
                error = UsageError(f"Its process ended at once ({code}): see {log}.")
                child.give_up(self.store, run, error)
            del self._false_starts[run]
            if (state := State.load(self.store, run)).length:
                self.listener.stopped(state.summary())
