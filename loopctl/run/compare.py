"""Trials of several loops in turn, each on a fresh copy of one directory, under one budget."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from loopctl import events as e
from loopctl.engine.state import FINAL, State
from loopctl.errors import EXIT_CODES, UsageError
from loopctl.process import children
from loopctl.run import control, drive, plan, workspaces
from loopctl.run.signals import on_stop_signal
from loopctl.spec.plan import Plan
from loopctl.store import Store, Summary
from loopctl.text import one_line
from loopctl.workspace.copying import copies, redirect
from loopctl.workspace.copying.moves import Move

# Trials get a name of their own, to stay out of the loop's latest run, its memory and its stats.
PREFIX = "trial:"
MAX_LOOPS = 20


class Entrant(NamedTuple):
    label: str  # as the user named it
    created: e.RunCreated


class Trial(NamedTuple):
    entrant: Entrant
    row: Summary
    cut: str | None  # why it says nothing about its loop: "interrupted" or "out of budget"


class Comparison:
    def __init__(
        self,
        store: Store,
        loops: Sequence[str],
        directory: Path,
        inputs: Mapping[str, str],
        each: int,
        budget: float | None,
    ) -> None:
        """Freeze the loops, and raise UsageError for whatever would stop one of them."""
        if not 2 <= len(loops) <= MAX_LOOPS:
            raise UsageError(f"Name from 2 to {MAX_LOOPS} loops to compare.")
        self.store, self.directory, self.each = store, directory.resolve(), each
        planned = {loop: self._plan(loop, directory, inputs) for loop in loops}
        self.entrants = [
            Entrant(loop if loops.count(loop) == 1 else f"{loop} #{number}", planned[loop])
            for number, loop in enumerate(loops, 1)
        ]
        self.budget = max(x.limits.usd for x in planned.values()) if budget is None else budget
        self.unpriced = sorted(
            {m for x in planned.values() for m in plan.unpriced(Plan.of(x.definition))}
        )
        self.total = each * len(loops)
        self.trials: list[Trial] = []
        self.stopped: e.RunStopped | None = None  # set if the comparison ends early
        self._process: subprocess.Popen[bytes] | None = None

    def _plan(self, loop: str, directory: Path, inputs: Mapping[str, str]) -> e.RunCreated:
        created = plan.plan(self.store, plan.Request(loop, directory, inputs, is_copy=True))
        planned = Plan.of(created.definition, created.inputs)
        if problems := plan.missing_here(planned):
            raise UsageError("\n".join(f"{loop}: {problem}" for problem in problems))
        texts = [*planned.inputs.values(), *_texts_with_paths(planned)]
        for text in texts:
            if cause := redirect.why_original_is_used(text, self.directory):
                raise UsageError(f"{loop} would use the original, not a copy: {cause}")
        return created

    @property
    def spent(self) -> float:
        return sum(trial.row.usd for trial in self.trials)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.stopped.status] if self.stopped else 0

    def run(self, watcher: Callable[["Comparison", Entrant | Trial], None]) -> None:
        """Run every trial.

        `watcher` gets the entrant as a trial begins, and the trial as it ends.
        """
        with ExitStack() as stack:
            stack.enter_context(on_stop_signal(self._interrupt))
            folder = Path(tempfile.mkdtemp(prefix="loopctl-compare-")).resolve()
            stack.callback(copies.remove, folder)
            try:
                if folder.is_relative_to(self.directory):
                    raise UsageError(f"Set TMPDIR to a folder outside {self.directory}.")
                # The trials share one starting point, whatever the user edits meanwhile.
                with workspaces.directory_lock(self.store, self.directory):
                    copies.clone(
                        self.directory, folder / "start", [self.store.home], self._raise_if_stopped
                    )
                for entrant in self._trial_order():
                    watcher(self, entrant)
                    self._run_trial(entrant, folder, watcher)
            except (UsageError, OSError) as error:
                if not (self.trials or self.stopped):
                    raise UsageError(str(error)) from None
                self.stopped = self.stopped or e.RunStopped("error", message=str(error))

    def _trial_order(self) -> Iterator[Entrant]:
        """The entrants in turn, with another first each time, so that drift favours none."""
        number = len(self.entrants)
        for index in range(self.total):
            if self.spent >= self.budget:
                self._stop_for_budget()
            if self.stopped:
                return
            yield self.entrants[(index + index // number) % number]

    def _raise_if_stopped(self) -> None:
        if self.stopped:
            raise InterruptedError

    def _stop_for_budget(self) -> None:
        message = "The budget for all trials ran out. Give a higher one with --usd."
        self.stopped = self.stopped or e.RunStopped("stopped", "usd", message)

    def _run_trial(
        self,
        entrant: Entrant,
        folder: Path,
        watcher: Callable[["Comparison", Trial], None],
    ) -> None:
        own = entrant.created.limits
        limits = replace(own, usd=min(own.usd, self.budget - self.spent))
        parent = folder / str(len(self.trials) + 1)
        copy = parent / (self.directory.name or "root")
        parent.mkdir()
        try:
            copies.clone(folder / "start", copy, check=self._raise_if_stopped)
            self._raise_if_stopped()
            definition = _for_trial(entrant.created.definition, Move(self.directory, copy))
            definition.name = PREFIX + definition.name
            created = replace(
                entrant.created, definition=definition, directory=str(copy), limits=limits
            )
            state = self._drive(created, copy, folder / "start")
        finally:
            copies.remove(parent)
        cut = None
        if state.status in ("queued", "paused", "cancelled") or (
            self.stopped and state.status == "crashed"
        ):
            cut = "interrupted"
        elif (state.status, state.reason) == ("stopped", "usd") and limits.usd < own.usd:
            cut = "out of budget"
            self._stop_for_budget()  # the next trial would have still less
        self._end_for_good(state, cut)
        self.trials.append(Trial(entrant, state.summary(), cut))
        watcher(self, self.trials[-1])

    def _drive(self, created: e.RunCreated, copy: Path, start: Path) -> State:
        """Run a trial in a new process, since a driver takes over its directory and signals."""
        env = os.environ | Move(self.directory, copy).variables()
        env["LOOPCTL_ORIGINAL"] = str(start)  # which the `setup` of a worktree loop may read
        env.pop("GITHUB_STEP_SUMMARY", None)
        run = drive.new_id()
        with tempfile.TemporaryFile() as errors:
            drive.enqueue(self.store, run, [created])
            with drive.spawn("resume", run, env=env, cwd=copy, stderr=errors) as self._process:
                if self.stopped:  # a signal came while it was starting
                    self._process.terminate()
            state = State.load(self.store, run)
            if state.status == "queued" and not self.stopped:
                errors.seek(0)
                self.store.delete(run)
                said = one_line(errors.read(8000).decode(errors="replace"), 600)
                raise UsageError(f"A trial could not start: {said}")
        if state.status == "crashed":
            children.end_run(run)
        copies.remove(workspaces.scratch_folder(run))
        return state

    def _end_for_good(self, state: State, cut: str | None) -> None:
        """End a trial that could be resumed, since its copy of the directory is deleted."""
        if state.status in FINAL:
            return
        if cut:
            stopped = e.RunStopped("cancelled", message=f"The trial was cut short: {cut}.")
        else:
            earlier = state.stopped or e.RunStopped("error", "internal", "Its process died.")
            stopped = e.RunStopped("failed", earlier.reason, earlier.message, earlier.key)
        with self.store.hold(state.run):
            control.stop(self.store, state, stopped)

    def _interrupt(self) -> None:
        self.stopped = e.RunStopped("cancelled", message="Interrupted.")
        if self._process:
            self._process.terminate()


def _texts_with_paths(planned: Plan) -> Iterator[str]:
    """The plan's texts that could name a path to an agent or a command."""
    spec = planned.spec
    yield from (spec.goal, spec.setup or "", *spec.sandbox.write)
    yield from spec.measuring_commands
    yield from (text for agent in spec.agents for text in (agent.role, agent.command or ""))
    yield from planned.definition.sources.values()
    for child in planned.children.values():
        yield from _texts_with_paths(child)


def _for_trial(definition: e.Definition, move: Move) -> e.Definition:
    """The definition with its files in the copy, and nothing that reaches beyond it."""

    def moved(file: str | None) -> str | None:
        return str(copied) if file and (copied := move.path(Path(file))).exists() else file

    spec: dict[str, Any] = definition.spec | {"notify": None}
    return replace(
        definition,
        spec=spec,
        path=moved(definition.path),
        entry=moved(definition.entry),
        children={name: _for_trial(x, move) for name, x in definition.children.items()},
    )
