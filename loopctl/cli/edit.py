"""Having an agent rewrite a spec or a graph."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from loopctl import events as e
from loopctl.cli.common import LOOP, Json, print_json
from loopctl.cli.driving import Driver
from loopctl.errors import EXIT_CODES, UsageError
from loopctl.run import drive, plan
from loopctl.run.definitions.edit import EditCopy
from loopctl.spec import catalog
from loopctl.views import documents, terminal


def edit(
    loop: Annotated[str, LOOP],
    change: Annotated[str, Argument(metavar="CHANGE", help="What to change, in words.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Save without asking.")] = False,
    backend: Annotated[str | None, Option(metavar="NAME", help="The agent's back end.")] = None,
    model: Annotated[str | None, Option(metavar="ID", help="The agent's model.")] = None,
    agent_command: Annotated[
        str | None, Option(metavar="CMD", help="Use this program as the agent.")
    ] = None,
    no_sandbox: Annotated[bool, Option("--no-sandbox", help="Confine nothing.")] = False,
    json: Json = False,
) -> None:
    """Have an agent change a spec or graph, and see the diff before it is saved."""
    if not change.strip():
        raise UsageError("Say what to change.")
    if agent_command and agent_command.startswith(("./", "../")):  # it will run in the copy
        agent_command = f"{shlex.quote(str(Path.cwd()))}/{agent_command}"
    driver = Driver(json)
    draft = EditCopy(catalog.find(loop, Path.cwd()))
    flags = e.Flags(draft.spec(confined=not no_sandbox), backend, model, agent_command)
    request = plan.Request(None, draft.folder, {"change": change}, flags)
    state = driver.start(drive.NewRun([plan.plan(driver.store, request)]))
    if state.status != "verified":
        terminal.verdict(state)
    changes = draft.changes() if state.status == "verified" else {}
    diff = draft.diff(changes)
    terminal.patch(diff)
    saved = draft.save(changes) if changes and (yes or _confirm_saving()) else []
    for path in saved:
        terminal.labelled("Saved", str(path))
    if not saved:
        terminal.say(f"Nothing was saved. The agent's version is in {draft.folder}.")
    if json:
        outcome = {
            "diff": diff,
            "saved": list(map(str, saved)),
            "draft": None if saved else str(draft.folder),
        }
        print_json(documents.run(state) | outcome, driver.stdout)
    raise typer.Exit(0 if saved else state.exit_code or EXIT_CODES["failed"])


def _confirm_saving() -> bool:
    if not terminal.can_ask():
        terminal.say("There is no terminal to ask on: --yes saves without asking.")
        return False
    return (terminal.ask("Save? [y/N] ") or "").lower() in ("y", "yes")
