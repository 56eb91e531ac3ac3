"""The main thread's job while a run works: show it, and stop it when it must stop."""

import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from loopctl import events as e
from loopctl.engine.context import Run
from loopctl.engine.state import State
from loopctl.engine.steps import internal_error
from loopctl.errors import Halt, NeedsNewRun, Status, StepFailed
from loopctl.process.secrets import mask
from loopctl.scope import TICK

Watcher = Callable[[State, Sequence[e.Event]], None]

UNWIND_TIMEOUT_SECONDS = 1.0  # for steps to unwind; a graph's own Python may never notice a stop
MAX_CLOCK_DRIFT_SECONDS = 1.0
MACHINE_SLEEP_SECONDS = 30  # a gap this long between ticks means that the machine slept


class Supervisor:
    def __init__(self, run: Run, watcher: Watcher) -> None:
        self._run = run
        self._watcher = watcher
        self._interruption = Halt("paused", None, "Interrupted.")
        self._clocks = time.time(), time.monotonic()

    def interrupt(self) -> None:
        """Stop the steps under way, and leave the run paused."""
        self._run.scope.stop(self._interruption)

    def supervise(
        self, work: Callable[[], Any], success: Status, obey_requests: bool = True
    ) -> e.RunStopped:
        """Run `work` in a thread. Without `obey_requests`, only a signal stops it."""
        endings: list[e.RunStopped] = []

        def target() -> None:
            try:
                endings.append(e.RunStopped(success, result=work()))
            except BaseException as error:
                endings.append(self._stop_event(error))

        # A run that was cancelled while stopped replays in full, to learn what it must undo.
        if only_replays := obey_requests and self._run.state.request == "cancel":
            self._stop_if_due()
        thread = threading.Thread(target=target, daemon=True)
        thread.start()
        stopping_since = None
        while True:
            thread.join(TICK)
            with suppress(Halt):  # a closed journal is noticed by whoever writes next
                self._record_clock_jump()
            if endings:
                return endings[0]
            try:
                self.show(self._run.journal.poll())
            except Exception as error:
                self._run.scope.stop(internal_error(error))
            except Halt as halt:
                self._run.scope.stop(halt)
            if obey_requests:
                self._stop_if_due()
            if cause := self._run.scope.cause:
                stopping_since = stopping_since or time.monotonic()
                if time.monotonic() - stopping_since > UNWIND_TIMEOUT_SECONDS and not only_replays:
                    return self._stop_event(cause)

    def _record_clock_jump(self) -> None:
        """Record a jump of the wall clock, which must not change the time worked."""
        wall_before, steady_before = self._clocks
        wall, steady = self._clocks = time.time(), time.monotonic()
        lost = (steady - steady_before) - (wall - wall_before)
        if wall - wall_before > MACHINE_SLEEP_SECONDS:
            self._run.journal.buffer(e.Idle("", wall, "asleep", at=wall_before))
        elif wall < wall_before and lost > MAX_CLOCK_DRIFT_SECONDS:
            self._run.journal.buffer(e.ClockSetBack(lost))

    def show(self, events: Sequence[e.Event]) -> None:
        with suppress(OSError):  # a closed pipe or terminal is no reason to lose the run
            self._watcher(self._run.state, events)

    def _stop_if_due(self) -> None:
        run, state = self._run, self._run.state
        if state.request == "cancel":
            run.scope.stop(Halt("cancelled"))
        elif state.request == "pause" and state.status == "running":
            run.closing = run.closing or Halt("paused")
        try:
            if state.status == "running":
                run.budget.check_time()
        except Halt as halt:
            run.scope.stop(halt)

    def _stop_event(self, error: BaseException) -> e.RunStopped:
        if isinstance(error, StepFailed):
            message = str(error) if error.is_of_one_step else error.cause
            return e.RunStopped("failed", error.reason, message, error.key)
        halt = error if isinstance(error, Halt) else internal_error(error)
        if halt.reason == "internal" and halt.__cause__:
            self._keep_traceback(halt.__cause__)
        steps = [step.key for step in self._run.state.listed_steps() if step.status == "running"]
        key = halt.key or (steps[-1] if steps else None)
        return e.RunStopped(
            halt.status,
            halt.reason,
            halt.message,
            key,
            signalled=halt is self._interruption,
            needs_new_run=isinstance(halt, NeedsNewRun),
        )

    def _keep_traceback(self, error: BaseException) -> None:
        run = self._run
        with suppress(OSError, Halt):
            text = mask("".join(traceback.format_exception(error)))
            (run.store.folder(run.id) / "traceback.log").write_text(text, errors="replace")
            run.store.publish(run.id, "traceback.log")
            run.journal.buffer(e.Logged("traceback", "traceback.log"))
