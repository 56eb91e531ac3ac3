"""What the page and the report both say about a run."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from loopctl import events as e
from loopctl.engine.keys import parent
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.process.command import excerpt
from loopctl.run.summaries import evidence
from loopctl.spec.inputs import as_texts, fill
from loopctl.store import Store
from loopctl.text import clip
from loopctl.views import stats, story, transcript, words
from loopctl.views.web.plot import cost_by_round, plot
from loopctl.views.web.timeline import timeline

ROUNDS_A_PAGE = 50
MAX_STEPS_OF_A_ROUND = 24
MAX_TEXT_BYTES = 64 << 10  # of one message or log


class ShownRound(NamedTuple):
    ended: e.Round
    usd: float
    steps: list[Step]  # its agents and checks
    racers: dict[str, Step]  # the agent whose work a check judged, by the check's key


def heading(state: State) -> dict[str, Any]:
    spec = state.definition.spec
    inputs = as_texts(state.created.inputs)
    return {
        "state": state,
        "about": fill(spec["title"] or "", inputs).removesuffix("."),
        "goal": fill(spec["goal"] or "", inputs),
        "inputs": inputs,
    }


def overview(state: State, page: int = 0) -> dict[str, Any]:
    """The values for a run's overview. `page` counts back from the latest rounds."""
    end = max(len(state.rounds) - page * ROUNDS_A_PAGE, 0)
    shown = state.rounds[max(end - ROUNDS_A_PAGE, 0) : end]
    steps: dict[int, list[Step]] = {ended.round: [] for ended in shown}
    for step in state.steps.values() if shown else ():
        if step.kind in ("agent", "check") and step.round in steps:
            steps[step.round].append(step)
    costs = cost_by_round(state)
    return heading(state) | {
        "rounds": [_round(ended, costs[ended.round], steps[ended.round]) for ended in shown],
        "has_uncounted_cost": stats.has_command_agent(state.definition),
        "grounds": evidence.in_words(state),
        "failing": story.latest_failures(state),
        "page": page,
        "has_earlier_rounds": end > ROUNDS_A_PAGE,
        "plot": plot(state),
        "timeline": timeline(state),
        "result": clip(words.result_text(state), 4 * MAX_TEXT_BYTES),
    }


def _round(ended: e.Round, usd: float, steps: list[Step]) -> ShownRound:
    """In a race, each check comes right after the agent whose copy it ran in."""
    agents = {step.key: step for step in steps if step.kind == "agent"}
    racers = {
        step.key: agents[parent(step.key)]
        for step in steps
        if step.kind == "check" and parent(step.key) in agents
    }
    places = {key: agent.began for key, agent in racers.items()}
    ordered = sorted(steps, key=lambda step: (places.get(step.key, step.began), step.began))
    return ShownRound(ended, usd, ordered[-MAX_STEPS_OF_A_ROUND:], racers)


def entries(
    store: Store, state: State, steps: Iterable[Step]
) -> Iterator[transcript.TranscriptEntry]:
    """A transcript, with its logs read and each text cut to what a page can show."""
    for entry in transcript.entries(state, steps):
        if entry.file:
            file = store.file(state.run, entry.file)
            text = excerpt(file, MAX_TEXT_BYTES)[0] if file.exists() else ""
        else:
            text = clip(entry.text, MAX_TEXT_BYTES)
        if text.strip():
            yield entry._replace(text=text.rstrip())
