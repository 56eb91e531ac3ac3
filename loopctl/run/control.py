"""Steering a run from outside its driver."""

import getpass
import os
import platform
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.journal import append_from_outside, append_to_idle_run
from loopctl.engine.keys import parent, parents
from loopctl.engine.state import FINAL, INNER_KINDS, State
from loopctl.engine.step_state import Step
from loopctl.errors import UsageError
from loopctl.process import children
from loopctl.run import drive, lifecycle, remote, workspaces
from loopctl.run.find import follow
from loopctl.run.summaries import advice
from loopctl.run.supervise import Watcher
from loopctl.spec.problems import did_you_mean
from loopctl.store import Store
from loopctl.text import summarize_names, with_reason

RETRIABLE = ("failed", "needs_review", "expired", "running")
DIRECTORY_POLL_SECONDS = 1.0
MAX_MESSAGE_BYTES = 32_000  # every later request carries it


def follow_anywhere(store: Store, state: State, watcher: Watcher) -> None:
    """Show a run until the process that drives it, here or on a worker, lets go of it."""
    (remote.follow if state.created.repo else follow)(store, state, watcher)


def resume_if_answered(store: Store, state: State, watcher: Watcher, wait: bool = False) -> State:
    """Have a run act on an answer: in the process that drives it, or else in this one.

    While another run has its directory, this process waits if `wait`, and else a new one does.
    """
    while True:
        follow_anywhere(store, state, watcher)
        if not lifecycle.has_unhandled_input(state):
            return state
        try:
            return drive.resume(store, state.run, watcher)
        except UsageError as error:
            if isinstance(error, workspaces.DirectoryInUse) and state.stopped:
                _record_busy_directory(store, state)
                if not wait:
                    drive.spawn("resume", state.run, "--answered", stderr=subprocess.DEVNULL)
                    return state
                _wait_for_directory(store, state)
            elif not store.is_held(state.run):  # else someone who answered too got there first
                raise UsageError(f"{error} The answer is kept until the run is resumed.") from None


def _record_busy_directory(store: Store, state: State) -> None:
    with suppress(UsageError), store.hold(state.run):  # if it is held, it has gone on already
        state.refresh(store)
        if (
            state.stopped
            and lifecycle.has_unhandled_input(state)
            and state.reason != "directory_busy"
        ):
            message = (
                f"The answer is recorded. Another run is using {state.created.directory}, "
                "and this one goes on by itself when that is free."
            )
            stop(store, state, e.RunStopped("waiting", "directory_busy", message))


def _wait_for_directory(store: Store, state: State) -> None:
    while state.reason == "directory_busy":
        directory = Path(state.created.directory)
        with suppress(workspaces.DirectoryInUse), workspaces.directory_lock(store, directory):
            return
        time.sleep(DIRECTORY_POLL_SECONDS)
        state.refresh(store)


def pause(store: Store, state: State) -> None:
    if state.status not in ("running", "paused"):
        raise UsageError(f"Run {state.run} is {state.status}, so there is nothing to pause.")
    if state.status == "running":
        append_from_outside(store, state.run, e.Requested("pause"))


def cancel(store: Store, state: State) -> bool:
    """Cancel a run. True means that it has steps to undo, for which it must be resumed."""
    if state.status in FINAL - {"cancelled"}:
        raise UsageError(f"Run {state.run} has ended: it is {state.status}.")
    if state.status != "cancelled":
        append_from_outside(store, state.run, e.Requested("cancel"))
    follow(store, state, lambda *_: None)
    if state.status in FINAL:
        return False
    if state.created.repo:  # a worker has its files
        return True
    if state.status == "crashed" or state.may_undo:
        if os.path.isdir(state.directory):
            return True
        children.end_run(state.run)
    with store.hold(state.run):
        stop(store, state, e.RunStopped("cancelled"))
    return False


def stop(store: Store, state: State, stopped: e.RunStopped) -> None:
    """End a run that nothing drives."""
    append_to_idle_run(store, state, stopped)
    if stopped.status == "cancelled":
        from loopctl.agents.team.own_copy import discard_all

        discard_all(store.folder(state.run))


