"""A run from its goal to its last round: what each agent said, and what came of it."""

from collections.abc import Iterator
from typing import NamedTuple

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.process.secrets import mask
from loopctl.text import clip, one_line
from loopctl.views import board, transcript, words

MAX_DETAILED_ROUNDS = 12  # the latest; an earlier round gets only its outcome
MAX_AGENTS_OF_A_ROUND = 6
MAX_REPLY_BYTES = 700
MAX_FAILURE_LINES = 12


class StoryLine(NamedTuple):
    label: str
    text: str
    status: str | None = None  # gives it its colour


def lines(state: State) -> Iterator[StoryLine]:
    if baseline := state.baseline:
        yield StoryLine("Baseline", words.outcome(state, baseline))
    yield from _tasks(state)
    yield from _told(state, 0)
    agents: dict[int, list[Step]] = {}
    for step in state.listed_steps():
        if step.kind == "agent":
            agents.setdefault(step.round, []).append(step)
    usage = state.usage_by_agent()
    for number in range(1, state.round + 1):
        ended = ended_round(state, number)
        yield round_heading(state, number)
        if number > state.round - MAX_DETAILED_ROUNDS:
            for step in agents.get(number, [])[-MAX_AGENTS_OF_A_ROUND:]:
                yield StoryLine("", _agents_part(state, step, usage.get(step.key)))
        yield from (StoryLine("", note, "waiting") for note in (ended.notes if ended else ()))
        yield from _told(state, number)


def _tasks(state: State) -> Iterator[StoryLine]:
    """The board. A task that failed is followed by how its last round ended."""
    last_rounds = {
        task.loop: step
        for step in state.listed_steps()
        if (step.kind, step.status) == ("round", "done") and (task := state.tasks.around(step.key))
    }
    for row in board.rows(state):
        yield task_line(row)
        if row.status == "failed" and row.key in last_rounds:
            ended = last_rounds[row.key].value(e.Round)
            yield StoryLine("", f"Round {ended.round}: {words.round_line(state, ended)}")
            yield from (StoryLine("", note, "waiting") for note in ended.notes)


def task_line(row: board.BoardRow) -> StoryLine:
    return StoryLine(f"Task {row.number}", board.sentence(row), row.status)


def ended_round(state: State, number: int) -> e.Round | None:
    return state.rounds[number - 1] if number <= len(state.rounds) else None


def round_heading(state: State, number: int) -> StoryLine:
    if not (ended := ended_round(state, number)):
        standing = "under way" if state.status == "running" else "unfinished"
        return StoryLine(f"Round {number}", standing)
    status = "passed" if ended.passed and ended.kept is not False else None
    return StoryLine(f"Round {number}", words.round_line(state, ended), status)


def _told(state: State, round: int) -> Iterator[StoryLine]:
    for message in state.told:
        if message.round == round:
            yield StoryLine("Told", clip(mask(message.text), MAX_REPLY_BYTES), "waiting")


def _agents_part(state: State, step: Step, usage: e.Usage | None) -> str:
    """A line with an agent's name, its cost and its reply."""
    reply = transcript.outcome(step) or state.said.get(step.key) or "(no reply)"
    cost = f" ({words.spend(usage)})" if usage else ""
    around = [outer.kind for outer in state.around(step.key)]
    if around[:1] == ["note"] and around[1:2] != ["work"]:  # a race is a note too, inside the work
        return f"{step.label}{cost}"  # a reviewer, whose objections are among the round's notes
    both_ends = clip(mask(reply), MAX_REPLY_BYTES)
    return f"{step.label}{cost}: {one_line(both_ends, 2 * MAX_REPLY_BYTES)}"


def last_failure(state: State) -> str:
    """The start of what the latest check printed, if it failed."""
    checks = [s for s in state.listed_steps() if s.kind == "check" and s.status == "done"]
    if state.tasks:
        checks = [step for step in checks if _is_unresolved(state, step)]
    if not checks or transcript.passed(checks[-1]):
        return ""
    printed = transcript.outcome(checks[-1]).splitlines()
    return "\n".join(printed[:MAX_FAILURE_LINES] + ["…"] * (len(printed) > MAX_FAILURE_LINES))


def _is_unresolved(state: State, check: Step) -> bool:
    """Whether a check of a plan may be why it stopped: not the baseline, nor a settled task's."""
    if task := state.tasks.around(check.key):
        return task.progress.status not in ("verified", "waiting")
    return check.key != "baseline"


def latest_failures(state: State) -> list[str]:
    """What the latest finished check found wrong."""
    latest = state.rounds[-1] if state.rounds else state.baseline
    if latest is None or latest.passed or state.tasks:
        return []
    checks = [*map(words.failed_check, latest.failing)]
    if not checks:  # they all passed, but an objection stands
        return state.rounds[-1].notes[:1] if state.rounds else []
    return [f"{checks[0]}, {latest.score}" if latest.score else checks[0], *checks[1:]]
