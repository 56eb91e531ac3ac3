"""What the CI reports say about a run, as plain text with no secrets and of bounded size."""

from loopctl.engine.state import State
from loopctl.text import clip
from loopctl.views import board, documents, transcript, words

MAX_TEXT_BYTES = 16_000
MAX_STEPS = 100


def bounded(text: str) -> str:
    return clip(words.for_display(text), MAX_TEXT_BYTES).strip("\n")


def history(state: State) -> str:
    """A line for each round, and for each step of a graph."""
    lines = []
    if baseline := state.baseline:
        lines.append(f"Baseline: {words.outcome(state, baseline)}")
    lines += board.as_lines(state)
    for ended in state.rounds:
        lines.append(f"Round {ended.round}: {words.round_line(state, ended)}")
        lines += (f"  {note}" for note in ended.notes)
    steps = state.listed_steps() if state.definition.graph else []
    shown = words.steps_that_fit(steps, MAX_STEPS)
    for step in shown:
        error = f": {step.error}" if step.error else ""
        lines.append(f"{step.key}: {documents.step_status(state, step)}{error}")
    if rest := len(steps) - len(shown):
        lines.append(f"and {rest:,} more steps")
    lines += (f"Note: {notice.text}" for notice in state.notices)
    return bounded("\n".join(clip(line.replace("\n", " "), 600) for line in lines))


def evidence(state: State) -> str:
    """What a person needs in order to act on a run that did not succeed."""
    if not state.exit_code:
        return ""
    plans = [step.card.plan for step in state.approvals() if step.card]
    checks = [step for step in state.steps.values() if step.kind == "check"]
    return bounded("\n\n".join(plans or map(transcript.outcome, checks[-1:])))