def answer(store: Store, state: State, key: str | None, approved: bool, why: str = "") -> None:
    """Record a yes or a no to a card, or a no to a blocked task. The driver acts on it."""
    refuse_own_agents(state)
    waiting = state.approvals()
    if not approved and (key or not waiting) and (skipping := _skip_blocked_task(state, key, why)):
        append_from_outside(store, state.run, skipping)
        state.refresh(store)
        return
    if not waiting:
        raise UsageError(f"Run {state.run} is {state.status}, and waits for no approval.")
    approvals = [step for step in waiting if step.kind != "question"]
    step = _chosen_step(state, waiting if key else approvals or waiting, key, "approval")
    if approved and step.kind == "question":
        raise UsageError(f'{step.key} is a question. Answer with: loopctl tell {state.run} "TEXT"')
    _record_answer(store, state, step, approved, why)


def _skip_blocked_task(state: State, key: str | None, why: str = "") -> e.Answered | None:
    """The event that has a plan go on without a blocked task. None if `key` names no such task.

    A task goes by its key, its number, or the step at which it waits.
    """
    blocked = [] if state.status in FINAL else state.tasks.blocked()
    named = [
        task
        for task in blocked
        if key in (None, task.key, str(task.listed.number), task.progress.waits_at)
    ]
    if len(named) > 1 or (blocked and not named and not state.approvals()):
        keys = summarize_names([task.key for task in blocked], 10)
        raise UsageError(f"Name one of the blocked tasks: {keys}.")
    return e.Answered(named[0].progress.waits_at, False, "", _user(), why) if named else None


def tell(store: Store, state: State, text: str, key: str | None = None) -> bool:
    """Answer the question that waits, or else record a message for the agents.

    True means that the text answered a question.
    """
    refuse_own_agents(state)
    if not text.strip():
        raise UsageError("There is nothing to tell: the text is empty.")
    if len(text.encode()) > MAX_MESSAGE_BYTES:
        raise UsageError(
            f"The text is over {MAX_MESSAGE_BYTES:,} bytes. Name a file that holds it."
        )
    if state.status in FINAL - {"failed"}:
        raise UsageError(f"Run {state.run} has ended: it is {state.status}.")
    questions = [step for step in state.approvals() if step.kind == "question"]
    if questions:
        _record_answer(store, state, _chosen_step(state, questions, key, "question"), True, text)
        return True
    if key is not None:
        raise UsageError(f"Run {state.run} is {state.status}, and no question waits.")
    append_from_outside(store, state.run, e.Told(text, _user(), state.round))
    state.refresh(store)
    return False


def _chosen_step(state: State, steps: list[Step], key: str | None, what: str) -> Step:
    """The step with this key or this last part of a key, or without a key the only one."""
    names = summarize_names([step.key for step in steps], 10)
    if key is None:
        if len(steps) > 1:
            how = " with --step" if what == "question" else ""
            raise UsageError(f"Several {what}s wait. Name one{how}: {names}.")
        return steps[0]
    is_whole = key in state.steps
    found = [s for s in steps if (s.key == key if is_whole else s.key.endswith(f"/{key}"))]
    if len(found) != 1:
        raise UsageError(f"No {what} waits at {key}. Waiting: {names}.")
    return found[0]


def _record_answer(store: Store, state: State, step: Step, approved: bool, text: str) -> None:
    assert step.card
    if step.is_overdue:
        return  # too late to count; the driver records that it expired
    binding = step.card.binding
    append_from_outside(store, state.run, e.Answered(step.key, approved, binding, _user(), text))
    state.refresh(store)


def refuse_own_agents(state: State) -> None:
    """Raise if this process was started by the run itself."""
    import psutil

    driver = state.started if state.status == "running" else None

    def is_the_runs(process: psutil.Process) -> bool:
        is_driver = driver and (driver.host, driver.pid) == (platform.node(), process.pid)
        return is_driver or children.mark_of(process).startswith(f"{state.run}/")

    ancestry = (psutil.Process(), *psutil.Process().parents())
    if os.environ.get("LOOPCTL_RUN") == state.run or any(map(is_the_runs, ancestry)):
        raise UsageError("A run's own agents and commands cannot answer or steer it.")


def _user() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        name = f"uid {os.getuid()}"
    return f"{name}@{platform.node()}"


