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
from loopctl.schedule.presence import CHECK_IN, serving
from loopctl.schedule.scheduler import Scheduler

POLL = 1.0  # seconds between looks at the store and the wall clock


class _Wakeup:
    """Ends a wait early. Unlike an Event, a SimpleQueue is safe in a signal handler."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()
        self.stopping = False
        signal.signal(signal.SIGCHLD, self.ring)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._stop)

    def _stop(self, *_: object) -> None:
        self.stopping = True
        self.ring()

    def ring(self, *_: object) -> None:
        self._rings.put(None)

    def wait(self) -> None:
        with suppress(Empty):
            self._rings.get(timeout=POLL)


def tick(keeper: Scheduler) -> bool:
    """Handle what is due now, and wait for the runs. False if a signal paused them."""
    bell = _Wakeup()
    os.chdir(keeper.store.home)
    keeper.table.check_in("tick", keeper.clock())
    keeper.account()
    keeper.work()
    while keeper.is_busy:
        bell.wait()
        if bell.stopping:
            for process in keeper.drivers.values():
                process.terminate()
            for process in keeper.drivers.values():
                process.wait()
            return False
        keeper.work()
    keeper.finish_reports()
    return True


def serve(keeper: Scheduler) -> None:
    """Keep time until a signal comes. Runs that are under way go on by themselves."""
    from apscheduler.schedulers.background import BackgroundScheduler

    bell = _Wakeup()
    os.chdir(keeper.store.home)  # the directory that it was started in may go away
    alarm = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    alarm.start()
    _warm_up(keeper)
    checked_in, alarm_at = -float("inf"), None
    with serving(keeper.store):
        keeper.listener.serving()
        while not bell.stopping:
            try:
                keeper.account()
                keeper.work()
                if abs(time.time() - checked_in) >= CHECK_IN:
                    keeper.table.check_in("serve", checked_in := time.time())
                if (due := keeper.table.next_due()) and due != alarm_at:
                    alarm.remove_all_jobs()
                    alarm.add_job(bell.ring, "date", run_date=datetime.fromtimestamp(due, UTC))
                    alarm_at = due
            except Exception as error:  # such as a full disk, or a database that restarts
                keeper.listener.trouble(error)
                time.sleep(POLL)
            # The alarm's clock stops while the machine sleeps, so this wait is short.
            bell.wait()
    alarm.shutdown()


def _warm_up(keeper: Scheduler) -> None:
    """Load what planning needs now, so that the first slot does not wait for it."""
    plan.plan(
        keeper.store, plan.Request(None, Path(), flags=e.Flags({"goal": "-", "verify": "true"}))
    )
