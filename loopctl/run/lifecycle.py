"""What a stored run needs next. The command line, the scheduler, workers and the page ask here."""

import time
from collections.abc import Sequence
from enum import Enum, auto

from loopctl import events as e
from loopctl.engine.state import FINAL, State
from loopctl.engine.step_state import Step
from loopctl.store import Store

MAX_CRASHES = 4  # in a row, with no step finished between them; then a person must look


class Need(Enum):
    NOTHING = auto()  # it has ended
    WATCHING = auto()  # a process drives it now
    DRIVER = auto()  # it can go on as soon as a process drives it
    PERSON = auto()  # it stays as it is until someone acts, or one of its deadlines comes


def need_of(state: State, now: float | None = None) -> Need:
    if state.status in FINAL or not state.length:  # without events, it has been deleted
        return Need.NOTHING
    if state.status == "running":
        return Need.WATCHING
    if state.status in ("queued", "crashed"):
        return Need.DRIVER
    # A run that was paused, or ran out of budget, never goes on unasked.
    if state.status == "waiting" and has_unhandled_input(state, now):
        return Need.DRIVER
    return Need.PERSON


def has_unhandled_input(state: State, now: float | None = None) -> bool:
    """Whether an answer, a message or a deadline has come that no driver has acted on."""
    now = now or time.time()
    # The last driver saw every deadline from before its start, so waking would change nothing.
    seen_until = state.started.at if state.started else 0.0

    def is_due(step: Step) -> bool:
        return bool(step.answer or (step.deadline and seen_until < step.deadline <= now))

    return state.status not in FINAL and (
        state.reason == "directory_busy"
        or is_unblocked(state)
        or any(map(is_due, state.open.values()))
    )


def is_unblocked(state: State) -> bool:
    """Whether its agent said that it was blocked, and has been told something since."""
    return state.reason == "blocked" and len(state.told) > state.told_before_stop


def load_undriven(store: Store, run: str) -> State:
    """The state of a run that no other process can be driving, as when this one holds it."""
    state = State(run, store.events(run))
    if state.status == "running":
        state.status = "crashed"
    return state


def crashes_in_a_row(events: Sequence[e.Event]) -> int:
    """How many drivers have died, counted from the last one that finished a step."""
    crashes, has_progressed = 0, False
    for event in reversed(events):
        if isinstance(event, e.RunStopped):
            break
        has_progressed |= isinstance(event, e.StepDone)
        if isinstance(event, e.RunStarted):
            crashes += 1
            if has_progressed:
                break
    return crashes


def crashed_too_often(cause: str = "") -> e.RunStopped:
    message = f"Its process died {MAX_CRASHES} times in a row, with no step finished in between."
    return e.RunStopped("error", "internal", f"{message} {cause}".strip())
