"""The `fork` command."""

from typing import Annotated

from typer import Option

from loopctl.cli.common import RUN, Events, Json, Junit
from loopctl.cli.driving import Driver
from loopctl.run.drive import NewRun
from loopctl.run.find import find
from loopctl.run.fork import first_events


def fork(
    run: Annotated[str, RUN],
    key: Annotated[str, Option("--from", metavar="KEY", help="The first step to run again.")],
    latest: Annotated[
        bool, Option("--latest", help="Use today's definition, not the frozen one.")
    ] = False,
    junit: Junit = None,
    json: Json = False,
    events: Events = False,
) -> None:
    """Make a new run that keeps an earlier one's results up to a step."""
    with Driver(json, events, junit=junit) as driver:
        new = NewRun(first_events(driver.store, find(driver.store, run), key, latest))
        driver.finish(driver.start(new))
