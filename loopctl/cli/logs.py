"""The `logs` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, RoundNumber, Run, print_json, require_round
from loopctl.engine.keys import is_within
from loopctl.errors import UsageError
from loopctl.process.command import excerpt
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.views import terminal, transcript

MAX_LOG_BYTES_IN_JSON = 64 << 10  # of each log; its `file` has the rest


def logs(
    run: Run = None,
    round: RoundNumber = None,
    key: Annotated[str | None, Option("--step", metavar="KEY", help="Only this step.")] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Print what agents were told and did, and what commands and checks printed."""
    store = open_store()
    state = find(store, run, directory)
    require_round(state, round or None)  # 0 is what came before the first
    steps = [
        step
        for step in state.steps.values()
        if round in (None, step.round) and (key is None or is_within(step.key, key))
    ]
    if key and not steps:
        raise UsageError(
            f"Run {state.run} has no step {key}: see `loopctl show {state.run} --json`."
        )
    found = []
    for entry in transcript.entries(state, steps):
        file = store.file(state.run, entry.file) if entry.file else None
        has_content = (file.exists() and file.stat().st_size) if file else entry.text
        if not has_content:
            continue
        if json:
            text = excerpt(file, MAX_LOG_BYTES_IN_JSON)[0] if file else entry.text
            found.append(
                {"key": entry.key, "kind": entry.kind, "text": text, "file": file and str(file)}
            )
            continue
        terminal.say(f"--- {entry.key} ({entry.kind})", bold=True)
        terminal.file(file) if file else terminal.say(entry.text.rstrip())
    if json:
        print_json(found)
