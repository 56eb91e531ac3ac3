"""What `stats` and `versions` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.store import Store
from loopctl.views import stats as figures
from loopctl.views import terminal

Limit = Annotated[
    int, Option("-n", "--limit", metavar="N", min=0, help="How many versions; 0 for all.")
]


def stored_name(store: Store, loop: str, directory: Path) -> str:
    """The name that runs are kept under, which outlives the loop's file."""
    if store.runs(loop=loop, limit=1):
        return loop
    from loopctl.spec import catalog

    return catalog.find(loop, Path.cwd(), directory).name


def latest_versions(
    store: Store, loop: str | None, limit: int
) -> tuple[list[figures.Figures], bool]:
    """The figures of up to `limit` versions, or all for 0, and whether there are older ones."""
    found = figures.by_version(store, loop, limit + 1 if limit else None)
    return found[: limit or None], 0 < limit < len(found)


def mention_older(more: bool, json: bool) -> None:
    if more:
        terminal.say("\nOlder versions are left out. -n 0 shows them all.", err=json)
