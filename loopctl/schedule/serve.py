"""The two ways to keep time: once, or until told to stop."""

import os
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, SimpleQueue

from loopctl import events as e
from loopctl.run import plan
from loopctl.run.signals import on_stop_signal
from loopctl.schedule.presence import CHECK_IN_SECONDS, serving
from loopctl.schedule.scheduler import Scheduler

POLL_SECONDS = 1.0  # between looks at the store and the wall clock


class _Wakeup:
    """Ends a wait early. Unlike an Event, a SimpleQueue is safe in a signal handler."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[None] = SimpleQueue()
        self.is_stopping = False
        signal.signal(signal.SIGCHLD, self.wake)

    def stop(self) -> None:
        self.is_stopping = True
        self.wake()

    def wake(self, *_: object) -> None:
        self._calls.put(None)

    def wait(self) -> None:
        with suppress(Empty):
            self._calls.get(timeout=POLL_SECONDS)


def tick(scheduler: Scheduler) -> bool:
    """Handle what is due now, and wait for the runs. False if a signal paused them."""
    wakeup = _Wakeup()
    os.chdir(scheduler.store.home)
    with on_stop_signal(wakeup.stop):
        scheduler.table.check_in("tick", scheduler.clock())
        scheduler.account()
        scheduler.work()
        while scheduler.is_busy:
            wakeup.wait()
            if wakeup.is_stopping:
                scheduler.end_polls()
                for process in scheduler.drivers.values():
                    process.terminate()
                for process in scheduler.drivers.values():
                    process.wait()
                return False
            scheduler.work()
        scheduler.finish_reports()
    return True


def serve(scheduler: Scheduler) -> None:
    """Keep time until a signal comes. Runs that are under way go on by themselves."""
    from apscheduler.schedulers.background import BackgroundScheduler

    wakeup = _Wakeup()
    os.chdir(scheduler.store.home)  # the directory that it was started in may go away
    alarm = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    checked_in, alarm_at = -float("inf"), None
    with on_stop_signal(wakeup.stop), serving(scheduler.store):
        alarm.start()
        _warm_up()
        scheduler.listener.serving()
        while not wakeup.is_stopping:
            try:
                scheduler.account()
                scheduler.work()
                if abs(time.time() - checked_in) >= CHECK_IN_SECONDS:
                    scheduler.table.check_in("serve", checked_in := time.time())
                if (due := scheduler.table.next_due()) and due != alarm_at:
                    alarm.remove_all_jobs()
                    alarm.add_job(wakeup.wake, "date", run_date=datetime.fromtimestamp(due, UTC))
                    alarm_at = due
            except Exception as error:  # such as a full disk, or a database that restarts
                scheduler.listener.trouble(error)
                time.sleep(POLL_SECONDS)
            # The alarm's clock stops while the machine sleeps, so this wait is short.
            wakeup.wait()
        scheduler.end_polls()
        alarm.shutdown()


def _warm_up() -> None:
    """Load what planning needs now, so that the first slot does not wait for it."""
    plan.freeze(plan.Request(None, Path(), flags=e.Flags({"goal": "-", "verify": "true"})))
