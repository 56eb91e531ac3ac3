"""The `submit` command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl import events as e
from loopctl.cli.common import (
    LOOP,
    Backend,
    Events,
    FromPr,
    Inputs,
    Issue,
    Json,
    Model,
    Settings,
    forge_keys,
    parse_inputs,
    parse_settings,
    print_json,
)
from loopctl.cli.driving import Driver
from loopctl.errors import UsageError
from loopctl.run import drive, plan, remote
from loopctl.text import summarize_names
from loopctl.views import documents, terminal, words
from loopctl.workers.submit import plan as plan_submission


def submit(
    loop: Annotated[str, LOOP],
    repo: Annotated[str, Option(metavar="URL", help="The repository that a worker clones.")],
    ref: Annotated[
        str | None, Option("--ref", metavar="REF", help="A branch, tag or commit.")
    ] = None,
    inputs: Inputs = None,
    queue: Annotated[str, Option(metavar="Q", help="Only workers of this queue.")] = "default",
    push: Annotated[bool, Option("--push", help="Push a Verified result as a branch.")] = False,
    pr: Annotated[bool, Option("--pr", help="Open a pull request once Verified.")] = False,
    issue: Issue = None,
    from_pr: FromPr = None,
    wait: Annotated[bool, Option("--wait", help="Follow the run, and exit with its code.")] = False,
    settings: Settings = None,
    backend: Backend = None,
    model: Model = None,
    json: Json = False,
    events: Events = False,
) -> None:
    """Queue a run for a worker."""
    if events and not wait:
        raise UsageError("--events needs --wait.")
    keys = forge_keys(issue, from_pr, pr)
    driver = Driver(json, events)
    flags = e.Flags(keys | parse_settings(settings), backend, model)
    request = plan.Request(loop, Path(), parse_inputs(inputs), flags)
    created = plan_submission(driver.store, request, repo, ref, queue, push)
    assert created.repo
    state = drive.enqueue(driver.store, drive.new_id(), [created])
    terminal.labelled("Queued", f"{state.run}: {state.definition.name} in {created.directory}")
    if sent := created.repo.files:
        terminal.labelled("Sent", summarize_names([Path(name).name for name in sent], 10))
    if not any(queue in worker.queues for worker in remote.fleet_of(driver.store).workers()):
        terminal.labelled("Note", f"No worker serves the queue {queue} yet.", "waiting")
    if wait:
        driver.finish(driver.watch(partial(remote.follow, driver.store, state)))
    terminal.labelled("Follow", f"{words.program()} rounds {state.run} --watch")
    if json:
        print_json(documents.run(state), driver.stdout)
