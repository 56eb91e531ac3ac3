"""The `compare` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from loopctl.cli.common import (
    LOOP,
    Directory,
    Inputs,
    Json,
    flush_streams,
    parse_flag,
    parse_inputs,
    print_json,
    reserve_stdout,
)
from loopctl.cli.driving import warn_on_failure
from loopctl.run.compare import Comparison
from loopctl.spec.units import parse_usd
from loopctl.store import open_store


def compare(
    loops: Annotated[list[str], LOOP],
    trials: Annotated[int, Option(metavar="N", min=1, max=1000, help="Runs of each loop.")] = 5,
    usd: Annotated[
        str | None,
        Option(metavar="X", help="Dollars for all trials. Default: the loops' largest budget."),
    ] = None,
    directory: Directory = Path(),
    inputs: Inputs = None,
    json: Json = False,
) -> None:
    """Run loops in turn on fresh copies of a directory, and say whether they differ."""
    from loopctl.views import comparison as view  # `--help` loads every command's module

    budget = parse_flag("--usd", usd, parse_usd)
    stdout = reserve_stdout() if json else None
    comparison = Comparison(open_store(), loops, directory, parse_inputs(inputs), trials, budget)
    view.announce(comparison)
    with view.Bar() as bar:
        comparison.run(bar)
    results = view.results(comparison)
    with warn_on_failure("print the comparison"):
        view.show(comparison, results)
    if json:
        print_json(view.document(comparison, results), stdout)
    flush_streams(stdout)
    raise typer.Exit(comparison.exit_code)
