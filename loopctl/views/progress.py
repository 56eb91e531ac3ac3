"""Following a run as it goes: lines that stay, and on a terminal a live view below them."""

import shutil
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.process.secrets import masked_line
from loopctl.run.summaries import advice
from loopctl.spec.units import format_duration
from loopctl.store import Store
from loopctl.text import one_line
from loopctl.views import board, live, story, terminal
from loopctl.views.changed_files import ChangedFiles
from loopctl.views.words import QUIET_KINDS

if TYPE_CHECKING:
    from rich.live import Live

MAX_STEP_LINES = 500  # for finished steps; a large fan-out would bury all else


class Progress:
    """A watcher for a run. Use it in a `with` block, which takes the live view down."""

    def __init__(self, store: Store) -> None:
        self._changed = ChangedFiles(store)
        self._live: Live | None = None
        self._drawn = 0.0
        self._step_lines = 0
        self._done_lines: list[str] = []  # held back, since one write for each would be slow
        self._is_terminal = sys.stdout.isatty()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()
        self._changed.finish()

    def _clear(self) -> None:
        """Make way for the next line: take the live view down, and print what was held back."""
        if self._live:
            self._live.stop()
            self._live = None
        if self._done_lines:
            lines, self._done_lines = self._done_lines, []
            terminal.say("\n".join(lines))

    def __call__(self, state: State, events: Sequence[e.Event]) -> None:
        for event in events:
            self._report(state, event)
        if self._done_lines:
            self._clear()
        is_due = not self._live or time.monotonic() - self._drawn > 0.2
        if self._is_terminal and state.status == "running" and is_due:
            self._draw(state)

    def _line(self, label: str, text: str, status: str | None = None) -> None:
        self._clear()
        terminal.labelled(label, text, status)

    def _report(self, state: State, event: e.Event) -> None:
        match event:  # the commonest kinds first
            case e.StepDone():
                self._step_done(state, event)
            case e.StepStarted():
                is_new_work = event.kind == "work" and not event.inherited
                number = state.steps[event.key].round if is_new_work else 0
                if number and not self._is_terminal and state.request != "cancel":
                    self._line("Starting", f"Round {number} of {advice.max_rounds(state)}")
            case e.Notice():
                self._line("Note", event.text, "waiting")
            case e.Idle() if event.key and not self._is_terminal:
                how_long = f"{format_duration(event.seconds)}: " if event.seconds else ""
                self._line("Waiting", how_long + event.why, "waiting")
            case e.AttemptFailed() if state.steps[event.key].kind not in QUIET_KINDS:
                self._line("Step", f"{event.key}: {one_line(event.error, 300)}", "failed")
            case e.RunStopped(status="queued"):
                self._line("Queued", event.message, "waiting")
            case e.Told():
                self._line("Told", masked_line(event.text, 300), "waiting")
            case e.StepCompensated():
                self._line("Undone", event.key)
            case e.RunStarted() if not self._is_terminal:
                self._line("Run", state.run)
            case e.TaskChanged():
                self._task_changed(state, event)

    def _task_changed(self, state: State, event: e.TaskChanged) -> None:
        progress = event.progress
        is_starting = progress.status == "running" and not self._is_terminal
        if is_starting and progress.place and not (progress.is_landing or progress.is_returning):
            listed = state.tasks[event.key].listed
            self._line("Starting", f"Task {listed.number}: {masked_line(listed.title, 100)}")
        elif progress.status != "running" and not progress.place:
            # The state may be further on than this event.
            task = msgspec.structs.replace(state.tasks[event.key], progress=progress)
            self._line(*story.task_line(board.row(state, task)))

    def _step_done(self, state: State, event: e.StepDone) -> None:
        step = state.steps[event.key]
        last_of_baseline = "metric" if state.has_metric else "baseline"
        if step.key == last_of_baseline and state.baseline:
            self._clear()
            terminal.baseline(state)
        elif step.kind == "round" and step.round:
            self._clear()
            terminal.ended_round(state, step.value(e.Round))
        elif state.definition.graph and step.kind not in QUIET_KINDS:
            self._step_lines += 1
            if self._step_lines <= MAX_STEP_LINES:
                self._done_lines.append(terminal.with_label("Step", f"{step.key}: done"))

    def _draw(self, state: State) -> None:
        from rich.live import Live
        from rich.text import Text

        width, height = shutil.get_terminal_size()
        changed = self._changed.latest(state)
        lines = [Text(*line) for line in live.lines(state, changed, width, height - 1)]
        if self._live is None:
            self._live = Live(auto_refresh=False, transient=True)
            self._live.start()
        self._live.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), refresh=True)
        self._drawn = time.monotonic()
