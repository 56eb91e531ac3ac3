"""A pull request's title and text.

Whatever an agent, a check or an issue wrote is in a code block, where it can neither mention people
nor give the forge commands. GitLab closes issues even from there, so such phrases are reworded.
"""

from collections.abc import Iterator
from pathlib import Path

from loopctl.engine.state import State
from loopctl.process.secrets import masked_line
from loopctl.run.delivery.commits import earlier_subjects, purpose_of, reply_of
from loopctl.run.delivery.message import compose, without_side_effects, wrapped
from loopctl.run.delivery.record import Worktree
from loopctl.run.summaries import evidence, metric
from loopctl.spec.units import format_duration
from loopctl.text import clip, count, fenced, money, summarize_names
from loopctl.workspace.git import user_git

MAX_SECTION_BYTES = 12_000  # GitHub takes 65,536 characters in all
PROSE_WIDTH = 100


def describe(state: State, record: Worktree, commit: str) -> tuple[str, str]:
    """The title and body of the pull request for a Verified run whose branch ends at `commit`."""
    listing = ("log", "--reverse", "--no-show-signature", "--format=%s")
    span = f"{record.head or record.base}..{commit}"
    subjects = user_git(Path(record.repository), *listing, span, "--").splitlines()
    is_one = len(subjects) == 1
    if is_one:
        title = subjects[0]
    else:
        title = compose("", purpose_of(state), earlier_subjects(record)).subject
    reply = reply_of(state).replace(f"{state.directory}/", "")
    sections = {
        "Summary": reply if is_one and reply.strip() else "\n".join(f"- {x}" for x in subjects),
        "Evidence": "\n".join(_evidence(state)),
        "Test changes that a person approved": "\n".join(_approved(state)),
        "Rounds": "\n".join(_rounds(state)),
    }
    source = state.definition.source
    parts = [f"Closes {source.closes}"] if source and source.closes else []
    for heading, text in sections.items():
        if text := clip(without_side_effects(text), MAX_SECTION_BYTES).strip():
            parts += [f"### {heading}", fenced(wrapped(text, PROSE_WIDTH))]
    return title, "\n\n".join([*parts, _totals(state)]) + "\n"


def _evidence(state: State) -> Iterator[str]:
    for check in state.plan.spec.verify:
        yield f"Passes: {'a hidden check' if check.hidden else masked_line(check.run, 300)}"
    if gain := metric.gain(state):
        yield gain
    yield from evidence.as_lines(state)


def _approved(state: State) -> Iterator[str]:
    if state.evidence and state.evidence.approved:
        yield from state.evidence.changed_tests


def _rounds(state: State) -> Iterator[str]:
    if baseline := state.baseline:
        score = f", {baseline.score}" if baseline.score else ""
        yield f"Before the work: {'passed' if baseline.passed else 'failed'}{score}"
    for ended in state.rounds:
        score = f", {ended.score}" if ended.score else ""
        changed = f"; changed {summarize_names(ended.changed)}" if ended.changed else ""
        fate = f"; {metric.round_result(state, ended)}" if state.has_metric else ""
        yield f"Round {ended.round}: {'passed' if ended.passed else 'failed'}{score}{fate}{changed}"
    for task in state.tasks.values():
        yield f"{masked_line(task.listed.title)}: {count(task.round, 'round')}"


def _totals(state: State) -> str:
    usage, agents = state.usage, state.plan.possible_agents()
    cost = f"{money(usage.usd)} for {usage.tokens:,} tokens"
    if any(agent.command for agent in agents):
        cost += ", besides what a command agent spent"
    worked = format_duration(max(1, round(state.worked())))
    return f"Verified by loopctl, run {state.run}, in {worked}. Cost: {cost}."
