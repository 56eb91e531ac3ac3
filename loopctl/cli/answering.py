"""What `approve` and `decline` share."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

from loopctl.cli.driving import Driver
from loopctl.run import control
from loopctl.run.find import find

Key = Annotated[str | None, Argument(metavar="KEY", help="Which approval, if several wait.")]


Why = Annotated[str, Option("--why", "--reason", metavar="TEXT", help="Kept with the answer.")]


def answer_and_resume(driver: Driver, run: str, key: str | None, approved: bool, why: str) -> None:
    with driver:
        state = find(driver.store, run)
        control.answer(driver.store, state, key, approved, why)
        driver.finish(driver.watch(partial(control.resume_if_answered, driver.store, state)))
