"""The scheduler. All that it must remember is in the store, so it may be killed at any point."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run import drive
from loopctl.run.lifecycle import MAX_CRASHES, Need, need_of
from loopctl.schedule import child, dispatch, slots, triggers
from loopctl.schedule.listener import Listener
from loopctl.schedule.poll import Poll
from loopctl.store import Store
from loopctl.store.items import Items
from loopctl.store.schedules import Schedule, Schedules, Slot

MAX_POLLS = 16  # at once
MAX_REPORTERS = 2
MAX_ITEMS_A_PASS = 20  # of one schedule, so that a flood which cannot start delays no slot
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
        self._submitters: dict[str, tuple[subprocess.Popen[bytes], Schedule, Slot]] = {}
        self._polls: dict[str, tuple[Poll, Slot]] = {}  # both by the schedule's name
        self._lengths: dict[str, int] = {}  # of each run's journal when its driver was started
        self._false_starts: Counter[str] = Counter()
        self._retry_after: dict[str, float] = {}  # by run
        self._next_report = 0.0  # both on the monotonic clock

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
        self._retry_after = {run: at for run, at in self._retry_after.items() if at > moment}
        self.reporters = [process for process in self.reporters if process.poll() is None]
        self._reap_polls()
        self._reap_submitters()
        self._reap_drivers()
        self._revive()
        active = None
        for schedule, slot in self.table.waiting():
            if schedule.for_each:
                self._poll(schedule, slot)
                continue
            active = active or dispatch.ActiveRuns(self.table, self.drivers)
            now = self.clock()
            if decided := dispatch.hold_back(schedule, slot, active, self.max_runs, now):
                if decided != slot and self.table.settle(decided):
                    self.listener.slot(schedule, decided)
            elif schedule.repo:
                self._submit(schedule, slot)
            else:
                self._launch_and_log(
                    schedule, dispatch.start(self.table, schedule, slot, self.max_runs, now)
                )
                active = None
        for schedule in self.table.with_waiting_items():
            self._start_items(schedule)
        self.report()

    @property
    def is_busy(self) -> bool:
        return bool(self.drivers or self.reporters or self._submitters or self._polls)

    def _launch_and_log(self, schedule: Schedule, decided: Slot | None) -> None:
        if decided:
            if decided.run:
                self.launch(decided.run)
            self.listener.slot(schedule, decided)

    def _poll(self, schedule: Schedule, slot: Slot) -> None:
        if schedule.name in self._polls or len(self._polls) >= MAX_POLLS:
            if not slot.why:  # for the history, should the next slot overtake this one
                self.table.settle(replace(slot, why="a for_each command was still running"))
        elif slots.is_late(schedule, slot, now := self.clock()):
            if self.table.settle(expired := slots.expired(slot, now)):
                self.listener.slot(schedule, expired)
        else:
            self._polls[schedule.name] = Poll(schedule), slot

    def end_polls(self) -> None:
        """Stop the polls under way. Their slots go on waiting, for the next scheduler."""
        for poll, _ in self._polls.values():
            poll.kill()

    def _reap_polls(self) -> None:
        for name, (poll, slot) in list(self._polls.items()):
            if poll.is_over():
                del self._polls[name]
                self._launch_and_log(
                    poll.schedule, triggers.record_poll(self.table, poll, slot, self.clock())
                )

    def _start_items(self, schedule: Schedule) -> None:
        items = Items(self.table, schedule.name)
        for _ in range(MAX_ITEMS_A_PASS):
            active, now = dispatch.ActiveRuns(self.table, self.drivers), self.clock()
            item = items.next()
            if not item or triggers.obstacle(self.table, schedule, active, self.max_runs, now):
                return
            if schedule.repo:
                self._submit(schedule, item)
                return
            self._launch_and_log(
                schedule, triggers.start(self.table, schedule, item, self.max_runs, now)
            )

    def _submit(self, schedule: Schedule, row: Slot) -> None:
        """Submit a run to the workers from a child process, as fetching can take long."""
        name = schedule.name
        if name not in self._submitters and len(self._submitters) < self.max_runs:
            self._submitters[name] = self._spawn("submit", "--", name), schedule, row

    def launch(self, run: str) -> None:
        self._lengths[run] = self.store.length(run)
        self.drivers[run] = self._spawn("drive", run)

    def report(self) -> None:
        may_start = len(self.reporters) < MAX_REPORTERS and time.monotonic() >= self._next_report
        if may_start and self.table.to_report(self.clock()):
            self._next_report = time.monotonic() + RETRY_SECONDS
            self.reporters.append(self._spawn("report"))

    def finish_reports(self) -> None:
        """Send what came up after the last reporter had looked, and wait for that."""
        self._next_report = 0.0
        self.report()
        for process in self.reporters:
            process.wait()

    def _spawn(self, *arguments: str) -> "subprocess.Popen[bytes]":
        env = os.environ | {"LOOPCTL_HOME": str(self.store.home)}
        return drive.spawn("schedule", *arguments, env=env, stderr=subprocess.DEVNULL)

    def _revive(self) -> None:
        """Start a process for each scheduled run without one, and each run whose wait is over."""
        now, active = self.clock(), dispatch.ActiveRuns(self.table)
        woken = [row for row in self.table.runs_to_wake(now) if dispatch.is_ours(self.table, row)]
        for row in (*reversed(active.scheduled), *woken):
            if row.id in self.drivers or row.id in self._retry_after or active.is_held(row.id):
                continue
            live = {*self.drivers, *(x.id for x in active.scheduled if active.is_held(x.id))}
            if len(live) >= self.max_runs:
                return
            others = active.occupants(row.directory) if active.takes_directory(row.id) else []
            if any(other.id in live or active.is_held(other.id) for other in others):
                continue
            if need_of(State.load(self.store, row.id), now) is not Need.DRIVER:
                self._retry_after[row.id] = time.monotonic() + RETRY_SECONDS
                continue
            self.launch(row.id)
            if row.status != "queued":
                self.listener.revived(row)

    def _reap_submitters(self) -> None:
        for name, (process, schedule, row) in list(self._submitters.items()):
            if (code := process.poll()) is None:
                continue
            del self._submitters[name]
            if code:
                ended = UsageError(f"the process that submits it ended with {code}")
                dispatch.fail(self.table, schedule, row, ended, self.clock())
            if settled := self.table.reread(row):
                self.listener.slot(schedule, settled)

    def _reap_drivers(self) -> None:
        for run, process in list(self.drivers.items()):
            # Another scheduler's process may have won the run; it is watched just the same.
            if (code := process.poll()) is None or self.store.is_held(run):
                continue
            del self.drivers[run]
            if self.store.length(run) == self._lengths.pop(run):
                self._false_starts[run] += code != 0
                if code <= 0 and self._false_starts[run] < MAX_CRASHES:
                    self._retry_after[run] = time.monotonic() + RETRY_SECONDS
                    continue
                log = self.store.home / "errors.log"
                error = UsageError(f"Its process ended at once ({code}): see {log}.")
                child.give_up(self.store, run, error)
            del self._false_starts[run]
            if (state := State.load(self.store, run)).length:
                self.listener.stopped(state.summary())
