"""The `validate` command."""

from pathlib import Path
from typing import Annotated

import typer

from loopctl.cli.common import LOOP, Directory, Json, print_json, reserve_stdout
from loopctl.errors import EXIT_USAGE, UsageError
from loopctl.run import plan
from loopctl.spec import catalog
from loopctl.store import open_store
from loopctl.views import terminal


def validate(
    loops: Annotated[list[str], LOOP], directory: Directory = Path(), json: Json = False
) -> None:
    """Check specs and graphs, and report every problem with its file and line."""
    stdout = reserve_stdout() if json else None  # importing a graph may print
    store, results = open_store(), []
    for loop in (each for given in loops for each in _each_graph(given)):
        try:
            plan.validate(store, plan.Request(loop, directory))
            problems = []
        except UsageError as error:
            problems = list(error.messages)
        results.append({"loop": loop, "valid": not problems, "problems": problems})
        if problems:
            terminal.say("\n".join(problems), "error", err=True)
        elif not json:
            terminal.say(f"{loop} is valid.")
    if json:
        print_json(results, stdout)
    if not all(result["valid"] for result in results):
        raise typer.Exit(EXIT_USAGE)


def _each_graph(loop: str) -> list[str]:
    """A file with several graphs stands for them all."""
    found = catalog.graphs(Path(loop), "project") if loop.endswith(".py") else []
    return [f"{loop}:{entry.name}" for entry in found] if len(found) > 1 else [loop]
