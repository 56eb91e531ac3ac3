"""The commands that show stored runs."""

import sys
from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from loopctl.cli.common import (
    Directory,
    Json,
    RoundNumber,
    Run,
    print_json,
    reserve_stdout,
    save,
    save_result,
    writable,
)
from loopctl.engine.state import State
from loopctl.errors import Status, UsageError
from loopctl.run.find import find, follow, listing
from loopctl.store import open_store
from loopctl.views import documents, terminal, transcript

LOG_IN_JSON = 64 << 10  # bytes of each log; its `file` has the rest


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
    limit = (None if at else 20) if limit is None else min(limit, sys.maxsize) or None
    rows = listing(open_store(), loop=loop, status=status and status.lower(), at=at, limit=limit)
    if json:
        print_json([documents.summary(row) for row in rows])
    elif rows:
        terminal.runs(rows)
    else:
        terminal.say("No runs match." if loop or status or at else "No runs yet. Try: loopctl demo")


def rounds(
    run: Run = None,
    round: RoundNumber = None,
    watch: Annotated[bool, Option("--watch", help="Follow the run until it stops.")] = False,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show how each round of a run ended."""
    store = open_store()
    state = find(store, run, directory)
    stdout = reserve_stdout() if json and watch else None
    if round is None and not json:
        terminal.rounds(state)
    if watch:
        from loopctl.run import remote
        from loopctl.views.progress import Progress

        with Progress() as progress:
            (remote.follow if state.created.repo else follow)(store, state, progress)
    _require_round(state, round)
    if json:
        document = documents.run(state)
        document["rounds"] = [r for r in document["rounds"] if round in (None, r["round"])]
        print_json(document, stdout)
    elif round is None:
        terminal.verdict(state)
    else:
        store.fetch_files(state.run, "set-aside/")
        terminal.one_round(state, round, str(store.folder(state.run)))


def show(
    run: Run = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Save the run's result.")] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Save a report that needs no other file.")
    ] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show a run: its rounds or steps, its result, and why it stopped."""
    store = open_store()
    state = find(store, run, directory)
    if output and state.result is None:
        raise UsageError(f"Run {state.run} has no result: it is {state.status}.")
    save_result(state, writable(output))
    if html := writable(html):
        from loopctl.views.web.report import report

        save(html, report(store, state))
    if json:
        print_json(documents.run(state))
        return
    terminal.rounds(state)
    if state.definition.graph:
        terminal.steps(state)
    for step in state.approvals():
        terminal.approval(state, step)
    terminal.result(state)
    terminal.verdict(state)


def logs(
    run: Run = None,
    round: RoundNumber = None,
    key: Annotated[str | None, Option("--step", metavar="KEY", help="Only this step.")] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Print what agents were told and did, and what commands and checks printed."""
    from loopctl.process.command import excerpt

    store = open_store()
    state = find(store, run, directory)
    _require_round(state, round or None)
    steps = [
        step
        for step in state.steps.values()
        if round in (None, step.round) and (key is None or f"{step.key}/".startswith(f"{key}/"))
    ]
    if key and not steps:
        raise UsageError(
            f"Run {state.run} has no step {key}: see `loopctl show {state.run} --json`."
        )
    found = []
    for entry in transcript.entries(state, steps):
        file = store.file(state.run, entry.file) if entry.file else None
        if not (file.exists() and file.stat().st_size if file else entry.text):
            continue
        if json:
            text = excerpt(file, LOG_IN_JSON)[0] if file else entry.text
            found.append(
                {"key": entry.key, "kind": entry.kind, "text": text, "file": file and str(file)}
            )
            continue
        terminal.say(f"--- {entry.key} ({entry.kind})", bold=True)
        terminal.file(file) if file else terminal.say(entry.text.rstrip())
    if json:
        print_json(found)


def _require_round(state: State, number: int | None) -> None:
    if number is not None and not 1 <= number <= state.round:
        raise UsageError(f"Run {state.run} has no round {number}.")
