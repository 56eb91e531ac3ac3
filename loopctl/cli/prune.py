"""The command that frees old runs' storage."""

from typing import Annotated

from typer import Option

from loopctl.cli.common import Json, parse_flag, print_json
from loopctl.run.history import prune as pruning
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
    force: Annotated[
        bool, Option("--force", help="Also delete the only copies of what may be your work.")
    ] = False,
    json: Json = False,
) -> None:
    """Free old runs' logs, snapshots and worktrees. Their history and branches stay."""
    default = "30d" if keep is None else "0"
    age = parse_flag("--older-than", default if older_than is None else older_than, parse_duration)
    done = pruning.prune(open_store(), age or 0, keep or 0, dry_run, force)
    if json:
        document = {"runs": done.runs, "spared": done.spared, "freed_bytes": done.freed}
        print_json(document | {"dry_run": dry_run})
        return
    for run, reason in done.spared.items():
        terminal.labelled("Spared", f"{run}: {reason}. --force prunes it all the same.", "waiting")
    runs, size = count(len(done.runs), "run"), f"{done.freed / 1e6:,.1f} MB"
    terminal.say(
        f"Would prune {runs}, and free about {size}."
        if dry_run
        else f"Pruned {runs}, and freed {size}."
    )
