"""What the commands that drive a run share: showing it, asking in place, and the exit code."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

import typer

from loopctl import events as e
from loopctl.cli.common import (
    flush_streams,
    print_json,
    reserve_stdout,
    save,
    save_result,
    writable,
)
from loopctl.engine.state import State
from loopctl.errors import EXIT_CODES, UsageError
from loopctl.run import control, drive
from loopctl.run.supervise import Watcher
from loopctl.store import open_store
from loopctl.views import documents, terminal
from loopctl.views.progress import Progress


class Driver:
    """Shows a run while this process drives it, and writes the reports that were asked for.

    Used in a `with` block, it also reports to --junit an error that leaves no verdict.
    """

    def __init__(
        self,
        json: bool = False,
        events: bool = False,
        *,
        output: Path | None = None,
        junit: Path | None = None,
    ) -> None:
        self.junit = writable(junit)
        if self.junit and self.junit.is_file() and not self.junit.is_symlink():
            with suppress(OSError):  # an earlier pass must not stand for a run that gets killed
                self.junit.unlink()
        with self:
            if json and events:
                raise UsageError("Choose one of --json and --events.")
            self.output = writable(output)
            if self.output and self.output == self.junit:
                raise UsageError("--output and --junit need a file each.")
            self.store = open_store()
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        self.summary = Path(summary).absolute() if summary else None
        self.json, self.events = json, events
        self.stdout = reserve_stdout() if json or events else None
        self._events_to_backfill = 0  # the events that make a run, which come before its driver's

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.junit and error and not isinstance(error, typer.Exit):
            from loopctl.views import junit

            with warn_on_failure("write the JUnit report"):
                save(self.junit, junit.of_error(str(error) or type(error).__name__))

    def watch(self, advance: Callable[[Watcher], State]) -> State:
        """Show a run until it ends, or waits for something that cannot be asked here."""
        while True:
            with Progress(self.store) as progress:
                state = advance(self._print_events if self.events else progress)
            if not self._ask_in_terminal(state):
                return state
            advance = partial(control.resume_if_answered, self.store, state)

    def start(self, new: drive.NewRun, card: Mapping[str, Sequence[str]] | None = None) -> State:
        """Start a run. Its card is printed only once it exists, so that a refusal stands alone."""
        self._events_to_backfill = new.state.length

        def watch_after_card(watcher: Watcher, state: State, events: Sequence[e.Event]) -> None:
            nonlocal card
            if card:
                with warn_on_failure("print the launch card"):
                    terminal.card(card)
                    terminal.say()
                card = None
            watcher(state, events)

        return self.watch(lambda w: drive.start(self.store, new, partial(watch_after_card, w)))

    def finish(self, state: State) -> NoReturn:
        """Report the verdict, and exit with its code.

        Output that cannot be printed changes nothing. A file that cannot be saved turns 0 into 5.
        """
        with warn_on_failure("print the verdict"):
            for step in state.approvals()[:3]:
                terminal.approval(state, step)
            if state.definition.graph or state.plan.spec.workspace == "none":
                terminal.result(state)
            terminal.verdict(state)
        problem = _error_from(partial(save_result, state, self.output))
        if self.junit:
            from loopctl.views import junit

            path, earlier = self.junit, problem
            problem = _error_from(lambda: save(path, junit.of_run(state, earlier))) or problem
        if self.summary:
            from loopctl.views import markdown

            with warn_on_failure("write the job summary"), self.summary.open("ab") as file:
                file.write(markdown.summary(state).encode())
        if self.json:
            with warn_on_failure("print the JSON document"):
                print_json(documents.run(state), self.stdout)
        flush_streams(self.stdout)
        raise typer.Exit(state.exit_code or (EXIT_CODES["error"] if problem else 0))

    def _print_events(self, state: State, events: Sequence[e.Event]) -> None:
        assert self.stdout
        if self._events_to_backfill:
            events = [*self.store.events(state.run, upto=self._events_to_backfill), *events]
            self._events_to_backfill = 0
        with suppress(OSError):  # a closed pipe must change neither the run nor its exit code
            self.stdout.writelines(documents.event(state.run, event) + b"\n" for event in events)
            self.stdout.flush()

    def _ask_in_terminal(self, state: State) -> bool:
        """Put the run's cards to the user, if there is a terminal. True once one is answered."""
        if self.stdout or state.status != "waiting" or not terminal.can_ask():
            return False
        for step in state.approvals():
            terminal.approval(state, step)
            is_question = step.kind == "question"
            prompt = "Your answer" if is_question else "Approve? [y]es, [n]o"
            if (reply := terminal.ask(f"{prompt}, or Enter to leave it waiting: ")) is None:
                return False
            if is_question and reply:
                return control.tell(self.store, state, reply, step.key)
            if reply.lower() in ("y", "yes", "n", "no"):
                control.answer(self.store, state, step.key, reply.lower().startswith("y"))
                return True
        return False


def _error_from(write: Callable[[], None]) -> str:
    """Call `write`. Print and return its error, if it raises one."""
    try:
        write()
    except Exception as error:
        terminal.say(str(error), "error", err=True)
        return str(error) or type(error).__name__
    return ""


@contextmanager
def warn_on_failure(what: str) -> Iterator[None]:
    """Turn an error in the block into a warning, for reporting that must not set the exit code."""
    try:
        yield
    except BrokenPipeError:
        pass  # the reader has all that it wanted
    except (Exception, SystemExit) as error:  # rich exits on a closed pipe
        terminal.say(f"Could not {what}: {error}", "error", err=True)
