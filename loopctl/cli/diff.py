"""The `diff` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, RoundNumber, Run, print_json
from loopctl.errors import UsageError
from loopctl.process.secrets import StreamMask
from loopctl.run.find import find
from loopctl.run.history import undo
from loopctl.run.history.task_changes import changes_of_task
from loopctl.store import open_store
from loopctl.text import summarize_names
from loopctl.views import terminal, words
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_paths

MAX_NAMES = 20


def diff(
    run: Run = None,
    round: RoundNumber = None,
    task: Annotated[
        int | None, Option(metavar="N", help="Only this task, even if it was taken out.")
    ] = None,
    stat: Annotated[bool, Option("--stat", help="Only the files and their sizes.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show what a run changed, as a patch that `git apply` takes."""
    if task is not None and round is not None:
        raise UsageError("Choose one of --task and --round.")
    store = open_store()
    state = find(store, run, directory)
    archive = Archive(store.home)
    found = (
        undo.diff(store, state, archive, round)
        if task is None
        else undo.Diff(changes_of_task(store, state, archive, task), [], {}, [])
    )
    mask = StreamMask()
    patch = mask.feed(archive.patch(found.changes, *["--stat"] * stat)) + mask.held
    if json:
        print_json(
            {
                "run": state.run,
                "files": printable_paths(found.changes),
                "patch": patch.decode(errors="replace"),
                "other_files": found.other_files,
                "left_alone": list(found.left_alone),
                "git": found.git,
            }
        )
        return
    if sys.stdout.isatty() and patch:
        terminal.patch(patch.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.flush()
    for heading, names in (
        ("Not in the patch, but `undo` also reverts", found.other_files),
        ("`undo` brings back in git", found.git),
        ("`undo` leaves alone", words.with_reasons(found.left_alone)),
    ):
        if names:
            terminal.say(f"{heading}: {summarize_names(names, MAX_NAMES)}.", err=True)
    if not any(found):
        terminal.say("No file was changed.", err=True)
