"""Asking a person about a round that passes its check, where no rule can say if it should."""

import re
from collections.abc import Iterator
from functools import partial

from loopctl import events as e
from loopctl.agents.team import Report
from loopctl.engine.approvals import CARD_LIFETIME_SECONDS, Approval
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import Declined
from loopctl.loop.blocked import reason_blocked
from loopctl.loop.checker import Checker
from loopctl.loop.originals import Edit
from loopctl.loop.review import ReviewResult
from loopctl.loop.ruling import Ruling
from loopctl.text import count, one_line
from loopctl.workspace.git import printable_paths

MAX_TESTS = 50  # named on a card
MAX_DIFF_BYTES = 100_000
MAX_FILES_ORDERED = 200


def ask_a_person(
    context: Context, checker: Checker, report: Report, ruling: Ruling, reviewed: ReviewResult
) -> str | None:
    """Wait for an answer. Return None for a yes, and for a no the sentence to tell the agents."""
    write = partial(_card, checker, report, ruling, reviewed)
    card: e.Card = step(context.at("card"), write, e.Card, kind="note")
    here = context.at("approve")
    try:
        Approval(here, card.plan, card.files, CARD_LIFETIME_SECONDS, contents=card.binding).obtain(
            here
        )
    except Declined:
        answer = context.state.steps[here.key].answer
        why = f": {one_line(answer.why, 2000)}" if answer and answer.why else "."
        return f"A person declined this change{why}"
    return None


def _card(
    checker: Checker, report: Report, ruling: Ruling, reviewed: ReviewResult, context: Context
) -> e.Card:
    """The approval card: the question, the reasons for asking, and the diff that it is about."""
    originals = checker.originals
    edits = originals.edits(ruling.tree) if originals and ruling.tree else []
    of_check = [edit for edit in edits if edit.changes_the_check]
    shown = edits if ruling.objections or reviewed.objections or not of_check else of_check
    shown = sorted(shown, key=partial(_order_on_card, ruling))
    changes = {edit.path: edit.change for edit in shown}
    first = [*changes][:MAX_FILES_ORDERED]
    patch = context.workspace.archive.patch(changes, "-p", "-M", first=first) if shown else b""
    diff = patch[:MAX_DIFF_BYTES].decode(errors="replace")
    if len(patch) > MAX_DIFF_BYTES:
        diff += (
            f"\n[{len(patch) - MAX_DIFF_BYTES:,} more bytes: see `loopctl diff {context.run.id}`]"
        )
    paragraphs = [_question(context), *_reasons(report, ruling, reviewed), diff.rstrip()]
    return e.Card(
        "\n\n".join(filter(None, paragraphs)),
        printable_paths(edit.path for edit in shown),
        ruling.contents,
    )


def _order_on_card(ruling: Ruling, edit: Edit) -> tuple[bool, ...]:
    """A sort key for the card's diff: files with doubted tests, then other tests, then settings."""
    names = (name for doubt in ruling.doubts for name in doubt.tests[:MAX_TESTS])
    # Runners put a file or class before a test's own name, and its parameters after it.
    titles = (re.split(r"::|\.(?=\w+$)| [>›] ", name.partition("[")[0])[-1] for name in names)
    old = (edit.old or b"").decode(errors="replace") if edit.role == "test" else ""
    is_doubted = any(title and title in old for title in titles) or any(
        edit.path in doubt.paths for doubt in ruling.doubts
    )
    return not is_doubted, edit.role != "test", not edit.changes_the_check, edit.only_adds


def _question(context: Context) -> str:
    if context.plan.spec.metric:
        return "The check passes with this change, and it measures better. Approve it to keep it."
    if context.task:
        title = one_line(context.state.tasks[context.task.key].listed.title, 200)
        return f"The check passes with this change. Approve it to finish the task: {title}"
    return "The check passes with this change. Approve it to make the run Verified."


def _reasons(report: Report, ruling: Ruling, reviewed: ReviewResult) -> Iterator[str]:
    """The card's paragraphs on why the round cannot simply pass, and what the agent says."""
    for doubt in ruling.doubts:
        names = [f"  {one_line(name, 300)}" for name in doubt.tests[:MAX_TESTS]]
        more = [f"  and {count(len(doubt.tests) - MAX_TESTS, 'more test')}"] * (
            len(doubt.tests) > MAX_TESTS
        )
        yield "\n".join([doubt.sentence + (":" if names else "."), *names, *more])
    yield "\n".join([*ruling.objections, *reviewed.sentences()])
    if reason := reason_blocked(report):
        yield f"The agent says that it is blocked: {reason}"
    elif said := one_line(report.text, 1000):
        yield f"The agent says: {said}"
