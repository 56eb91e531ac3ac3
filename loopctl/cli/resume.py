"""The `resume` command."""

from functools import partial
from typing import Annotated

from typer import Option

from loopctl import events as e
from loopctl.cli.common import Events, Json, Junit, Run, Time, Tokens, Usd, parse_budget, parse_flag
from loopctl.cli.driving import Driver
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.run import control, drive
from loopctl.run.find import find_id
from loopctl.spec import units


def resume(
    run: Run = None,
    usd: Usd = None,
    tokens: Tokens = None,
    time: Time = None,
    max_rounds: Annotated[
        str | None, Option(metavar="N", help="Rounds in all. A loop that gave up goes on.")
    ] = None,
    retry: Annotated[
        list[str] | None, Option(metavar="KEY", help="Run this step again. May be repeated.")
    ] = None,
    skip: Annotated[
        str | None, Option(metavar="KEY", help="Count this step as done, or skip a blocked task.")
    ] = None,
    answered: Annotated[bool, Option("--answered", hidden=True)] = False,
    json: Json = False,
    events: Events = False,
    junit: Junit = None,
) -> None:
    """Go on with a run that stopped, gave up or was cut off. Limits are for the whole run."""
    with Driver(json, events, junit=junit) as driver:
        if retry and skip:
            raise UsageError("Choose one of --retry and --skip.")
        budget = parse_budget(usd, tokens, time)
        rounds = parse_flag("--max-rounds", max_rounds, units.parse_count)

        def changes(state: State) -> list[e.Event]:
            steps = [event for key in retry or () for event in control.retry(state, key)]
            steps += control.skip(state, skip) if skip else []
            if rounds is not None:
                control.require_more_rounds(state, rounds)
            limits = budget | ({"rounds": rounds} if rounds else {})
            is_over = state.status in FINAL and not steps and rounds is None
            events = [] if is_over else [*control.new_limits(state, **limits), *steps]
            if events:
                control.refuse_own_agents(state)
            return events

        run = find_id(driver.store, run)
        if answered:  # a process that nobody watches, and that can wait for the directory
            state = State.load(driver.store, run)
            driver.finish(
                driver.watch(partial(control.resume_if_answered, driver.store, state, wait=True))
            )
        driver.finish(driver.watch(partial(drive.resume, driver.store, run, changes=changes)))
