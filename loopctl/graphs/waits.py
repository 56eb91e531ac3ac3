"""The steps that wait: for a person, or for a time."""

import hashlib
import json
import time
from functools import partial
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import FAILURES, Waiting, recorded
from loopctl.graphs.values import to_json
from loopctl.state import Step

LONGEST_NAP = 60  # seconds; for a longer sleep the process exits


def approve(context: Context, plan: object, files: list[str], lifetime: float) -> None:
    key, run = context.key, context.run
    text = (
        plan if isinstance(plan, str) else json.dumps(to_json(plan), indent=2, ensure_ascii=False)
    )
    asked = e.digest([text, files])
    bind = partial(_binding, asked, [context.site.directory / file for file in files])
    record = recorded(context, "approval")
    if record and record.status == "done":
        # Later steps may change the files, so they are held against what the run last left.
        sealed = run.seals.pop(key, None)
        if record.value(str) == asked and (sealed is None or sealed == bind()):
            run.bindings[key] = bind
            return
    context.check()
    binding, wait = bind(), record and record.waiting
    if record and wait and wait.card and wait.until and record.status == "waiting":
        answer = record.answer if record.answer and record.answer.at <= wait.until else None
        if answer and not answer.approved:
            why = f": {answer.why}" if answer.why else ""
            _refuse(
                context, e.AttemptFailed(key, f"declined by {answer.by}{why}", True, "declined")
            )
        if not answer and time.time() > wait.until:
            _refuse(context, e.AttemptFailed(key, "nobody answered in time", True, "expired"))
        if wait.card.binding == binding:
            if not answer:
                raise _await_answer(context, record, wait.until)
            run.journal.write(e.StepDone(key, msgspec.Raw(e.encode(asked))), e.Sealed(key, binding))
            run.bindings[key] = bind
            return
    if record:
        context.notice(f"The plan or files of {key} changed, so the approval is asked again.")
    until = time.time() + lifetime
    run.journal.write(
        e.StepStarted(key, "approval"),
        e.StepWaiting(key, "approval", until, e.Card(text, files, binding)),
    )
    raise _await_answer(context, context.state.steps[key], until)


def _await_answer(context: Context, record: Step, until: float) -> Waiting:
    def ready() -> bool:
        return record.answer is not None or time.time() > until

    context.branch.halt = waiting = Waiting(
        "approval", f"{record.key} needs approval.", record.key, ready
    )
    return waiting


def _refuse(context: Context, failed: e.AttemptFailed) -> None:
    context.run.journal.write(failed)
    raise FAILURES[failed.status](failed.key, failed.error)


def _binding(asked: str, paths: list[Path]) -> str:
    contents = []
    for index, path in enumerate(paths):
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                with file.open("rb") as opened:
                    content = hashlib.file_digest(opened, "sha256").hexdigest()
                contents.append([index, str(file.relative_to(path)), content])
    return e.digest([asked, contents])


def sleep(context: Context, duration: float) -> None:
    key, journal = context.key, context.run.journal
    record = recorded(context, "sleep")
    if record and record.status == "done":
        return
    context.check()
    if record and record.waiting and record.waiting.until:
        until = record.waiting.until
    else:
        until = time.time() + duration
        journal.write(e.StepStarted(key, "sleep"), e.StepWaiting(key, "sleep", until))
    if until - time.time() > LONGEST_NAP:
        message = f"{key} sleeps until {time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(until))}."
        context.branch.halt = Waiting("sleep", message, key, lambda: time.time() >= until)
        raise context.branch.halt
    context.sleep(until - time.time())
    journal.write(e.StepDone(key))
