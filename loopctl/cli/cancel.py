"""The `cancel` command."""

from functools import partial

from loopctl.cli.common import Json, Run, print_json
from loopctl.cli.driving import Driver
from loopctl.run import control, drive
from loopctl.run.find import find
from loopctl.views import documents, terminal


def cancel(run: Run = None, json: Json = False) -> None:
    """End a run now, for good. Its changes stay until `undo`."""
    driver = Driver(json)
    state = find(driver.store, run)
    if control.cancel(driver.store, state):
        state = driver.watch(partial(drive.resume, driver.store, state.run))
    terminal.verdict(state)
    if json:
        print_json(documents.run(state), driver.stdout)
