"""The `diff` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import (
    Directory,
    Json,
    RoundNumber,
    Run,
    print_json,
)
from loopctl.process.secrets import StreamMask
from loopctl.run import changes
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.views import terminal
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
