"""The `show` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, Run, print_json, save, save_result, writable
from loopctl.errors import UsageError
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.views import documents, terminal


def show(
    run: Run = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Save the run's result.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Save a report that needs no other file.")
    ] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show a run: its goal, what happened in each round, its result, and why it stopped."""
    store = open_store()
    state = find(store, run, directory)
    if output and state.result is None:
        raise UsageError(f"Run {state.run} has no result: it is {state.status}.")
    save_result(state, writable(output))
    if html := writable(html):
        from loopctl.views.web.report import report

        save(html, report(store, state))
    if json:
        print_json(documents.run(state))
        return
    terminal.whole_story(state)
    if state.definition.graph:
        terminal.steps(state)
    terminal.answers(state)
    for step in state.approvals():
        terminal.approval(state, step)
    terminal.result(state)
    terminal.verdict(state)
