"""The step that waits for a person's answer in words."""

import time

import msgspec

from loopctl import events as e
from loopctl.engine.approvals import take_answer, wait_for_answer
from loopctl.engine.context import Context
from loopctl.engine.steps import recorded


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
    if not (answer := take_answer(context, step)):
        raise wait_for_answer(context, step)
    journal.commit(e.StepDone(key, msgspec.Raw(e.encode(answer.why))))
    return step.value(str)
