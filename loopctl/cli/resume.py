"""The `resume` command."""

from functools import partial
from typing import Annotated

from typer import Option

from loopctl import events as e
from loopctl.cli.common import Events, Json, Junit, Run, parse_flag
from loopctl.cli.driving import Driver
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.run import control, drive
from loopctl.run.find import find_id
from loopctl.spec import units


def resume(
    run: Run = None,
    tokens: Annotated[str | None, Option(metavar="N", help="A new token ceiling.")] = None,
    usd: Annotated[str | None, Option(metavar="X", help="A new dollar budget.")] = None,
    time: Annotated[str | None, Option(metavar="DURATION", help="A new time budget.")] = None,
    retry: Annotated[str | None, Option(metavar="KEY", help="Run this step again.")] = None,
    skip: Annotated[str | None, Option(metavar="KEY", help="Count this step as done.")] = None,
    json: Json = False,
    events: Events = False,
    junit: Junit = None,
) -> None:
    """Go on with a run that was stopped, paused or cut off. Budgets are for the whole run."""
    with Driver(json, events, junit=junit) as driver:
        if retry and skip:
            raise UsageError("Choose one of --retry and --skip.")
        limits = {
            "tokens": parse_flag("--tokens", tokens, units.parse_count),
            "usd": parse_flag("--usd", usd, units.parse_usd),
            "time": parse_flag("--time", time, units.parse_duration),
        }

        def changes(state: State) -> list[e.Event]:
            steps = (
                control.retry(state, retry) if retry else control.skip(state, skip) if skip else []
            )
            is_over = state.status in FINAL and not steps
            events = [] if is_over else [*control.new_limits(state, **limits), *steps]
            if events:
                control.refuse_own_agents(state)
            return events

        run = find_id(driver.store, run)
        driver.finish(driver.watch(partial(drive.resume, driver.store, run, changes=changes)))
