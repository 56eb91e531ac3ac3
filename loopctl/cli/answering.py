"""The one command behind `approve` and `decline`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from typer import Argument, Option

from loopctl.cli.common import RUN, Events, Json, Junit
from loopctl.cli.driving import Driver
from loopctl.run import control
from loopctl.run.find import find

Key = Annotated[str | None, Argument(metavar="KEY", help="Which one, if several wait.")]
Why = Annotated[str, Option("--why", "--reason", metavar="TEXT", help="Kept with the answer.")]


def answer_command(approved: bool, help: str) -> Callable[..., None]:
    def command(
        run: Annotated[str, RUN],
        key: Key = None,
        why: Why = "",
        json: Json = False,
        events: Events = False,
        junit: Junit = None,
    ) -> None:
        with Driver(json, events, junit=junit) as driver:
            state = find(driver.store, run)
            control.answer(driver.store, state, key, approved, why)
            driver.finish(driver.watch(partial(control.resume_if_answered, driver.store, state)))

    command.__doc__ = help
    return command
