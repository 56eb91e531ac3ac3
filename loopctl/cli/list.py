"""The `list` command."""

from pathlib import Path
from typing import Annotated

import typer

from loopctl.cli.common import Directory, Json, print_json
from loopctl.spec import catalog
from loopctl.views import terminal
from loopctl.workspace.paths import require_directory


def list_(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="WORDS", help="Words to search for.")
    ] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """List the loops and graphs that can be run by name."""
    require_directory(directory)
    found = catalog.search(" ".join(words or ()), directory)
    if json:
        print_json([entry._asdict() | {"path": str(entry.path)} for entry in found])
    elif found:
        rows = [
            [x.name, x.kind, x.origin, f"invalid: {x.problem}" if x.problem else x.title]
            for x in found
        ]
        terminal.table(["NAME", "KIND", "FROM", "TITLE"], rows)
    else:
        terminal.say("No loop matches.")
