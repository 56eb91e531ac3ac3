"""The `undo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, RoundNumber, Run, print_json
from loopctl.run import changes
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.text import count
from loopctl.views import terminal, words


def undo(
    run: Run = None,
    round: RoundNumber = None,
    redo: Annotated[bool, Option("--redo", help="Take the latest undo back.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Revert a run's changes. Files that were edited since are left alone."""
    store = open_store()
    state = find(store, run, directory)
    done = changes.undo(store, state, round, redo)
    if json:
        print_json({"run": state.run, **done._asdict()})
        return
    verb = "Put back" if redo else "Reverted"
    for path in done.reverted:
        terminal.labelled(verb, path)
    for path in done.left_alone:
        terminal.labelled("Left alone", f"{path} (changed since)", "waiting")
    if done.reverted:
        back = f"{words.program()} undo {state.run} --redo"
        terminal.say(f"{count(len(done.reverted), 'file')} {verb.lower()}. To reverse that: {back}")
    else:
        terminal.say(f"Nothing was {verb.lower()}.")
