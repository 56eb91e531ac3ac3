"""What each kind of event does to a run's state."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from loopctl import events as e
from loopctl.engine import upgrades
from loopctl.engine.step_state import Step
from loopctl.spec.units import format_duration

if TYPE_CHECKING:
    from loopctl.engine.state import State

# Other processes add these, so they say nothing of when the driver was last alive.
_FROM_OUTSIDE = {
    e.Requested, e.Answered, e.LimitsChanged, e.StepsReset, e.Snapshot, e.Undone, e.Redone,
    e.Notified, e.Proposed, e.Told,
}  # fmt: skip


def apply(state: State, event: e.Event) -> None:
    state.length += 1
    if type(event) is e.RunCreated or type(event) is e.RunStarted:
        state.format = event.format
    if state.format < e.FORMAT:
        event = upgrades.from_first_format(state, event)
    _FOLDS[type(event)](state, event)
    if event.at > state.clock.last_alive and type(event) not in _FROM_OUTSIDE:
        state.clock.last_alive = event.at


def _run_created(state: State, event: e.RunCreated) -> None:
    state.created, state.limits, state.version = event, event.limits, event.definition.version


def _run_started(state: State, event: e.RunStarted) -> None:
    if state.status == "waiting" and not any(step.answer for step in state.open.values()):
        state.tasks.unblock()  # by `resume`; the answer to one task's card is no news to another
    state.clock.start(event.at)
    state.status, state.started, state.stopped = "running", event, None
    state.started_position = state.length
    for key in ("", *state.open):  # a loop that goes on has left nothing behind yet
        state.unverified.pop(key, None)
    if state.request == "pause":
        state.request = None


def _run_stopped(state: State, event: e.RunStopped) -> None:
    state.clock.stop(event.at)
    state.status, state.stopped = event.status, event
    state.told_before_stop = len(state.told)


def _limits_changed(state: State, event: e.LimitsChanged) -> None:
    if event.limits.rounds:
        state.rounds_position = state.length
    state.limits = event.limits


def _idle(state: State, event: e.Idle) -> None:
    state.clock.idle(event.at, event.until)
    wait = f"waiting {format_duration(event.seconds)}: " if event.seconds else ""
    _activity(state, e.Activity(event.key, wait + event.why))


def _requested(state: State, event: e.Requested) -> None:
    if state.request != "cancel":  # a later pause does not replace it
        state.request = event.action


def _activity(state: State, event: e.Activity) -> None:
    state.activity[_agent_key(state, event.key)] = event.text


def _agent_key(state: State, key: str) -> str:
    """The key of the agent step that holds this one, or else this key itself."""
    step = state.agent_at(key)
    return step.key if step else key


def _step_started(state: State, event: e.StepStarted) -> None:
    step = state.steps.get(event.key)
    if step is None:
        step = state.steps[event.key] = Step(
            event.key, event.kind, round=event.round, started=event.at, began=state.length
        )
        if event.kind == "work" and (task := state.tasks.around(event.key)):
            task.round += 1
        step.downtime_before = state.clock.downtime
    step.attempts += step.status != "waiting"
    step.status, step.args, step.label = "running", event.args, event.label
    step.inherited, step.ended, step.waiting = event.inherited, None, None
    state.open[event.key] = step
    if event.kind in ("work", "round"):
        state.round = max(state.round, step.round)
        if step.round > len(state.rounds):  # a loop that had given up goes on
            state.best_round = None


def _end(state: State, key: str, status: str, at: float) -> Step:
    step = state.steps[key]
    step.status, step.ended, step.finished = status, at, state.length
    step.seconds = max(0.0, at - step.started - (state.clock.downtime - step.downtime_before))
    state.open.pop(key, None)
    state.activity.pop(key, None)
    return step


def _step_done(state: State, event: e.StepDone) -> None:
    step = _end(state, event.key, "done", event.at)
    step.result, step.error, step.skipped = event.result, None, event.skipped
    step.final = False  # `resume --skip` counts a step as done that had failed for good
    if step.kind == "round" and step.round:
        state.rounds.append(step.value(e.Round))


def _attempt_failed(state: State, event: e.AttemptFailed) -> None:
    step = _end(state, event.key, event.status, event.at)
    step.error, step.final = event.error, event.final
    step.failures += 1


def _step_waiting(state: State, event: e.StepWaiting) -> None:
    step = state.steps[event.key]
    step.status = "needs_review" if event.reason == "needs_review" else "waiting"
    step.waiting, step.answer = event, None
    if event.card:
        shown = state.cards.setdefault(event.key, [])
        if not shown or shown[-1] != event.card:
            shown.append(event.card)


def _step_compensated(state: State, event: e.StepCompensated) -> None:
    state.steps[event.key].status = "compensated"


def _steps_reset(state: State, event: e.StepsReset) -> None:
    for key in event.keys:
        step = state.steps[key]
        if step.status == "compensated":
            state.redone = state.length
            step.undone += 1
        step.status, step.final, step.failures, step.args = "pending", False, 0, ""
        step.waiting = step.answer = None
        state.open.pop(key, None)


def _answered(state: State, event: e.Answered) -> None:
    step = state.steps[event.key]
    is_for_its_card = step.card is not None and step.card.binding == event.binding
    drops_blocked_task = (step.kind, step.status) == ("blocked", "waiting")
    if (is_for_its_card or drops_blocked_task) and not step.answer:  # the first answer stands
        step.answer = event
        state.answers.append(event)


def _spent(state: State, event: e.Spent) -> None:
    state.usage += event.usage
    state.spent.append(event)


def _told(state: State, event: e.Told) -> None:
    state.told.append(event)
    state.tasks.unblock()


def _snapshot(state: State, event: e.Snapshot) -> None:
    state.snapshots.append(event)
    if task := state.tasks.in_directory:
        task.snapshots.append(event)


def _restored(state: State, event: e.Restored) -> None:
    state.restored[event.key] = sorted({*state.restored.get(event.key, ()), *event.paths})


_FOLDS: dict[type, Callable[[State, Any], object]] = {
    e.RunCreated: _run_created,
    e.RunStarted: _run_started,
    e.RunStopped: _run_stopped,
    e.Idle: _idle,
    e.ClockSetBack: lambda state, event: state.clock.set_back(event.seconds),
    e.StepStarted: _step_started,
    e.StepDone: _step_done,
    e.AttemptFailed: _attempt_failed,
    e.StepWaiting: _step_waiting,
    e.StepCompensated: _step_compensated,
    e.StepsReset: _steps_reset,
    e.Answered: _answered,
    e.Spent: _spent,
    e.Restored: _restored,
    e.Requested: _requested,
    e.LimitsChanged: _limits_changed,
    e.LeftBestRound: lambda state, event: setattr(state, "best_round", event.round),
    e.Shelved: lambda state, event: state.shelved.update({event.key: event.trees}),
    e.Unverified: lambda state, event: state.unverified.update({event.key: event}),
    e.TasksRead: lambda state, event: state.tasks.read(event),
    e.TaskChanged: lambda state, event: state.tasks.change(event, state.snapshots[-1:]),
    e.CopySnapshot: lambda state, event: state.tasks.add_snapshot(event),
    e.Milestone: lambda state, event: state.milestones.append(event),
    e.Committed: lambda state, event: state.commits.update({event.key: event.commit}),
    e.Delivered: lambda state, event: setattr(state, "delivered", event),
    e.Proposed: lambda state, event: setattr(state, "pull_request", event.url),
    e.Sealed: lambda state, event: state.seals.update({event.key: event.binding}),
    e.Activity: _activity,
    e.Said: lambda state, event: state.said.update({_agent_key(state, event.key): event.text}),
    e.Surveyed: lambda state, event: setattr(state, "survey", event),
    e.Told: _told,
    e.Notice: lambda state, event: state.notices.append(event),
    e.Searched: lambda state, event: state.searches.append(event),
    e.Logged: lambda state, event: state.logs.append(event),
    e.Snapshot: _snapshot,
    e.Kept: lambda state, event: state.kept.update(event.objects),
    e.Notified: lambda state, event: state.notified.append(event),
    e.Redone: lambda state, _: state.undone.pop(),
    e.Undone: lambda state, event: state.undone.append(event),
}
