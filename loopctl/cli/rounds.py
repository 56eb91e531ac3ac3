"""The `rounds` command."""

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
    require_round,
    reserve_stdout,
)
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.views import documents, terminal


def rounds(
    run: Run = None,
    round: RoundNumber = None,
    watch: Annotated[bool, Option("--watch", help="Follow the run until it stops.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show how each round of a run ended."""
    store = open_store()
    state = find(store, run, directory)
    stdout = reserve_stdout() if json and watch else None
    if round is None and not json:
        terminal.rounds(state, is_followed=watch and sys.stdout.isatty())
    if watch:
        from loopctl.run.control import follow_anywhere
        from loopctl.views.progress import Progress

        with Progress(store) as progress:
            follow_anywhere(store, state, progress)
    require_round(state, round)
    if json:
        document = documents.run(state)
        document["rounds"] = [r for r in document["rounds"] if round in (None, r["round"])]
        print_json(document, stdout)
    elif round is None:
        terminal.verdict(state)
    else:
        store.fetch_files(state.run, "set-aside/")
        terminal.one_round(state, round, str(store.folder(state.run)))
