"""The loop: a baseline, then rounds of work, check and decide, until the check passes."""

from collections.abc import Callable
from functools import partial
from itertools import count

from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.engine.steps import group, step
from loopctl.errors import Halt, StepFailed
from loopctl.loop.briefing import briefing
from loopctl.loop.guard import Guard
from loopctl.loop.progress import Progress
from loopctl.loop.verify import set_up, verify

Work = Callable[[Context, str], Report]

# For each loop that is in a round, by its key: what to do if the run stops there.
unfinished: dict[str, Callable[[], None]] = {}


def run_loop(context: Context, work: Work) -> str | None:
    """Return the verified reply, or raise GaveUp."""
    try:
        return _rounds(context, work)
    except Halt as halt:
        if halt.status == "cancelled":
            from loopctl.agents.team.copy import discard_all

            discard_all(context.run.store.folder(context.run.id))
        raise


def _rounds(context: Context, work: Work) -> str | None:
    set_up(context)
    guard = Guard(context)
    baseline = verify(context.at("baseline"), guard)
    if baseline.passed and context.plan.spec.if_passing == "skip":
        return None
    guard.accept(baseline.after)
    ended = context.state.steps[context.at("baseline").key].ended
    guard.standard = guard.standard.with_baseline(baseline.results, ended)
    context = guard.guarding(context)
    spec = context.plan.spec
    if spec.team == "race" and len(spec.agents) > 1 and not spec.graph:
        from loopctl.loop.race import race

        work = partial(race, guard, baseline)
    progress = Progress(spec, baseline)
    for number in count(1):
        here = context.in_round(number)
        unfinished[context.key] = partial(guard.leave, here)
        try:
            with group(here.at("work"), "work"):
                report = work(here.at("work"), briefing(here, progress))
            verdict = verify(here.at("verify"), guard, baseline, report.text)
            if progress.decide(here.at("decide"), report, verdict).passed:
                break
            guard.standard = guard.standard.with_round(verdict.results, progress.rounds)
            progress.give_up_at_a_limit(here.key)
        except StepFailed:  # a graph may catch this, and go on to another loop
            step(here.at("leave"), lambda _: unfinished[context.key](), None, kind="note")
            del unfinished[context.key]
            raise
    del unfinished[context.key]
    return report.text
