"""The `run` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl import events as e
from loopctl.cli.common import (
    LOOP,
    AgentCommand,
    Backend,
    Directory,
    Events,
    FromPr,
    Inputs,
    Issue,
    Json,
    Junit,
    Model,
    Settings,
    Time,
    Tokens,
    Usd,
    forge_keys,
    parse_budget,
    parse_inputs,
    parse_settings,
    print_json,
)
from loopctl.cli.driving import Driver
from loopctl.errors import UsageError
from loopctl.run import drive, plan
from loopctl.run.card import launch_card
from loopctl.views import terminal


def run(
    loop: Annotated[str | None, LOOP] = None,
    directory: Directory = Path(),
    inputs: Inputs = None,
    goal: Annotated[str | None, Option(metavar="TEXT", help="What to achieve.")] = None,
    verify: Annotated[
        list[str] | None, Option(metavar="CMD", help="The check. Repeat it for several.")
    ] = None,
    issue: Issue = None,
    from_pr: FromPr = None,
    tasks: Annotated[
        str | None, Option(metavar="FILE", help="Do each open checkbox of this Markdown plan.")
    ] = None,
    minimize: Annotated[
        str | None, Option(metavar="CMD", help="Lower the number that this command prints.")
    ] = None,
    maximize: Annotated[
        str | None, Option(metavar="CMD", help="Raise the number that this command prints.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="VALUE", help="Stop once the number gets there, such as 50ms.")
    ] = None,
    max_rounds: Annotated[str | None, Option(metavar="N", help="Rounds in all.")] = None,
    usd: Usd = None,
    tokens: Tokens = None,
    time: Time = None,
    settings: Settings = None,
    backend: Backend = None,
    model: Model = None,
    agent_command: AgentCommand = None,
    worktree: Annotated[
        bool, Option("--worktree", help="Work in a git worktree, and leave the result as a branch.")
    ] = False,
    pr: Annotated[
        bool, Option("--pr", help="Work in a worktree, and open a pull request once Verified.")
    ] = False,
    setup: Annotated[
        str | None, Option(metavar="CMD", help="Run this first, such as `npm ci` in a worktree.")
    ] = None,
    no_sandbox: Annotated[
        bool, Option("--no-sandbox", help="Confine nothing, as with `sandbox: off`.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the launch card.")] = False,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="Save the result of a run that succeeds.")
    ] = None,
    junit: Junit = None,
    json: Json = False,
    events: Events = False,
) -> None:
    """Run a loop or a graph, or just a --goal and a --verify command."""
    with Driver(json, events, output=output, junit=None if dry_run else junit) as driver:
        has_job = any(each is not None for each in (loop, goal, verify))
        if not (has_job or settings or tasks or issue or from_pr):
            raise UsageError(
                "Name a loop (see `loopctl list`), or give --goal, --issue or --tasks."
            )
        keys = {
            "goal": goal,
            "verify": verify,
            **forge_keys(issue, from_pr, pr),
            "tasks.file": tasks,
            "minimize": None if minimize is None else {"run": minimize},
            "maximize": None if maximize is None else {"run": maximize},
            "target": target,
            "max_rounds": max_rounds,
            "setup": setup,
            "sandbox.enabled": "off" if no_sandbox else None,
            "workspace": "worktree" if worktree else None,
        }
        given = {key: value for key, value in keys.items() if value is not None}
        budget = {f"budget.{name}": x for name, x in parse_budget(usd, tokens, time).items()}
        flags = e.Flags(given | parse_settings(settings) | budget, backend, model, agent_command)
        created = plan.plan(
            driver.store, plan.Request(loop, directory, parse_inputs(inputs), flags)
        )
        new = drive.NewRun([created])
        card = launch_card(driver.store, new.state, is_starting=not dry_run)
        if not dry_run:
            driver.finish(driver.start(new, card))
        if driver.stdout:
            definition = created.definition
            about = {
                "loop": definition.name,
                "version": definition.version,
                "inputs": created.inputs,
            }
            print_json({**about, "card": card, "spec": definition.spec}, driver.stdout)
        else:
            terminal.card(card)
