"""The `undo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, RoundNumber, Run, print_json
from loopctl.errors import UsageError
from loopctl.run.find import find
from loopctl.run.history import undo as undoing
from loopctl.run.history.undo_plan import FORCEABLE
from loopctl.store import open_store
from loopctl.text import count
from loopctl.views import terminal, words


def undo(
    run: Run = None,
    round: RoundNumber = None,
    all: Annotated[
        bool, Option("--all", help="Also revert the files that may hold changes of yours.")
    ] = False,
    redo: Annotated[bool, Option("--redo", help="Take the latest undo back.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Revert what a run is known to have changed. Anything else is left alone, and named."""
    if redo and (all or round is not None):
        raise UsageError(
            "--redo takes the latest undo back whole, so it takes no --all or --round."
        )
    store = open_store()
    state = find(store, run, directory)
    if redo:
        done = undoing.redo(store, state, dry_run)
    else:
        done = undoing.undo(store, state, round, all, dry_run)
    if json:
        print_json(
            {
                "run": state.run,
                "reverted": done.reverted,
                "left_alone": list(done.left_alone),
                "git": done.git,
                "dry_run": dry_run,
            }
        )
        return
    put_back, reverted = ("To put back", "To revert") if dry_run else ("Put back", "Reverted")
    for path in done.reverted:
        terminal.labelled(put_back if redo else reverted, path)
    for name in done.git:
        terminal.labelled(put_back, name)
    for spared in words.with_reasons(done.left_alone):
        terminal.labelled("Left alone", spared, "waiting")
    for note in done.notes:
        terminal.say(note)
    command = f"{words.program()} undo {state.run}"
    if done.reverted and not redo and not state.plan.spec.has_only_built_in_agents:
        terminal.say(
            "Whatever you saved while an agent was at work counts as its change, and is among "
            "these. Those versions are kept, also by `prune`."
        )
    terminal.say(_summary(done, command, redo, dry_run))
    if state.undone and not (redo or run or done.reverted):
        terminal.say(
            f"The latest run, {state.run}, has been undone. For an earlier one, give its id."
        )
    if not redo and FORCEABLE.intersection(done.left_alone.values()):
        only = f" --round {round}" if round else ""
        terminal.say(f"To revert what was left alone too: {command}{only} --all")


def _summary(done: undoing.Outcome, command: str, redo: bool, dry_run: bool) -> str:
    verb = "put back" if redo else "reverted"
    if not done.reverted:
        return f"{'No file' if done.git else 'Nothing'} {'would be' if dry_run else 'was'} {verb}."
    files = count(len(done.reverted), "file")
    if dry_run:
        return f"{files} would be {verb}."
    if redo:
        undone = f"round {done.round}" if done.round else "the whole run"
        return f"{files} put back, as before the undo of {undone}."
    return f"{files} reverted. To reverse that: {command} --redo"
