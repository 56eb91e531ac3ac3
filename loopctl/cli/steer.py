"""The commands that steer a run that exists."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, TypeVar

from typer import Argument, Option

from loopctl import events as e
from loopctl.cli.common import RUN, Events, Json, Junit, Run, print_json
from loopctl.cli.driving import Driver
from loopctl.engine.state import FINAL, State
from loopctl.errors import UsageError
from loopctl.run import control, drive
from loopctl.run.find import find, find_id
from loopctl.spec import units
from loopctl.store import open_store
from loopctl.views import documents, terminal, words

T = TypeVar("T")
Key = Annotated[str | None, Argument(metavar="KEY", help="Which approval, if several wait.")]
Why = Annotated[str, Option("--why", "--reason", metavar="TEXT", help="Kept with the answer.")]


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


def parse_flag(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None


def pause(run: Run = None, json: Json = False) -> None:
    """Let the steps under way finish, then stop until `resume`."""
    store = open_store()
    state = find(store, run)
    control.pause(store, state)
    if json:
        print_json(documents.run(state))
    else:
        terminal.say(f"Run {state.run} pauses once the steps under way end.")
        terminal.say(f"Go on with: {words.program()} resume {state.run}")


def cancel(run: Run = None, json: Json = False) -> None:
    """End a run now, for good. Its changes stay until `undo`."""
    driver = Driver(json)
    state = find(driver.store, run)
    if control.cancel(driver.store, state):
        state = driver.watch(partial(drive.resume, driver.store, state.run))
    terminal.verdict(state)
    if json:
        print_json(documents.run(state), driver.stdout)


def approvals(json: Json = False) -> None:
    """Show every approval that waits for an answer."""
    store = open_store()
    states = (State.load(store, row.id) for row in control.may_be_asking(store))
    waiting = [
        (state, step)
        for state in states
        for step in state.approvals()
        if not control.is_overdue(step)
    ]
    if json:
        print_json([documents.approval(state, step) for state, step in waiting])
        return
    for state, step in waiting:
        terminal.approval(state, step)
    how = f"\nAnswer with: {words.program()} approve RUN KEY, or decline RUN KEY"
    terminal.say(how if waiting else "No approval is waiting.")


def approve(
    run: Annotated[str, RUN],
    key: Key = None,
    why: Why = "",
    json: Json = False,
    events: Events = False,
    junit: Junit = None,
) -> None:
    """Say yes to an approval, and go on with the run."""
    _answer(Driver(json, events, junit=junit), run, key, True, why)


def decline(
    run: Annotated[str, RUN],
    key: Key = None,
    why: Why = "",
    json: Json = False,
    events: Events = False,
    junit: Junit = None,
) -> None:
    """Say no to an approval, and go on with the run."""
    _answer(Driver(json, events, junit=junit), run, key, False, why)


def _answer(driver: Driver, run: str, key: str | None, approved: bool, why: str) -> None:
    with driver:
        state = find(driver.store, run)
        control.answer(driver.store, state, key, approved, why)
        driver.finish(driver.watch(partial(control.resume_if_answered, driver.store, state)))
