"""What the commands that drive a run share: showing it, asking in place, and the exit code."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NoReturn

import typer

from loopctl import events as e
from loopctl.cli.common import print_json, reserve_stdout, save_result, writable
from loopctl.errors import UsageError
from loopctl.runs import control, drive
from loopctl.runs.supervise import Watcher
from loopctl.state import State
from loopctl.store import open_store
from loopctl.views import documents, terminal
from loopctl.views.progress import Progress


class Driver:
    def __init__(
        self, json: bool = False, events: bool = False, *, output: Path | None = None
    ) -> None:
        if json and events:
            raise UsageError("Choose one of --json and --events.")
        self.output = writable(output)
        self.store = open_store()
        self.json, self.events = json, events
        self.stdout = reserve_stdout() if json or events else None

    def watch(self, move: Callable[[Watcher], State]) -> State:
        """Show a run until it ends, or waits for something that cannot be asked here."""
        while True:
            with Progress() as progress:
                state = move(
                    partial(self._emit, self.stdout) if self.stdout and self.events else progress
                )
            if not self._ask(state):
                return state
            move = partial(control.carry_on, self.store, state)

    def start(self, events: Sequence[e.Event]) -> State:
        return self.watch(partial(drive.start, self.store, events))

    def finish(self, state: State) -> NoReturn:
        save_result(state, self.output)
        with suppress(OSError):  # the exit code is the verdict, even if nobody reads the words
            for step in state.approvals()[:3]:
                terminal.approval(state, step)
            if state.definition.graph or state.definition.spec["workspace"] == "none":
                terminal.result(state)
            terminal.verdict(state)
            if self.json:
                print_json(documents.run(state), self.stdout)
        raise typer.Exit(state.exit_code)

    def _emit(self, stdout: BinaryIO, state: State, events: Sequence[e.Event]) -> None:
        stdout.writelines(documents.event(state.run, event) + b"\n" for event in events)
        stdout.flush()

    def _ask(self, state: State) -> bool:
        if (
            self.stdout
            or state.status != "waiting"
            or not (sys.stdin.isatty() and sys.stdout.isatty())
        ):
            return False
        for step in state.approvals():
            terminal.approval(state, step)
            try:
                reply = (
                    input("Approve? [y]es, [n]o, or Enter to leave it waiting: ").strip().lower()
                )
            except (EOFError, KeyboardInterrupt):
                return False
            if reply in ("y", "yes", "n", "no"):
                control.answer(self.store, state, step.key, reply.startswith("y"))
                return True
        return False
