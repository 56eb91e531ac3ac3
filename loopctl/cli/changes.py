"""The commands for what a run did to its directory."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, RoundNumber, Run, print_json
from loopctl.process.secrets import StreamMask
from loopctl.run import changes
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.text import count
from loopctl.views import terminal, words
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_paths


def diff(
    run: Run = None,
    round: RoundNumber = None,
    stat: Annotated[bool, Option("--stat", help="Only the files and their sizes.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show what a run changed, as a patch that `git apply` takes."""
    store = open_store()
    state = find(store, run, directory)
    archive = Archive(store.home)
    changed = changes.work_of(store, state, round).changes
    mask = StreamMask()
    patch = mask.feed(archive.patch(changed, *["--stat"] * stat)) + mask.held
    if json:
        print_json(
            {
                "run": state.run,
                "files": printable_paths(changed),
                "patch": patch.decode(errors="replace"),
            }
        )
    elif not changed:
        terminal.say("No file was changed.", err=True)
    elif sys.stdout.isatty():
        terminal.patch(patch.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(patch)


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
