"""The `runs` command."""

import sys
from typing import Annotated, get_args

from typer import Option

from loopctl.cli.common import Json, print_json
from loopctl.errors import Status, UsageError
from loopctl.run.find import listing
from loopctl.store import open_store
from loopctl.views import documents, terminal


def runs(
    loop: Annotated[str | None, Option(metavar="NAME", help="Only this loop's runs.")] = None,
    status: Annotated[str | None, Option(metavar="STATUS", help="Only this status.")] = None,
    at: Annotated[str | None, Option(metavar="KEY", help="Only runs stuck at this step.")] = None,
    limit: Annotated[
        int | None,
        Option(
            "-n",
            "--limit",
            metavar="N",
            min=0,
            help="How many: 20 unless --at is given, 0 for all.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    if status and status.lower() not in get_args(Status):
        raise UsageError(f"--status is one of {', '.join(get_args(Status))}.")
    if limit is None:
        limit = 0 if at else 20
    limit = min(limit, sys.maxsize) or None  # a database takes no larger number
    rows = listing(open_store(), loop=loop, status=status and status.lower(), at=at, limit=limit)
    if json:
        print_json([documents.summary(row) for row in rows])
    elif rows:
        terminal.runs(rows)
    else:
        terminal.say("No runs match." if loop or status or at else "No runs yet. Try: loopctl demo")
