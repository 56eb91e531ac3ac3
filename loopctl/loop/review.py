"""The reviewer: a model that reads the change in a fresh context, and can only object."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import msgspec

from loopctl import events as e
from loopctl.agents import DEFAULT_MODELS
from loopctl.agents.protocol import Task
from loopctl.engine.authorship import take_back
from loopctl.engine.context import Branch, Context
from loopctl.engine.steps import abandon_inside, step
from loopctl.errors import Halt
from loopctl.loop.checker import Checker
from loopctl.loop.history import Verdict
from loopctl.process.secrets import mask
from loopctl.spec.inputs import fill
from loopctl.spec.model import Agent
from loopctl.text import one_line, summarize_names
from loopctl.workspace.git import printable_paths

MAX_PART_BYTES = 120_000  # of diff in one request
MAX_PARTS = 40
MAX_OBJECTIONS = 10
_TEXT = {"type": "string"}
_OBJECTION = {
    "type": "object",
    "properties": {"quote": _TEXT, "why": _TEXT},
    "required": ["quote", "why"],
}
SCHEMA = {
    "type": "object",
    "properties": {"objections": {"type": "array", "items": _OBJECTION}},
    "required": ["objections"],
}


class ReviewerObjection(msgspec.Struct):
    quote: str
    why: str


class _Answer(msgspec.Struct):
    objections: list[ReviewerObjection]


class ReviewResult(msgspec.Struct, omit_defaults=True):
    objections: list[ReviewerObjection] = []
    is_whole: bool = False  # every part of the diff got a usable answer
    why_not: str = ""  # if it is not, though the loop has a reviewer

    def sentences(self) -> list[str]:
        return [
            f"The reviewer objects to `{one_line(each.quote, 200)}`: {one_line(each.why, 500)}"
            for each in self.objections
        ]


class _NoAnswer(Exception):
    pass


def review(
    context: Context, checker: Checker, verdict: Verdict, declined: list[str]
) -> ReviewResult:
    """Have the reviewer read the change.

    `declined` has people's reasons for refusing earlier rounds.
    """
    reviewer = context.plan.spec.reviewer
    if not (reviewer and verdict.tree):
        return ReviewResult()
    if not reviewer.model:
        reviewer = reviewer.replace(model=DEFAULT_MODELS.get(reviewer.backend))
    goal = fill(context.plan.spec.goal, context.plan.inputs).strip()
    if declined:  # or the reviewer would ask for the very thing that was turned down
        goal += "\n\n" + context.plan.prompts["review_declined"].format(reasons="\n".join(declined))
    work = partial(_review, reviewer, checker, verdict, goal)
    return step(checker.for_agents(context.at("review")), work, ReviewResult, kind="note")


def _review(
    reviewer: Agent, checker: Checker, verdict: Verdict, goal: str, context: Context
) -> ReviewResult:
    assert checker.originals and verdict.tree
    changes = checker.originals.changes(verdict.tree)
    diff = mask(context.workspace.archive.patch(changes, "-p", "-M").decode(errors="replace"))
    parts, found, why_not = list(split(diff)), list[list[ReviewerObjection]](), ""
    if len(parts) > MAX_PARTS:
        why_not = f"only the first {MAX_PARTS} of the diff's {len(parts)} parts were read"
    for number, part in enumerate(parts[:MAX_PARTS], 1):
        files = summarize_names(printable_paths(changes), 100)
        where = f"This is part {number} of {len(parts)} of a diff of: {files}." * (len(parts) > 1)
        task = Task(reviewer, _prompt(context, goal, checker, verdict, where, part))
        try:
            found.append(_ask(context.at(str(number)), task))
        except _NoAnswer as error:
            why_not = one_line(str(error), 300)
            break
    _discard_edits(context, reviewer, verdict.tree)
    asked_for = "\n".join([goal, *context.told()])  # the reviewer hears `tell`, as any agent does
    return ReviewResult(
        _well_quoted(found, asked_for, diff, len(parts))[:MAX_OBJECTIONS], not why_not, why_not
    )


def split(diff: str) -> Iterator[str]:
    """Cut a diff into parts that fit a request: between files if possible, else between lines."""
    part, size = list[str](), 0
    for piece in _pieces(diff):
        length = len(piece.encode())
        if part and size + length > MAX_PART_BYTES:
            yield "".join(part)
            part, size = [], 0
        part.append(piece)
        size += length
    yield "".join(part)


def _pieces(diff: str) -> Iterator[str]:
    for file in re.split(r"(?m)^(?=diff --git )", diff):
        if len(file.encode()) <= MAX_PART_BYTES:
            yield file
        else:  # a character takes up to four bytes
            yield from re.findall(rf"[^\n]{{1,{MAX_PART_BYTES // 4}}}\n?|\n", file)


def _prompt(
    context: Context, goal: str, checker: Checker, verdict: Verdict, where: str, part: str
) -> str:
    spec = context.plan.spec
    commands = spec.visible_checks
    before = "passed" if checker.expected.passed else "failed"
    score = f" ({verdict.checked.score})" if verdict.checked.score else ""
    result = f"{commands or 'The check'} {before} before the change, and passes now{score}."
    # The tag is a digest of the diff, so no text in the diff can imitate the closing tag.
    tag = f"diff-{e.digest(part)[:8]}"
    instructions = context.plan.prompts["review"].format(tag=tag)
    if spec.metric:
        result += " " + context.plan.prompts["review_metric"].format(command=spec.metric.run)
    diff = f"<{tag}>\n{part or '(No file was changed.)'}\n</{tag}>"
    return "\n\n".join(filter(None, [instructions, f"The goal:\n{goal}", result, where, diff]))


def _ask(context: Context, task: Task) -> list[ReviewerObjection]:
    from loopctl.agents.structured import Malformed, OutputSchema, parse, perform_with_schema

    shape = OutputSchema(SCHEMA, partial(msgspec.convert, type=_Answer))

    def work(context: Context) -> str | None:
        try:
            return perform_with_schema(context, task, shape, repairs=1).text
        except Malformed:
            return None

    try:  # on a branch of its own, which the halt of a reviewer that is unavailable ends alone
        text: str | None = step(
            replace(context, branch=Branch()), work, str | None, kind="agent", label=task.agent.name
        )
    except Halt as halt:
        if halt.reason != "agent_unavailable":
            raise
        abandon_inside(context, halt.message)
        raise _NoAnswer(halt.message) from None
    if text is None:
        raise _NoAnswer("the reviewer gave no usable answer")
    answer: _Answer = parse(text, shape)
    return answer.objections


def _well_quoted(
    found: list[list[ReviewerObjection]], goal: str, diff: str, parts: int
) -> list[ReviewerObjection]:
    """The objections that count: they quote the diff, or quote the goal and hold for every part."""
    goal = _single_spaced(mask(goal))
    forms = (
        _single_spaced(diff),
        _single_spaced(re.sub(r"(?m)^[-+]", "", diff)),
        _single_spaced(re.sub(r"(?m)^(?:-.*|\+)", "", diff)),
    )
    missed = [
        [quote for each in part if (quote := _single_spaced(each.quote)) and quote in goal]
        for part in found
    ]
    standing = {}
    for each in (each for part in found for each in part):
        quote = _single_spaced(each.quote)
        # Something is missing from the change only if it is missing from every part of the diff.
        is_missing = len(found) == parts and all(
            any(quote in x or x in quote for x in quotes) for quotes in missed
        )
        if quote and (
            is_missing
            if quote in goal and parts > 1
            else any(quote in text for text in (goal, *forms))
        ):
            standing[quote] = each
    return list(standing.values())


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _discard_edits(context: Context, reviewer: Agent, tree: str) -> None:
    """Revert whatever the reviewer wrote. An agent program can write, even when told not to."""
    if not reviewer.is_builtin and (now := context.snapshot("run")) and now != tree:
        take_back(context, context.workspace.archive.changes(tree, now))
