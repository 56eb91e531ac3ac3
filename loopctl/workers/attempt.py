"""The process in which a worker drives one run, in a fresh clone.

Started as `python -m loopctl.workers RUN JOB STALL`. Its stdin gives the database's URL, which so
stays out of the environment, and then stays open for as long as the worker lives.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NoReturn

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.journal import append_to_idle_run
from loopctl.engine.keys import parent
from loopctl.engine.state import State
from loopctl.errors import Halt, UsageError
from loopctl.process import children
from loopctl.process.secrets import mask
from loopctl.run import drive, lifecycle, remote
from loopctl.run.delivery import as_stopped
from loopctl.run.lifecycle import Need, need_of
from loopctl.store import DATABASE_URL, Replaced, Store, open_store
from loopctl.store.fleet import Fleet, owner_for
from loopctl.workers import delivery, scripts
from loopctl.workers.folders import private_paths, scripts_folder
from loopctl.workers.submit import CLONE, definitions
from loopctl.workspace.base import Workspace
from loopctl.workspace.git import GitError
from loopctl.workspace.repository import clones

EXIT_REPLACED = os.EX_TEMPFAIL  # the exit code of a process that was replaced or cut off


class Attempt(drive.Machine):
    has_files = False

    def __init__(self, fleet: Fleet, run: str, job: int) -> None:
        self.fleet, self.store, self.run, self.job = fleet, fleet.store, run, job
        self.owner = owner_for(job)
        self.folder = self.store.home.parent

    def work(self) -> None:
        store = self.store
        with store.hold(self.run, self.job), ExitStack() as stack:
            store.confirm(self.run, self.owner)
            store.owners[self.run] = self.owner
            self.fleet.begin(self.run, self.job)
            state = lifecycle.load_undriven(store, self.run)
            if need_of(state) is Need.NOTHING:
                return
            try:
                workspace = drive.prepare(stack, store, state, self)
            except (UsageError, OSError) as error:
                stopped = drive.could_not_start(error, f"On {os.uname().nodename}:")
                append_to_idle_run(store, state, stopped, owner=self.owner)
            else:
                drive.drive(store, state, workspace, [], lambda *_: None, self)
            store.confirm(self.run, self.owner)
            if state.status != "queued":
                drive.notify_stopped(store, state)

    def occupy(self, stack: ExitStack, store: Store, state: State) -> Workspace:
        assert state.created.repo
        self.repo, clone = state.created.repo, self.folder / CLONE
        clones.make(self.repo.url, clone)
        self.start = delivery.starting_point(store, state, clone)
        clones.check_out(clone, self.start.base, state.created.at)
        scripts.unpack(self.repo, scripts_folder(self.folder))
        self._relocate(state)
        workspace = super().occupy(stack, store, state)
        return replace(workspace, hidden=(*workspace.hidden, *private_paths(self.folder)))

    def _relocate(self, state: State) -> None:
        """Point the run's paths at this attempt's folder. What is stored stays as it is."""

        def here(path: str | None) -> str | None:
            is_cloned = path and path.startswith(f"{CLONE}/")
            return path and str((self.folder if is_cloned else scripts_folder(self.folder)) / path)

        state.created.directory = str(self.folder / CLONE)
        for definition in definitions(state.definition):
            definition.path, definition.entry = here(definition.path), here(definition.entry)

    def claim(self, store: Store, run: str) -> str:
        return self.owner  # it was made the owner when the job was queued

    def before_first_step(self, context: Context) -> None:
        """Bring the clone to where the run was: what `setup` installed, then the run's files."""
        state, snapshots = context.state, context.workspace.snapshots
        for note in self.start.notes:
            context.notice_once(note)
        if state.request != "cancel":
            self._set_up_again(context)
        if snapshots and state.snapshots:
            stand_ins = self.store.fetch_snapshots(self.run)
            try:
                now = snapshots.take(after_check=True)  # what `setup` wrote counts as a check's
                snapshots.note_set_up()
                changes = snapshots.archive.changes(now, state.snapshots[-1].tree)
                files = {
                    path: blob and blob._replace(id=stand_ins.get(blob.id, blob.id))
                    for path, (_, blob) in changes.items()
                }
                snapshots.archive.check_out(snapshots.directory, files)
                snapshots.record_too(files)
            except GitError as error:
                raise UsageError(
                    "This worker's checkout differs from the one that the run began with, as with "
                    f"other line endings or filters, so its files cannot be restored: {error}"
                ) from None
        self.has_files = True

    def _set_up_again(self, context: Context) -> None:
        """Run `setup` again in a new clone, before the run's changes are put in.

        It is not confined, so it must not run code that agents have edited.
        """
        state = context.state
        if context.workspace.snapshots:
            context.workspace.snapshots.take()  # the originals of whatever `setup` changes
        for step in list(state.steps.values()):
            caller = state.steps.get(parent(step.key))
            is_needed = caller is None or caller.status != "done"
            if step.kind == "setup" and step.status == "done" and is_needed:
                workspace = context.workspace
                for loop in state.plan.with_children():
                    if loop.spec.setup == step.label and loop.definition.path:
                        folder = {"LOOPCTL_LOOP_DIR": str(Path(loop.definition.path).parent)}
                        workspace = replace(workspace, variables=workspace.variables | folder)
                output = replace(context, workspace=workspace, key=step.key).shell(step.label)
                if output.exit_code:
                    message = f"In a new clone, the setup command exited with {output.exit_code}."
                    raise Halt("error", "check_unrunnable", message, step.key)

    def deliver(self, context: Context, stopped: e.RunStopped) -> e.RunStopped:
        if stopped.signalled and context.state.request != "pause":
            return e.RunStopped("queued", None, "Its worker is stopping, and handed it back.")
        if stopped.status == "verified" and self.repo.push:
            try:
                final = as_stopped(context.state, stopped)
                delivery.deliver(context, final, self.start, self.owner)
            except (UsageError, OSError, Halt, Replaced) as error:
                return e.RunStopped(
                    "error", "not_delivered", f"Verified, but not delivered. {error}"
                )
        return stopped

    def watch(self, worker_pipe: BinaryIO, stall: float) -> None:
        """Exit as soon as the run may belong to another worker.

        Each condition has its own thread.
        """

        def worker_dies() -> None:
            worker_pipe.read()

        def replaced() -> None:
            with suppress(Replaced, OSError):
                while True:
                    self.store.confirm(self.run, self.owner)
                    time.sleep(min(1, stall / 5))

        def cut_off() -> None:
            while time.monotonic() - self.store.connection.last_contact < stall:
                time.sleep(0.2)

        def exit_when(returns: Callable[[], None]) -> None:
            returns()
            self.exit_as_replaced()

        for event in (worker_dies, replaced, cut_off):
            threading.Thread(target=exit_when, args=[event], daemon=True).start()

    def exit_as_replaced(self) -> NoReturn:
        self.store.resigned = True  # first, or the agents' end would be recorded as their crash
        children.end_all()
        os._exit(EXIT_REPLACED)


def main(run: str, job: str, stall: str) -> NoReturn:
    worker_pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.environ[DATABASE_URL] = worker_pipe.readline().decode().strip()
    mask("")  # learns the secrets while this one is among them
    try:
        attempt = Attempt(remote.fleet_of(open_store()), run, int(job))
    except UsageError as error:
        print(mask(str(error)), file=sys.stderr)
        time.sleep(1)  # the job comes straight back, and the server may be out of connections
        sys.exit(EXIT_REPLACED)
    del os.environ[DATABASE_URL]
    attempt.watch(worker_pipe, float(stall))
    try:
        attempt.work()
    except (Replaced, ConnectionError):
        attempt.exit_as_replaced()
    sys.stdout.flush()
    os._exit(0)  # a graph's own threads must not keep the worker's seat
