"""The `tell` command."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

from loopctl.cli.common import RUN, Events, Json, Junit, print_json
from loopctl.cli.driving import Driver
from loopctl.run import control, lifecycle
from loopctl.run.find import find
from loopctl.views import documents, terminal, words


def tell(
    run: Annotated[str, RUN],
    text: Annotated[str, Argument(metavar="TEXT", help="What to say.", show_default=False)],
    key: Annotated[
        str | None, Option("--step", metavar="KEY", help="Which question, if several wait.")
    ] = None,
    json: Json = False,
    events: Events = False,
    junit: Junit = None,
) -> None:
    """Say something to a run's agents, or answer its question. A run that waited for it goes on."""
    with Driver(json, events, junit=junit) as driver:
        state = find(driver.store, run)
        is_answer = control.tell(driver.store, state, text, key)
        if is_answer or lifecycle.is_unblocked(state):
            driver.finish(driver.watch(partial(control.resume_if_answered, driver.store, state)))
        terminal.say(words.when_heard(state))
        terminal.next_steps(state)
        if json:
            print_json(documents.run(state), driver.stdout)
