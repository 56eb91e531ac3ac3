"""Driving a run in this process, until it ends or waits."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopctl import events as e
from loopctl.agents.models import warm_up
from loopctl.engine.context import Branch, Context, Run
from loopctl.engine.journal import Journal, stamp_and_encode
from loopctl.engine.state import FINAL, State
from loopctl.engine.steps import Waiting
from loopctl.errors import SUCCEEDED, Halt, UsageError
from loopctl.process import children
from loopctl.process.secrets import learn_env_files
from loopctl.run import lifecycle, plan, recording, remote, workspaces
from loopctl.run.execute import execute
from loopctl.run.signals import on_stop_signal
from loopctl.run.supervise import Supervisor, Watcher
from loopctl.scope import Scope, repeating
from loopctl.spec.plan import Plan
from loopctl.store import Replaced, Store
from loopctl.store.base import RUN_LOCK
from loopctl.workspace.base import Workspace

HEARTBEAT_SECONDS = 2.0


class AgentsUnavailable(UsageError):
    """This machine lacks a key or a program that the run's agents need."""


class Machine:
    """The parts of driving a run that depend on the machine. A worker's subclass overrides them."""

    has_files = True  # whether the directory holds the run's work

    def claim(self, store: Store, run: str) -> str:
        store.claim(run, owner := new_id())
        return owner

    def occupy(self, stack: ExitStack, store: Store, state: State) -> Workspace:
        """Take the place where the run works, until `stack` closes."""
        directory = Path(state.created.directory)
        if not directory.is_dir():
            raise UsageError(f"The run's directory {directory} is gone.")
        learn_env_files(directory)
        return stack.enter_context(workspaces.occupy(store, state, state.plan, directory))

    def before_first_step(self, context: Context) -> None:
        """Called once the run has started, before its first step."""

    def deliver(self, context: Context, stopped: e.RunStopped) -> e.RunStopped:
        return workspaces.deliver(context, stopped)


def new_id() -> str:
    return os.urandom(6).hex()


class NewRun:
    """A run that is not stored yet."""

    def __init__(self, events: Sequence[e.Event], run: str | None = None) -> None:
        stamped = [stamp_and_encode(event) for event in events]
        self._bodies = [body for _, body in stamped]
        self.state = State(run or new_id(), (event for event, _ in stamped))
        if not self.state.created.repo:
            learn_env_files(Path(self.state.created.directory))

    def save(self, store: Store) -> State:
        """Store it. It stays `queued` until something drives it."""
        state = self.state

        def append() -> None:
            if not store.length(state.run):
                store.append(state.run, self._bodies, summary=state.summary())
                if state.created.repo:
                    remote.submit(store, state)

        store.atomically(append)
        return state


def enqueue(store: Store, run: str, events: Sequence[e.Event]) -> State:
    return NewRun(events, run).save(store)


def start(store: Store, new: NewRun, watcher: Watcher) -> State:
    """Store a run and drive it. A UsageError means that no run was made."""
    state, machine = new.state, Machine()
    if state.created.repo:
        return remote.follow(store, new.save(store), watcher)
    with ExitStack() as stack:
        try:
            stack.enter_context(store.hold(state.run))
            workspace = prepare(stack, store, state, machine)
        except UsageError:
            store.delete(state.run)
            shutil.rmtree(workspaces.scratch_folder(state.run), ignore_errors=True)
            raise
        watcher(new.save(store), [])
        drive(store, state, workspace, [], watcher, machine)
    return notify_stopped(store, state)


def resume(
    store: Store,
    run: str,
    watcher: Watcher,
    changes: Callable[[State], Sequence[e.Event]] = lambda _: (),
) -> State:
    """Drive a stored run. `changes` gives the events to record first, once the run is ours."""
    if store.is_submitted(run):
        return remote.resume(store, run, watcher, changes)
    with ExitStack() as stack:
        stack.enter_context(store.hold(run))
        state = lifecycle.load_undriven(store, run)
        first = changes(state)
        if state.status in FINAL and not first:
            return state
        if state.started and not (store.folder(run) / RUN_LOCK).exists():
            # A directory of the same name here would hold other files.
            raise UsageError(
                f"Run {run} works in a directory on {state.started.host}. Resume it there."
            )
        if state.status == "crashed":
            children.end_run(run)
        machine = Machine()
        drive(store, state, prepare(stack, store, state, machine), first, watcher, machine)
    return notify_stopped(store, state)


def notify_stopped(store: Store, state: State) -> State:
    if state.plan.spec.notify:
        from loopctl.run import notify

        notify.run_stopped(store, state)
    return state


def spawn(*arguments: str, module: str = "loopctl", **options: Any) -> "subprocess.Popen[bytes]":
    """Run a loopctl command as a process of its own, as in spawn("resume", run)."""
    options = {"stdout": subprocess.DEVNULL, "start_new_session": True} | options
    # -P keeps the work directory's modules from standing in for ours.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments], stdin=subprocess.DEVNULL, **options
    )