def new_limits(state: State, **changes: float) -> list[e.Event]:
    return [e.LimitsChanged(msgspec.structs.replace(state.limits, **changes))] if changes else []


def require_more_rounds(state: State, rounds: int) -> None:
    """Raise unless the run is a loop that can go on with this many rounds in all."""
    played = len(state.rounds)
    if not state.plan.spec.verify:
        raise UsageError(f"--max-rounds is for loops. Run {state.run} is a graph with no rounds.")
    if state.status in FINAL and not advice.has_given_up(state):
        how = with_reason(state.status, state.reason)
        raise UsageError(f"Run {state.run} has ended as {how}, and more rounds cannot change that.")
    if rounds <= played:
        raise UsageError(
            f"--max-rounds counts all rounds, and run {state.run} has had {played}. "
            f"Give at least {played + 1}."
        )


def retry(state: State, key: str) -> list[e.Event]:
    """The events that make a step run again, with the failures inside it and around it."""
    if key in state.open and state.open[key].is_overdue:  # no driver has recorded that yet
        overdue = {step.key for step in state.approvals() if step.is_overdue}
        return _reset_events(state, key, overdue)
    inside = [step for step in state.under(key) if step.status in RETRIABLE]
    if not inside:
        inside = [_retriable_step(state, key)]
    elif key in state.steps and state.steps[key].status in RETRIABLE:
        inside.append(state.steps[key])
    from loopctl.graphs.branch import keys_to_reset  # a loop starts without the graphs' code

    return _reset_events(state, key, set(keys_to_reset(state, (step.key for step in inside))))


def skip(state: State, key: str) -> list[e.Event]:
    """The events that count a step as done, or that leave a blocked task undone."""
    is_of_a_plan = key not in state.steps or state.tasks.around(key)
    if is_of_a_plan and (skipping := _skip_blocked_task(state, key)):
        return [skipping]
    step = _retriable_step(state, key)
    if step.kind not in ("python", "shell", "undo"):
        cause = "Only g.step and g.sh can be skipped."
        raise UsageError(f"{cause} Use --retry {key}.", without_flags=f"{cause} Retry {key}.")
    result = e.NULL if step.undone else step.result  # a result from an earlier attempt stands
    return [*_reset_events(state, key, set()), e.StepDone(key, result, skipped=True)]


def _retriable_step(state: State, key: str) -> Step:
    step = state.steps.get(key)
    if step and step.status == "declined":
        raise UsageError(f"{key} was declined, which is final. A fork can ask again.")
    if step is None or step.status not in RETRIABLE or step.kind in INNER_KINDS:
        stuck = [name for name in state.stuck() if state.steps[name].status in RETRIABLE]
        hint = did_you_mean(key, stuck) or (
            f"; these are: {summarize_names(stuck)}" if stuck else ""
        )
        raise UsageError(f"{key} is not a failed or cut-off step of run {state.run}{hint}")
    return step


def _reset_events(state: State, key: str, keys: set[str]) -> list[e.Event]:
    """The events that reset these steps, the failed steps around `key`, and all that was undone."""
    is_undo = key in state.steps and state.steps[key].kind == "undo"
    if state.status in FINAL - {"failed"} and not is_undo:
        raise UsageError(f"Run {state.run} has ended: it is {state.status}.")
    cut_off = [step.key for step in state.open.values() if step.kind == "undo"]
    if cut_off and not is_undo:
        cause = f"{cut_off[0]} was cut off. Settle it first,"
        raise UsageError(
            f"{cause} with --retry or --skip.",
            without_flags=f"{cause} by retrying it or counting it as done.",
        )
    keys.update(step.key for step in state.around(key) if step.final and step.status in RETRIABLE)
    if is_undo:
        return [e.StepsReset(sorted(keys))]
    # The run must not build on what it took back, so those steps run again, whole.
    undos = [step for step in state.steps.values() if step.kind == "undo"]
    # Read from the undo step, since a crash can come before its parent is marked compensated.
    undone = [parent(undo.key) for undo in undos if undo.status == "done"]
    again = {*undone, *(undo.key for undo in undos)}
    keys.update(name for name in state.steps if not again.isdisjoint([name, *parents(name)]))
    return [*map(e.StepCompensated, undone), e.StepsReset(sorted(keys))]
