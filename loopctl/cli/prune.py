"""The command that frees old runs' storage."""

from typing import Annotated

from typer import Option

from loopctl.cli.common import Json, print_json
from loopctl.errors import UsageError
from loopctl.run import prune as pruning
from loopctl.spec.units import parse_duration
from loopctl.store import open_store
from loopctl.text import count
from loopctl.views import terminal


def prune(
    older_than: Annotated[
        str | None,
        Option(metavar="AGE", help="How long ago a run must have ended: 30d, or 0 with --keep."),
    ] = None,
    keep: Annotated[
        int | None, Option(metavar="N", min=0, help="Spare each loop's N latest ended runs.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be freed.")] = False,
    json: Json = False,
) -> None:
    """Free old runs' logs, snapshots and worktrees. Their history and branches stay."""
    if older_than is None:
        older_than = "30d" if keep is None else "0"
    try:
        age = parse_duration(older_than)
    except ValueError as error:
        raise UsageError(f"--older-than: {error}") from None
    done = pruning.prune(open_store(), age, keep or 0, dry_run)
    if json:
        print_json({"runs": done.runs, "freed_bytes": done.freed, "dry_run": dry_run})
        return
    runs, size = count(len(done.runs), "run"), f"{done.freed / 1e6:,.1f} MB"
    terminal.say(
        f"Would prune {runs}, and free about {size}."
        if dry_run
        else f"Pruned {runs}, and freed {size}."
    )