def prepare(stack: ExitStack, store: Store, state: State, machine: Machine) -> Workspace:
    """Take the run's directory, and raise UsageError for whatever would stop it at once."""
    if state.request != "cancel" and (missing := plan.missing_here(state.plan)):
        raise AgentsUnavailable("\n".join(missing))
    if state.request != "cancel":
        store.require_secrets(state.run, in_results=bool(state.definition.graph))
    workspace = machine.occupy(stack, store, state)
    if state.plan.confines_checks:
        _ = workspace.sandbox  # refuses where commands cannot be confined
    return workspace


def could_not_start(error: Exception, context: str) -> e.RunStopped:
    """The stop to record when `prepare` raises and no person is there to read the error."""
    reason = "agent_unavailable" if isinstance(error, AgentsUnavailable) else "internal"
    return e.RunStopped("error", reason, f"{context} {error}")


def drive(
    store: Store,
    state: State,
    workspace: Workspace,
    first: Sequence[e.Event],
    watcher: Watcher,
    machine: Machine,
) -> State:
    """Run the steps, after recording `first`, and record how they stopped."""
    owner, author = machine.claim(store, state.run), recording.author_since_last_snapshot(state)
    (store.folder(state.run) / RUN_LOCK).touch()
    journal = Journal(store, state, owner)
    run = Run(store, journal, state.plan.spec.max_agents)
    context = Context(run, state.plan, workspace, run.scope)
    os.chdir(workspace.directory)  # for a graph's own Python

    def work() -> Any:
        journal.commit(e.RunStarted(platform.node(), os.getpid(), str(workspace.directory)), *first)
        _warm_up(state.plan)
        learn_env_files(workspace.directory)
        store.keyring(state.run).keep_fingerprints()
        machine.before_first_step(context)
        recording.begin(context, author)
        while True:
            try:
                return execute(replace(context, branch=Branch()))
            except Waiting as waiting:
                if not waiting.ready():
                    raise

    supervisor = Supervisor(run, watcher)
    with (
        on_stop_signal(supervisor.interrupt),
        _heartbeat(run, owner),
        recording.writing_heartbeat(context),
    ):
        stopped = supervisor.supervise(
            work, "verified" if context.plan.spec.verify else "completed"
        )
        if stopped.status in ("failed", "cancelled") and run.undos:
            stopped = _compensate(supervisor, context, stopped)
        _record_stop(context, stopped, machine)
        supervisor.show(journal.unseen())
    return state


def _heartbeat(run: Run, owner: str) -> AbstractContextManager[None]:
    """On a shared store, send logs as they grow, and stop if another machine has taken over."""
    store, earlier = run.store, len(run.state.logs)

    def beat() -> None:
        try:
            store.confirm(run.id, owner)
            for log in run.state.logs[earlier:]:
                store.publish(run.id, log.file, growing=True)
        except Replaced:
            run.scope.stop(Halt("error", "internal", "Another process took the run over."))
        except OSError:
            pass  # the journal reports a store that stays away

    return repeating(beat, HEARTBEAT_SECONDS) if store.is_shared else nullcontext()


def _warm_up(planned: Plan) -> None:
    backends = {agent.backend for agent in planned.required_agents() if agent.is_builtin}
    for backend in backends:
        warm_up(backend)


def _compensate(supervisor: Supervisor, context: Context, stopped: e.RunStopped) -> e.RunStopped:
    """Run the undo functions of a graph that failed or was cancelled."""
    from loopctl.graphs.actions import compensate

    run = context.run
    run.scope, run.closing = Scope(), None
    undone = supervisor.supervise(
        lambda: compensate(Context(run, context.plan, context.workspace, run.scope)),
        stopped.status,
        obey_requests=False,
    )
    if undone.status not in (stopped.status, "failed"):
        return undone  # the run fails again when it is resumed, and goes on undoing
    stopped.message = f"{stopped.message} {undone.message}".strip()
    return stopped


def _record_stop(context: Context, stopped: e.RunStopped, machine: Machine) -> None:
    """Take the last snapshot, deliver the work, and write the run's last event."""
    run, state = context.run, context.state
    if stopped.status not in SUCCEEDED:
        children.end_all()
    if not (run.store.folder(run.id) / RUN_LOCK).exists():
        message = (
            f"The store in {run.store.home} was deleted during the run, so the run cannot be "
            "resumed or undone. Its changes are still in the directory. Start a new run."
        )
        stopped = e.RunStopped("error", "internal", message, needs_new_run=True)
    elif machine.has_files:
        recording.end(context)
    stopped = machine.deliver(context, stopped)
    recording.close(context)
    try:
        run.journal.close(stopped)
    except Halt as halt:
        state.apply(e.RunStopped(halt.status, halt.reason, halt.message))
    if state.status == "cancelled":
        from loopctl.agents.team.own_copy import discard_all

        discard_all(run.store.folder(run.id))
    if state.status in FINAL:
        shutil.rmtree(context.workspace.scratch, ignore_errors=True)
