"""What a step is given: its key, its place, and the ways to act within the run."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from loopctl import events as e
from loopctl.engine.budget import RunBudget
from loopctl.engine.journal import Journal
from loopctl.engine.keys import is_within
from loopctl.engine.state import State
from loopctl.engine.writers import Writers, likeliest_author
from loopctl.errors import Halt
from loopctl.process import command as commands
from loopctl.process.needs import ProgramNeeds
from loopctl.process.secrets import follow_env_files, masked_line
from loopctl.scope import TICK, Scope
from loopctl.spec.plan import Plan
from loopctl.store import Store
from loopctl.text import one_line
from loopctl.workspace.archive import Blob
from loopctl.workspace.base import Workspace
from loopctl.workspace.heartbeat import Span

T = TypeVar("T")

TIMED_OUT = 124  # the exit code that timeout(1) uses


class Run:
    """What all the steps of one run share."""

    def __init__(self, store: Store, journal: Journal, max_agents: int) -> None:
        self.store = store
        self.journal = journal
        self.state = journal.state
        self.id = journal.state.run
        self.budget = RunBudget(journal.state)
        self.scope = Scope()
        self.closing: Halt | None = None  # set to let steps under way finish, and start no more
        self.replayed: set[str] = set()  # the recorded steps that the code has asked for
        self.sandbox_cleared: set[str] = set()  # checks that the sandbox does not break
        self.undos: dict[str, Callable[[Context], None]] = {}  # by the step that they take back
        self.writers = Writers()
        # By a loop's key: what to call if the run stops inside it. The argument is True for a
        # cancel.
        self.on_stop: dict[str, Callable[[bool], None]] = {}
        self.agent_slots = threading.Semaphore(max_agents)


@dataclass(slots=True)
class Branch:
    """The state of one sequence of steps. Each branch of a fan-out has its own."""

    keys: dict[str, None] = field(default_factory=dict)  # those used so far, in order
    halt: Halt | None = None  # raised again at every later step, in case graph code swallows it


class Output(NamedTuple):
    exit_code: int
    out: Path
    err: Path | None
    timed_out: bool = False
    refusal: str = ""  # why it did not run, if it could not be confined


class TaskPlace(NamedTuple):
    """The task of a plan that a step works on."""

    key: str
    directory: Path  # the work directory, or the task's own copy
    goal: str  # of the whole plan
    must_change: bool


@dataclass(slots=True)
class Context:
    """Where a step stands in a run, and what it can do there."""

    run: Run
    plan: Plan
    workspace: Workspace
    scope: Scope
    key: str = ""
    round: int = 0  # of the innermost loop
    branch: Branch = field(default_factory=Branch)
    run_round: int = 0  # of the run's own loop, which views list
    is_called: bool = False  # inside a loop or graph that a graph called
    escalation: int = 0  # earlier rounds that brought no progress; picks from a list of models
    task: TaskPlace | None = None

    @property
    def state(self) -> State:
        return self.run.state

    def at(self, name: str) -> "Context":
        """The context of the step `name` inside this one."""
        key = f"{self.key}/{name}" if self.key else name
        # Not dataclasses.replace, which is several times slower, and every step does this.
        return Context(
            self.run, self.plan, self.workspace, self.scope, key,
            self.round, self.branch, self.run_round, self.is_called, self.escalation, self.task,
        )  # fmt: skip

    def started(self, kind: str, args: str = "", label: str = "") -> e.StepStarted:
        """The event that begins this step."""
        return e.StepStarted(self.key, kind, args, label, round=self.run_round)

    def in_round(self, number: int) -> "Context":
        run_round = self.run_round if self.is_called else number
        return replace(self.at(f"round/{number}"), round=number, run_round=run_round)

    def within(self, timeout: float | None) -> "Context":
        """A copy of this context with a scope of its own, which ends after `timeout`."""
        return replace(self, scope=Scope(self.scope, timeout))

    def check(self) -> None:
        """Raise unless new work may start."""
        self.scope.check()
        if halt := self.run.closing or self.branch.halt:
            raise halt.with_traceback(None)

    def show_activity(self, text: str) -> None:
        """Show what the step is doing."""
        self.run.journal.buffer(e.Activity(self.key, one_line(text)))

    def show_words(self, text: str) -> None:
        """Show what the step's agent has just said."""
        if words := masked_line(text, 400):
            self.run.journal.buffer(e.Said(self.key, words))

    def told(self) -> list[str]:
        """Every message from `loopctl tell` up to this moment. Later ones are only appended."""
        self.run.journal.catch_up()
        return [message.text for message in self.state.told]

    def notice(self, text: str) -> None:
        self.run.journal.buffer(e.Notice(self.key, text))

    def notice_once(self, text: str) -> None:
        if all(text != notice.text for notice in self.state.notices):
            self.notice(text)

    def spend(self, model: str, usage: e.Usage) -> None:
        before = self.state.usage.tokens
        self.run.journal.buffer(e.Spent(self.key, model, usage))
        warn = self.state.limits.warn_tokens
        if warn is not None and before < warn <= before + usage.tokens:
            self.notice(f"Warning: the run has passed {warn:,} tokens (warn_tokens).")

    def sleep(self, seconds: float) -> None:
        # The wall clock goes on while a laptop sleeps, and the other cannot be set back.
        end, steady_end = time.time() + seconds, time.monotonic() + seconds
        while (left := min(end - time.time(), steady_end - time.monotonic())) > 0:
            self.check()
            time.sleep(min(left, TICK))

    def wait(self, seconds: float, why: str) -> None:
        """Sleep visibly, at no cost to the time budget or to any timeout."""
        self.run.journal.commit(e.Idle(self.key, time.time() + seconds, why, seconds), sync=False)
        self.scope.extend(seconds)
        self.sleep(seconds)

    def interruptibly(self, call: Callable[[], T]) -> T:
        """Make a blocking call in a thread that is abandoned if the scope stops."""
        results: list[T] = []
        errors: list[BaseException] = []
        is_over = threading.Event()

        def target() -> None:
            try:
                results.append(call())
            except BaseException as error:
                errors.append(error)
            is_over.set()

        threading.Thread(target=target, daemon=True).start()
        while not is_over.wait(TICK):
            self.scope.check()
        if errors:
            raise errors[0]
        return results[0]

    @contextmanager
    def agent_slot(self) -> Iterator[None]:
        """Wait until fewer than `max_agents` are at work, and count as one during the block."""
        while not self.run.agent_slots.acquire(timeout=TICK):
            self.check()
        try:
            yield
        finally:
            self.run.agent_slots.release()

    @property
    def is_in_work_directory(self) -> bool:
        """Whether the step works in the run's own directory, and not in an agent's copy of it."""
        return str(self.workspace.directory) == self.state.directory

    @property
    def snapshots(self) -> list[e.Snapshot]:
        """The run's, or inside a task those of the task."""
        return (self.state.tasks[self.task.key] if self.task else self.state).snapshots

    def snapshot(
        self, by: e.Author | None = None, round: int | None = None, only: str | None = None
    ) -> str | None:
        """Record the work directory, or `only` one file of it, and return its tree.

        What changed is credited to `by`, or else to whoever may have written since the last one.
        It counts towards `round`: by default the one under way, and none if it is 0.
        """
        snapshots, inventory = self.workspace.snapshots, self.workspace.inventory
        if snapshots is None:
            return None
        with snapshots.lock:
            if not self.is_in_work_directory:
                self.keep(tree := snapshots.take(after_check=by == "check"))
                self._record_copy(tree, by)
                return tree
            writers, count, now = self.run.writers, len(self.state.snapshots), time.time_ns()
            earlier = set() if only else writers.start_over()
            tree = snapshots.take(only, after_check=by == "check")
            author = by or likeliest_author(earlier | writers.seen())
            follow_env_files(everywhere=self.run.store.is_shared)  # before the files are sent
            number = self.state.round if round is None else round
            self.record(e.Snapshot(tree, author, number))
            span = Span(author, number, count, len(self.state.snapshots), now)
            if inventory and only:
                inventory.record_change_to(only, span, snapshots.files)
            elif inventory:
                inventory.record_changes(span, snapshots.files, is_tool_call=by is None)
            for note in snapshots.notices():
                self.notice_once(note)
        return tree

    def record(self, snapshot: e.Snapshot) -> None:
        """Add a snapshot to the journal, unless it is the same as the latest."""
        latest = _latest_tree(self.state.snapshots)
        if snapshot.tree != latest:
            self.run.store.publish_snapshot(self.run.id, snapshot.tree, latest)
            self.run.journal.buffer(snapshot)

    def snapshot_for_takeover(self, kind: str) -> None:
        """On a shared store, record the files after a step, for a machine that takes over."""
        if self.run.store.is_shared and kind in ("agent", "tool"):
            self.snapshot()
        elif self.run.store.is_shared and kind in ("python", "shell", "undo"):
            self.snapshot("run")

    def _record_copy(self, tree: str, by: e.Author | None) -> None:
        """Add a snapshot of a task's own copy to the journal, unless it is the task's latest."""
        if not self.task or self.task.directory != self.workspace.directory:
            return
        if tree != _latest_tree(self.snapshots):
            author = by or self._last_writer(self.task.key)
            self.run.journal.buffer(e.CopySnapshot(self.task.key, tree, author))

    def _last_writer(self, task: str) -> e.Author:
        """Who last wrote to a task's copy: a check if one was cut off, and otherwise its agents."""
        latest = next((log for log in reversed(self.state.logs) if is_within(log.key, task)), None)
        step = self.state.open.get(latest.key) if latest else None
        return "check" if step and step.kind == "check" else "run"

    def keep(self, *objects: str | Blob | None) -> None:
        """Keep trees (by id) and blobs from `prune`, and send them to a shared store."""
        state, store, archive = self.state, self.run.store, self.workspace.archive
        trees = {tree for tree in objects if isinstance(tree, str)} - state.kept
        blobs = {b.id: b for b in objects if isinstance(b, Blob) and b.id not in state.kept}
        if store.is_shared:
            empty = archive.tree_with(None, {})
            for tree in trees:  # sent as a difference from a tree that the store has
                store.publish_snapshot(self.run.id, tree, _latest_tree(state.snapshots) or empty)
            if blobs:
                store.publish_snapshot(self.run.id, archive.tree_with(None, blobs), empty)
        if trees or blobs:
            self.run.journal.buffer(e.Kept(sorted({*trees, *blobs})))

    def file_stem(self) -> str:
        """A unique file name, without a suffix, that starts with this step's key."""
        return re.sub(r"\W+", "-", self.key, flags=re.ASCII)[-60:] + "-" + os.urandom(4).hex()

    def shell(
        self,
        command: str | list[str],
        *,
        confined: bool = False,
        program: ProgramNeeds | None = None,
        stdin: str | None = None,
        env: dict[str, str] | None = None,
        split: bool = False,
        on_line: Callable[[bytes], None] | None = None,
        on_error_line: Callable[[bytes], None] | None = None,
        captures: tuple[commands.Capture | None, commands.Capture | None] = (None, None),
        timeout: float | None = None,
        interrupt_first: bool = False,
        for_verdict: Path | None = None,
    ) -> Output:
        """Run a command in the work directory, until it ends or the scope stops.

        Its logs are among the run's files, and masked. `split` gives stderr one of its own.
        `captures` get stdout and stderr exactly. `program` is what a confined agent program needs.
        """
        workspace, store = self.workspace, self.run.store
        argv = ["bash", "-c", command] if isinstance(command, str) else command
        variables = {
            **workspace.environment(confined),
            "LOOPCTL_RUN": self.run.id,
            "LOOPCTL_ROUND": str(self.round),
            **(env or {}),
        }
        folder = store.folder(self.run.id)
        stem = self.file_stem()
        out = commands.Log(folder / f"{stem}.log", on_line, captures[0], for_verdict)
        err = (
            commands.Log(folder / f"{stem}.err.log", on_error_line, captures[1]) if split else None
        )
        refusals: list[str] = []
        with ExitStack() as stack:
            logs = [e.Logged(self.key, x.path.name, is_stderr=x is err) for x in (out, err) if x]
            self.run.journal.commit(*logs, sync=False)
            for log in logs:
                stack.callback(store.publish, self.run.id, log.file)
            if confined and workspace.sandbox:
                confinement = workspace.sandbox.confine(
                    argv, variables, program, self.notice, refusals.append
                )
                argv, variables = stack.enter_context(confinement)
            elif workspace.borrowed:
                argv = workspace.borrowed.command(argv)
            if workspace.borrowed:
                stack.callback(workspace.borrowed.remove_emptied)
            author: e.Author = "run" if self.is_in_work_directory else "unknown"
            stack.enter_context(self.run.writers.active(author))
            scope = Scope(self.scope, timeout)
            code = None
            with scope:
                code = commands.run(
                    argv,
                    cwd=workspace.directory,
                    env=variables,
                    run_id=self.run.id,
                    scope=scope,
                    out=out,
                    err=err,
                    interrupt_first=interrupt_first,
                    stdin=None if stdin is None else workspace.share(f"{stem}.in", stdin),
                )
        exit_code = TIMED_OUT if code is None else code
        return Output(
            exit_code, out.path, err.path if err else None, code is None, "".join(refusals)
        )


def _latest_tree(snapshots: list[e.Snapshot]) -> str | None:
    return snapshots[-1].tree if snapshots else None
