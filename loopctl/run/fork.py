"""A new run that keeps an earlier one's results up to a step."""

from collections.abc import Iterator
from contextlib import chdir
from itertools import chain
from pathlib import Path
from typing import Literal, cast

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context, Run
from loopctl.engine.journal import Journal
from loopctl.engine.keys import is_within, parent, parents
from loopctl.engine.state import INNER_KINDS, State
from loopctl.engine.step_state import Step
from loopctl.engine.steps import ReplayMismatch
from loopctl.errors import Halt, StepFailed, UsageError
from loopctl.run import plan, workspaces
from loopctl.run.execute import execute
from loopctl.spec.problems import did_you_mean
from loopctl.store import Store

GROUPS = ("map", "parallel", "call", "work")


def first_events(store: Store, source: State, key: str, latest: bool) -> list[e.Event]:
    """The events with which a fork of `source` begins. `key` is the first step to run again."""
    old = source.created
    if source.tasks.is_read:
        raise UsageError(
            f"Run {source.run} works through a plan of tasks, and cannot be forked. "
            "A new run picks up at the open boxes."
        )
    if latest and old.repo:
        raise UsageError("A submitted run cannot be forked with --latest. Submit the loop again.")
    if latest:
        definition = old.definition
        loop = definition.path
        if loop and loop == definition.entry:
            loop = f"{loop}:{definition.graph}"
        created = plan.plan(store, plan.Request(loop, Path(old.directory), old.inputs, old.flags))
    else:
        created = msgspec.structs.replace(old, limits=source.limits, schedule=None, at=0.0)
    created.forked_from, created.format = source.run, e.FORMAT
    kept = _kept_steps(source, key)
    if latest:
        _require_replayable(store, source, created, kept)
    else:  # today's code might put new steps behind them
        kept += _used_up_approvals(source, key, kept)
    survey = [source.survey] if source.survey and not latest else []
    cut = min(step.started for step in source.steps.values() if is_within(step.key, key))
    told = [message for message in source.told if message.at < cut]
    return [created, *survey, e.Kept(sorted(source.objects)), *told, *_events_for(source, kept)]


def _kept_steps(source: State, key: str) -> list[Step]:
    """The finished steps that came before `key`, or ran in branches beside it."""
    steps = source.steps
    again = [step for step in steps.values() if is_within(step.key, key)]
    if not again:
        hint = did_you_mean(key, [step.key for step in source.listed_steps()][:1000])
        raise UsageError(f"Run {source.run} has no step {key}{hint or ': see `loopctl show`'}")
    if again[0].kind == "round":  # or the new run would be Verified by the old one's check
        in_round = (step for step in steps.values() if parent(step.key) == parent(again[0].key))
        return _kept_steps(source, next(step.key for step in in_round if step.kind == "check"))
    cut = min(step.began for step in again)
    # What came after a step that was taken back may rest on it.
    undone = [step.finished for step in steps.values() if step.status == "compensated"]
    sound_until = min(undone, default=source.length + 1)
    approvals = [step.key for step in steps.values() if step.kind == "approval"]
    asking = {name for approval in approvals for name in parents(approval)}

    def is_kept(step: Step) -> bool:
        if step.kind in (*GROUPS, "undo", "approval", *INNER_KINDS - {"note"}):
            return False
        if step.began >= sound_until or (step.kind == "python" and step.key in asking):
            return False
        if _in_sibling_branches(source, step.key, key):
            return step.status == "done"
        # A failure that the graph handled is part of the way that led here.
        return (step.status == "done" or step.final) and step.finished < cut

    kept = {step.key for step in steps.values() if is_kept(step)}
    # Steps inside a kept one are never asked for, and an agent that runs again starts afresh.
    closed = kept | {step.key for step in steps.values() if step.kind in ("agent", "undo")}
    outermost = (steps[name] for name in kept if closed.isdisjoint(parents(name)))
    return sorted(outermost, key=lambda step: step.finished)


def _in_sibling_branches(source: State, one: str, other: str) -> bool:
    """Whether two steps lie in different branches of one fan-out."""
    for name in parents(one):
        if is_within(other, name):  # the nearest key that holds both
            fan = source.steps.get(name)
            return name != other and fan is not None and fan.kind in ("map", "parallel")
    return False


def _used_up_approvals(source: State, key: str, kept: list[Step]) -> list[Step]:
    """The approvals that cover only kept steps. An approval covers all that comes after it."""
    if source.status != "completed":
        return []  # there is no telling what would have come after
    keys = {step.key for step in kept}
    steps = [step for step in source.listed_steps() if step.kind not in (*GROUPS, "approval")]
    again = [step.key for step in steps if keys.isdisjoint([step.key, *parents(step.key)])]
    return [
        step
        for step in source.steps.values()
        if (step.kind, step.status) == ("approval", "done")
        and all(
            _in_sibling_branches(source, step.key, other) for other in chain([key], reversed(again))
        )
    ]


def _events_for(source: State, kept: list[Step]) -> Iterator[e.Event]:
    for step in kept:
        key, ended = step.key, step.ended or 0.0
        yield e.StepStarted(
            key, step.kind, step.args, step.label, True, step.round, at=step.started
        )
        if step.final:
            status = cast(Literal["failed", "declined", "expired"], step.status)
            yield e.AttemptFailed(key, step.error or "", True, status, at=ended)
        else:
            yield e.StepDone(key, step.result, step.skipped, at=ended)
        if key in source.seals:
            yield e.Sealed(key, source.seals[key])


def _require_replayable(
    store: Store, source: State, created: e.RunCreated, kept: list[Step]
) -> None:
    """Replay today's code without running anything, and raise if it misses a kept step."""
    steps = source.steps
    # To get as far as the kept steps, it is let into their groups and past the approvals.
    approvals = [step.key for step in steps.values() if step.kind == "approval" and step.ended]
    gates = {name for key in approvals for name in (key, *parents(key))}
    gates.update(name for step in kept for name in parents(step.key))
    passed = [
        step
        for step in steps.values()
        if (step.key in gates or step.kind == "start")
        and (step.kind in GROUPS or step.status == "done" or step.final)
    ]
    state = State("rehearsal", [created, *_events_for(source, [*passed, *kept])])
    run = Run(store, Journal(None, state), 1)
    run.closing = Halt("paused")
    workspace = workspaces.workspace_for(store, state.plan, Path(created.directory), store.home)
    try:
        with chdir(workspace.directory):
            execute(Context(run, state.plan, workspace, run.scope))
    except ReplayMismatch as mismatch:
        raise UsageError(
            f"Today's definition does not fit the kept step {mismatch.key}: "
            "it is called with other arguments. Fork from that step."
        ) from None
    except StepFailed as failure:
        raise UsageError(f"Today's definition does not fit the kept steps: {failure}") from None
    except Halt:
        pass
    for step in kept:
        around = source.around(step.key)
        is_in_reach = step.kind not in INNER_KINDS and all(x.kind in GROUPS for x in around)
        if is_in_reach and step.key not in run.replayed:
            raise UsageError(
                f"Today's definition does not reach the kept step {step.key}. Fork from that step."
            )
