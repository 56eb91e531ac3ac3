"""The commands for many machines. They import the `fleet` extra only when they run."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from loopctl import events as e
from loopctl.cli.common import LOOP, Events, Inputs, Json, parse_inputs, print_json
from loopctl.errors import UsageError
from loopctl.spec import units
from loopctl.text import summarize_names
from loopctl.views import documents, terminal, words


def submit(
    loop: Annotated[str, LOOP],
    repo: Annotated[str, Option(metavar="URL", help="The repository that a worker clones.")],
    ref: Annotated[
        str | None, Option("--ref", metavar="REF", help="A branch, tag or commit.")
    ] = None,
    inputs: Inputs = None,
    queue: Annotated[str, Option(metavar="Q", help="Only workers of this queue.")] = "default",
    push: Annotated[bool, Option("--push", help="Push a Verified result as a branch.")] = False,
    wait: Annotated[bool, Option("--wait", help="Follow the run, and exit with its code.")] = False,
    backend: Annotated[str | None, Option(metavar="NAME", help="Every agent's back end.")] = None,
    model: Annotated[str | None, Option(metavar="ID", help="Every agent's model.")] = None,
    json: Json = False,
    events: Events = False,
) -> None:
    """Queue a run for a worker."""
    from loopctl.cli.driving import Driver
    from loopctl.run import drive, plan, remote
    from loopctl.workers import submit

    if events and not wait:
        raise UsageError("--events needs --wait.")
    driver = Driver(json, events)
    request = plan.Request(loop, Path(), parse_inputs(inputs), e.Flags({}, backend, model))
    created = submit.plan(driver.store, request, repo, ref, queue, push)
    assert created.repo
    state = drive.enqueue(driver.store, drive.new_id(), [created])
    terminal.labelled("Queued", f"{state.run}: {state.definition.name} in {created.directory}")
    if sent := created.repo.files:
        terminal.labelled("Sent", summarize_names([name.split("/", 2)[2] for name in sent], 10))
    if not any(queue in worker.queues for worker in remote.fleet_of(driver.store).workers()):
        terminal.labelled("Note", f"No worker serves the queue {queue} yet.", "waiting")
    if wait:
        driver.finish(driver.watch(partial(remote.follow, driver.store, state)))
    terminal.labelled("Follow", f"{words.program()} rounds {state.run} --watch")
    if json:
        print_json(documents.run(state), driver.stdout)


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
    from loopctl.run.remote import fleet_of
    from loopctl.store import open_store
    from loopctl.workers.submit import checked_queue

    if json and not list_:
        raise UsageError("--json needs --list.")
    try:
        stall = units.parse_duration(stall_after)
    except ValueError as error:
        raise UsageError(f"--stall-after: {error}") from None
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
