"""Driving a run in this process, until it ends or waits."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopctl import events as e
from loopctl.engine.context import Branch, Context, Run
from loopctl.engine.journal import Journal, stamp_and_encode
from loopctl.engine.state import FINAL, State
from loopctl.engine.steps import Waiting
from loopctl.errors import Halt, UsageError
from loopctl.process import children
from loopctl.process.secrets import map_text, unmask
from loopctl.run import place, plan, remote
from loopctl.run.execute import execute
from loopctl.run.supervise import Supervisor, Watcher
from loopctl.scope import Scope
from loopctl.store import Replaced, Store
from loopctl.workspace.base import Workspace

DRIVEN_HERE = "lock"  # a file in a run's folder; a SQLite store keeps its lock in it
TEND_EVERY = 2.0  # seconds


class Host:
    """The place where a run is driven: the user's own directory, unless a worker says otherwise."""

    has_files = True  # whether the directory holds the run's work

    def claim(self, store: Store, run: str) -> str:
        store.claim(run, owner := new_id())
        return owner

    def arrive(self, context: Context) -> None:
        """Called once the run has started, before its first step."""

    def leave(self, context: Context, stopped: e.RunStopped) -> e.RunStopped:
        return place.deliver(context, stopped)


def new_id() -> str:
    return os.urandom(6).hex()


def enqueue(store: Store, run: str, events: Sequence[e.Event]) -> State:
    """Store a new run, which stays `queued` until something drives it."""
    stored = [stamp_and_encode(event) for event in events]
    state = State(run, (event for event, _ in stored))

    def save() -> None:
        if not store.length(run):
            store.append(run, [body for _, body in stored], summary=state.summary())
            if state.created.repo:
                remote.submit(store, state)

    store.atomically(save)
    return state


def start(store: Store, events: Sequence[e.Event], watcher: Watcher) -> State:
    """Make a run and drive it. A UsageError means that no run was made."""
    run = new_id()
    draft = State(run, events)
    if draft.created.repo:
        return remote.follow(store, enqueue(store, run, events), watcher)
    with ExitStack() as stack:
        try:
            stack.enter_context(store.hold(run))
            workspace = prepare(stack, store, draft)
        except UsageError:
            store.delete(run)
            shutil.rmtree(place.scratch_folder(run), ignore_errors=True)
            raise
        state = drive(store, enqueue(store, run, events), workspace, [], watcher, Host())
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
        state = State(run, store.events(run))
        first = changes(state)
        if state.status in FINAL and not first:
            return state
        if state.started and not (store.folder(run) / DRIVEN_HERE).exists():
            # A directory of the same name here would hold other files.
            raise UsageError(
                f"Run {run} works in a directory on {state.started.host}. Resume it there."
            )
        if state.status == "running":
            children.end_run(run)
        drive(store, state, prepare(stack, store, state), first, watcher, Host())
    return notify_stopped(store, state)


def notify_stopped(store: Store, state: State) -> State:
    if state.definition.spec["notify"]:
        from loopctl.run import notify

        notify.run_stopped(store, state)
    return state


def spawn(*arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Run a loopctl command as a process of its own, as in spawn("resume", run)."""
    options = {"stdout": subprocess.DEVNULL, "start_new_session": True} | options
    # -P keeps the work directory's modules from standing in for ours.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "loopctl", *arguments], stdin=subprocess.DEVNULL, **options
    )


def prepare(stack: ExitStack, store: Store, state: State) -> Workspace:
    """Take the run's directory, and raise UsageError for whatever would stop it at once."""
    definition, directory = state.definition, Path(state.created.directory)
    if state.request != "cancel" and (problems := plan.problems(definition)):
        raise UsageError("\n".join(problems))
    if not directory.is_dir():
        raise UsageError(f"The run's directory {directory} is gone.")
    resolved = plan.resolve(definition, state.created.inputs)
    workspace = stack.enter_context(place.occupy(store, state, resolved, directory))
    if resolved.confines_checks:
        _ = workspace.sandbox  # refuses where commands cannot be confined
    return workspace


def drive(
    store: Store,
    state: State,
    workspace: Workspace,
    first: Sequence[e.Event],
    watcher: Watcher,
    host: Host,
) -> State:
    owner, author = host.claim(store, state.run), place.author(state)
    (store.folder(state.run) / DRIVEN_HERE).touch()
    journal = Journal(store, state, owner)
    resolved = plan.resolve(state.definition, state.created.inputs)
    run = Run(store, journal, resolved.spec.max_agents)
    context = Context(run, resolved, workspace, run.scope)
    os.chdir(workspace.directory)  # for a graph's own Python

    def work() -> Any:
        journal.commit(
            e.RunStarted(socket.gethostname(), os.getpid(), str(workspace.directory)), *first
        )
        _warm_up(state.definition)
        host.arrive(context)
        context.snapshot(author)
        while True:
            try:
                inputs = map_text(state.created.inputs, unmask)
                return execute(replace(context, branch=Branch()), state.definition, inputs)
            except Waiting as waiting:
                if not waiting.ready():
                    raise

    with Supervisor(run, watcher) as supervisor, _heartbeat(run, owner):
        stopped = supervisor.supervise(
            work, "verified" if context.plan.spec.verify else "completed"
        )
        if stopped.status in ("failed", "cancelled") and run.undos:
            stopped = _compensate(supervisor, context, stopped)
        _close(context, stopped, host)
        supervisor.show(journal.unseen())
    return state


@contextmanager
def _heartbeat(run: Run, owner: str) -> Iterator[None]:
    """On a shared store, send logs as they grow, and stop if another machine has taken over."""
    store, earlier, is_over = run.store, len(run.state.logs), threading.Event()

    def tend() -> None:
        while not is_over.wait(TEND_EVERY):
            try:
                store.confirm(run.id, owner)
                for log in run.state.logs[earlier:]:
                    store.publish(run.id, log.file, growing=True)
            except Replaced:
                run.scope.stop(Halt("error", "internal", "Another process took the run over."))
            except OSError:
                pass  # the journal reports a store that stays away

    if store.is_shared:
        threading.Thread(target=tend, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _warm_up(definition: e.Definition) -> None:
    backends = {agent.backend for agent in plan.working_agents(definition) if agent.is_builtin}
    for backend in backends:
        from loopctl.agents.models import warm_up

        warm_up(backend)


def _compensate(supervisor: Supervisor, context: Context, stopped: e.RunStopped) -> e.RunStopped:
    from loopctl.graphs.actions import compensate

    run = context.run
    run.scope, run.closing = Scope(), None
    undone = supervisor.supervise(
        lambda: compensate(Context(run, context.plan, context.workspace, run.scope)),
        stopped.status,
        obey=False,
    )
    if undone.status not in (stopped.status, "failed"):
        return undone  # the run fails again when it is resumed, and goes on undoing
    stopped.message = f"{stopped.message} {undone.message}".strip()
    return stopped


def _close(context: Context, stopped: e.RunStopped, host: Host) -> None:
    run, state = context.run, context.state
    if stopped.status not in ("verified", "completed"):
        children.end_all()
    if host.has_files and state.snapshots:  # without a first one, no step has run
        # The verdict matters more than the last snapshot.
        with suppress(Halt, Replaced, UsageError, OSError):
            context.snapshot(place.author(state))
    stopped = host.leave(context, stopped)
    try:
        run.journal.close(stopped)
    except Halt as halt:
        state.apply(e.RunStopped(halt.status, halt.reason, halt.message))
    if state.status in FINAL:
        shutil.rmtree(context.workspace.scratch, ignore_errors=True)
