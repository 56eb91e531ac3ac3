"""The loop: a baseline, then rounds of work and judgement, until its objective is met."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.engine.steps import group
from loopctl.loop.blocked import wait_for_a_person
from loopctl.loop.briefing import briefing
from loopctl.loop.checker import Checker
from loopctl.loop.checkout_state import record_checkout_state
from loopctl.loop.history import History
from loopctl.loop.objectives import Objective, objective_for
from loopctl.loop.setup import set_up
from loopctl.loop.unverified import recording_unverified

Work = Callable[[Context, str], Report]


def run_loop(
    context: Context,
    work: Work,
    make_objective: Callable[[Context, Checker, History], Objective] = objective_for,
) -> str | None:
    """Return the verified reply, or raise GaveUp."""
    set_up(context)
    checker = Checker(context)
    record_checkout_state(context)
    history = History(context, checker.baseline)
    objective = make_objective(context, checker, history)
    work = _as_race(context, checker, history, objective) or work
    with recording_unverified(context, checker, objective.before_stop):
        if objective.is_met_before_work():
            return None
        for number in count(1):
            here = replace(context.in_round(number), escalation=history.rounds_without_progress)
            team = checker.for_agents(here.at("work"))
            with group(team, "work"):
                report = work(team, briefing(here, objective, history))
            objective.assess(here, report)
            if objective.is_met():
                break
            if history.latest.is_blocked:
                wait_for_a_person(here, report)
            elif (limit := history.limit_reached()) and objective.ends_at(here, limit):
                break
    return objective.reply()


def _as_race(
    context: Context, checker: Checker, history: History, objective: Objective
) -> Work | None:
    spec = context.plan.spec
    if spec.team != "race" or len(spec.agents) == 1 or spec.graph:
        return None
    from loopctl.loop.race import race  # with all that copies need, it is slow to import

    return partial(race, checker, history, objective.rank_racers)
