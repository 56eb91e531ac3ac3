"""A new run that keeps an earlier one's results up to a step."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context, Run
from loopctl.engine.journal import Journal
from loopctl.engine.steps import Misfit
from loopctl.errors import Halt, StepFailed, UsageError
from loopctl.runs import place, plan
from loopctl.runs.execute import execute
from loopctl.spec.problems import did_you_mean
from loopctl.state import INNER_KINDS, State, Step
from loopctl.store import Store

GROUPS = ("map", "parallel", "call", "work")


def fork(store: Store, source: State, key: str, latest: bool) -> list[e.Event]:
    """The new run's first events."""
    old = source.created
    if latest:
        definition = old.definition
        loop = definition.path
        if loop and loop == definition.entry:
            loop = f"{loop}:{definition.graph}"
        created = plan.plan(store, plan.Request(loop, Path(old.directory), old.inputs, old.flags))
    else:
        created = msgspec.structs.replace(old, limits=source.limits, schedule=None, at=0.0)
    created.forked_from = source.run
    kept = _kept(source, key)
    events = [created, *_copies(kept)]
    if latest:
        given = [step for step in source.steps.values() if step.kind == "approval"]
        given = [step for step in given if step.status == "done"]
        _rehearse(store, [*events, *_copies(given)], kept)
    return events


def _kept(source: State, key: str) -> list[Step]:
    """The finished steps that came before `key`, or ran in branches beside it."""
    steps = [step for step in source.steps.values() if f"{step.key}/".startswith(f"{key}/")]
    if not steps:
        hint = did_you_mean(key, [step.key for step in source.listed_steps()][:1000])
        raise UsageError(f"Run {source.run} has no step {key}{hint or ': see `loopctl show`'}")
    cut = min(step.began for step in steps)
    # What came after a step that was taken back may rest on it.
    undone = [step.finished for step in source.steps.values() if step.status == "compensated"]
    fans = [
        (f"{step.key}/", f"{step.key}/{key.removeprefix(step.key + '/').partition('/')[0]}/")
        for step in source.steps.values()
        if step.kind in ("map", "parallel") and key.startswith(f"{step.key}/")
    ]

    def is_kept(step: Step) -> bool:
        is_sound = step.status == "done" and step.began < min(undone, default=source.length + 1)
        is_inner = step.kind in INNER_KINDS - {"note"} or step.kind in (*GROUPS, "undo")
        return is_sound and not is_inner and (step.finished < cut or _is_elsewhere(step, fans))

    kept = sorted(filter(is_kept, source.steps.values()), key=lambda step: step.finished)
    # An approval covers what comes after it, and some of that runs again, so none is kept.
    return [step for step in kept if step.kind != "approval"]


def _is_elsewhere(step: Step, fans: list[tuple[str, str]]) -> bool:
    return any(step.key.startswith(fan) and not step.key.startswith(own) for fan, own in fans)


def _copies(kept: list[Step]) -> Iterator[e.Event]:
    for step in kept:
        yield e.StepStarted(step.key, step.kind, step.args, step.label, True, at=step.started)
        yield e.StepDone(step.key, step.result, step.skipped, at=step.ended or 0.0)


def _rehearse(store: Store, events: list[e.Event], kept: list[Step]) -> None:
    """Replay today's code without running anything, and refuse if it passes a kept step by."""
    state = State("rehearsal", events)
    run = Run(store, Journal(None, state), 1)
    run.scope.stop(Halt("paused"))
    created = state.created
    site = place.site_for(
        store, created.definition, created.inputs, Path(created.directory), store.home
    )
    try:
        execute(Context(run, site, run.scope), created.definition, created.inputs)
    except Misfit as misfit:
        raise UsageError(
            f"Today's definition does not fit the kept step {misfit.key}: "
            "it is called with other arguments. Fork from that step."
        ) from None
    except StepFailed as failure:
        raise UsageError(f"Today's definition does not fit the kept steps: {failure}") from None
    except Halt:
        pass
    for step in kept:
        if step.key not in run.replayed and step.kind not in INNER_KINDS:
            raise UsageError(
                f"Today's definition does not reach the kept step {step.key}. Fork from that step."
            )
