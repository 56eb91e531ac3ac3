"""The step that waits for a person's answer in words."""

import time

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import FAILURES, Waiting, recorded


def ask_person(context: Context, question: str, lifetime: float) -> str:
    key, journal, fingerprint = context.key, context.run.journal, e.digest(question)
    record = recorded(context, "question", fingerprint)
    if record and record.status == "done":
        return record.value(str)
    context.check()
    if not (record and record.waiting):
        card = e.Card(question, [], fingerprint, is_question=True)
        journal.commit(
            context.started("question", fingerprint),
            e.StepWaiting(key, "question", time.time() + lifetime, card),
        )
    step = context.state.steps[key]
    assert step.waiting and step.waiting.until
    until = step.waiting.until
    answer = step.answer if step.answer and step.answer.at <= until else None
    if answer and answer.approved:
        journal.commit(e.StepDone(key, msgspec.Raw(e.encode(answer.why))))
        return step.value(str)
    if answer:
        why = f": {answer.why}" if answer.why else ""
        failed = e.AttemptFailed(key, f"declined by {answer.by}{why}", True, "declined")
    elif time.time() > until:
        failed = e.AttemptFailed(key, "nobody answered in time", True, "expired")
    else:
        message = f"{key} needs an answer."
        raise Waiting("question", message, key, lambda: bool(step.answer) or time.time() > until)
    journal.commit(failed)
    raise FAILURES[failed.status](key, failed.error)
