"""The `pause` command."""

from loopctl.cli.common import Json, Run, print_json
from loopctl.run import control
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.views import documents, terminal, words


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
