"""The step that waits for a time."""

import time

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import Waiting, recorded

MAX_SLEEP_IN_PROCESS_SECONDS = 60  # for a longer sleep the process exits


def sleep(context: Context, duration: float) -> None:
    key, journal = context.key, context.run.journal
    record = recorded(context, "sleep")
    if record and record.status == "done":
        return
    context.check()
    if record and record.deadline:
        until = record.deadline
    else:
        until = time.time() + duration
        journal.commit(context.started("sleep"), e.StepWaiting(key, "sleep", until))
    if until - time.time() > MAX_SLEEP_IN_PROCESS_SECONDS:
        message = f"{key} sleeps until {time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(until))}."
        context.branch.halt = Waiting("sleep", message, key, lambda: time.time() >= until)
        raise context.branch.halt
    context.sleep(until - time.time())
    journal.commit(e.StepDone(key))
