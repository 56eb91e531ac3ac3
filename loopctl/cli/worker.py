"""The `worker` command."""

import time
from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from loopctl.cli.common import Json, parse_flag, print_json
from loopctl.errors import UsageError
from loopctl.run.remote import fleet_of
from loopctl.spec import units
from loopctl.store import open_store
from loopctl.views import documents, terminal, words
from loopctl.workers.submit import checked_queue


def worker(
    concurrency: Annotated[int, Option(metavar="N", min=1, max=256, help="Runs at once.")] = 1,
    queue: Annotated[
        list[str] | None, Option(metavar="Q", help="The queue to serve. Repeat it for several.")
    ] = None,
    stall_after: Annotated[
        str, Option(metavar="DURATION", help="How long a worker may be silent.")
    ] = "15s",
    list_: Annotated[bool, Option("--list", help="Show the workers that are alive.")] = False,
    json: Json = False,
) -> None:
    """Run submitted runs, each in a clone and a process of its own."""
    if json and not list_:
        raise UsageError("--json needs --list.")
    stall = parse_flag("--stall-after", stall_after, units.parse_duration) or 0
    if stall < 2:
        raise UsageError("--stall-after must be at least 2s.")
    queues = [checked_queue(name) for name in queue or ["default"]]
    fleet = fleet_of(open_store())
    if not list_:
        from loopctl.workers.serve import Worker

        Worker(fleet, queues, concurrency, stall, _log).serve()
    elif json:
        print_json(
            [asdict(each) | {"started": documents.iso(each.started)} for each in fleet.workers()]
        )
    elif workers := fleet.workers():
        rows = [
            [
                f"{each.host}:{each.pid}",
                ",".join(each.queues),
                words.moment(each.started),
                f"{len(each.runs)}/{each.concurrency}",
                " ".join(each.runs),
            ]
            for each in workers
        ]
        terminal.table(["WORKER", "QUEUES", "SINCE", "BUSY", "RUNS"], rows)
    else:
        terminal.say("No worker is alive.")


def _log(text: str) -> None:
    terminal.say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}", err=True)
