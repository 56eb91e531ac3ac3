"""What the buttons on a run's pages do."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run import control, lifecycle
from loopctl.run.find import follow
from loopctl.run.history import undo
from loopctl.run.lifecycle import Need, need_of
from loopctl.run.summaries import advice
from loopctl.spec import units
from loopctl.store import Store
from loopctl.text import count, one_line, summarize_names
from loopctl.views import words
from loopctl.views.web import commands, offers
from loopctl.views.web.visit import Redirect, Visit

CANCEL_TIMEOUT_SECONDS = 5.0  # undoing steps can take longer, and the page shows that live
BUDGETS: dict[str, tuple[str, Callable[[str], float]]] = {
    "usd": ("budget in dollars", units.parse_usd),
    "tokens": ("token ceiling", units.parse_count),
    "time": ("time budget", units.parse_duration),
}
Action = Callable[[Visit, State], str]


def _returning_to(tab: str) -> Callable[[Action], Callable[[Visit], Redirect]]:
    """Show what the action says, or its refusal, on this tab of the run."""

    def decorate(action: Action) -> Callable[[Visit], Redirect]:
        @wraps(action)
        def act(visit: Visit) -> Redirect:
            state = visit.state()
            try:
                control.refuse_own_agents(state)
                return Redirect(f"/runs/{state.run}{tab}", action(visit, state))
            except UsageError as error:
                return Redirect(f"/runs/{state.run}{tab}", error.without_flags, is_refusal=True)

        return act

    return decorate


@_returning_to("")
def pause(visit: Visit, state: State) -> str:
    control.pause(visit.store, state)
    return ""


@_returning_to("")
def resume(visit: Visit, state: State) -> str:
    for name in BUDGETS:
        if visit.get(name):
            _require_higher(state, name, visit.get(name))
    if visit.get("max-rounds") and visit.whole("max-rounds") <= (played := len(state.rounds)):
        raise UsageError(f"The run has had {count(played, 'round')}: give at least {played + 1}.")
    names = (*BUDGETS, "max-rounds", "skip")
    options = [f"--{name}={visit.get(name)}" for name in names if visit.get(name)]
    if key := visit.get("retry"):
        together = advice.steps_to_retry(state)
        options += [f"--retry={each}" for each in (together if key in together else [key])]
    _resume(visit.store, state, *options)
    return ""


def _require_higher(state: State, name: str, text: str) -> None:
    label, parse = BUDGETS[name]
    try:
        value = parse(text)
    except ValueError as error:
        raise UsageError(f"The {label}: {error}") from None
    if value <= (getattr(state.limits, name) or 0):
        raise UsageError(f"A {label} of {one_line(text)} is no higher than the run's own.")


def _resume(store: Store, state: State, *options: str) -> None:
    before = state.length
    commands.run_detached(
        "resume", state.run, *options, until=lambda: store.length(state.run) > before
    )


@_returning_to("")
def cancel(visit: Visit, state: State) -> str:
    commands.run_detached("cancel", state.run, until=lambda: False, timeout=CANCEL_TIMEOUT_SECONDS)
    return ""


@_returning_to("")
def answer(visit: Visit, state: State) -> str:
    key, choice = visit.get("key"), visit.get("answer")
    if choice not in ("approve", "decline", "reply"):
        raise UsageError("The answer is approve, decline or reply.")
    step = next((each for each in state.approvals() if each.key == key), None)
    if not (step and step.card):
        raise UsageError("That approval no longer waits for an answer.")
    if step.is_overdue:
        raise UsageError("That card has expired, so nothing was answered. Retry has it ask again.")
    if step.card.binding != visit.get("binding"):
        raise UsageError(f"The card of {key} changed, so nothing was answered. Read it again.")
    if choice == "reply":
        control.tell(visit.store, state, _typed(visit, "why"), key)
    else:
        control.answer(visit.store, state, key, choice == "approve", _typed(visit, "why"))
    _resume_or_leave_to_driver(visit.store, state)
    return ""


@_returning_to("")
def skip_task(visit: Visit, state: State) -> str:
    if visit.get("key") not in (task.key for task in state.tasks.blocked()):
        raise UsageError("That task is no longer blocked.")
    control.answer(visit.store, state, visit.get("key"), approved=False)
    _resume_or_leave_to_driver(visit.store, state)
    return ""


@_returning_to("")
def tell(visit: Visit, state: State) -> str:
    if offers.has_question(state):
        raise UsageError("The run has asked a question meanwhile. Answer that first.")
    control.tell(visit.store, state, _typed(visit, "text"))
    if not lifecycle.is_unblocked(state):
        return words.when_heard(state)
    _resume_or_leave_to_driver(visit.store, state)
    return ""


def _typed(visit: Visit, name: str) -> str:
    return visit.get(name).replace("\r\n", "\n")  # a browser sends each line's end as both


def _resume_or_leave_to_driver(store: Store, state: State) -> None:
    if need_of(state) is Need.WATCHING:
        threading.Thread(target=_resume_once_driver_exits, args=[store, state], daemon=True).start()
    else:
        _resume_if_answered(store, state)


def _resume_if_answered(store: Store, state: State) -> None:
    has_a_process_waiting = state.reason == "directory_busy"
    if lifecycle.has_unhandled_input(state) and not has_a_process_waiting:
        _resume(store, state, "--answered")


def _resume_once_driver_exits(store: Store, state: State) -> None:
    """Wait for the driver to exit, and resume the run if it left the answer unhandled."""
    follow(store, state, lambda *_: None)
    if need_of(state) is Need.DRIVER:
        with suppress(UsageError):  # the page offers Resume, which says why
            _resume_if_answered(store, state)


@_returning_to("/changes")
def revert(visit: Visit, state: State) -> str:
    is_redo = bool(visit.get("redo"))
    if is_redo:
        done = undo.redo(visit.store, state)
    else:
        done = undo.undo(visit.store, state, visit.whole("round") or None, bool(visit.get("all")))
    verb = "put back" if is_redo else "reverted"
    said = f"{count(len(done.reverted), 'file')} {verb}"
    said += f": {summarize_names(done.reverted, 20)}." if done.reverted else "."
    if done.git:
        said += f" Brought back in git: {summarize_names(done.git, 20)}."
    if spared := words.with_reasons(done.left_alone):
        said += f" Left alone: {summarize_names(spared, 20)}."
    return said
