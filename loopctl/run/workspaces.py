"""Where a run works: its workspace, and the lock that keeps other runs out of it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.errors import Halt, UsageError
from loopctl.process import children
from loopctl.process.sandbox import restore
from loopctl.run import recording
from loopctl.run.history import changes
from loopctl.spec.plan import Plan
from loopctl.store import Replaced, Store, Summary
from loopctl.store.locks import Locked, lock
from loopctl.workspace import inventory, manifest
from loopctl.workspace.archive import Archive
from loopctl.workspace.base import FORGE_TOKENS, Workspace
from loopctl.workspace.copying.moves import Move, moves_in
from loopctl.workspace.paths import overlap
from loopctl.workspace.restoring import swap
from loopctl.workspace.restoring.aside import SetAside


class DirectoryInUse(UsageError):
    """Another run works in the directory. Unlike other refusals, waiting is enough to mend it."""


def problems(store: Store, plan: Plan, directory: Path) -> list[str]:
    """Why the plan's workspace cannot work in this directory. It changes nothing."""
    kind = plan.spec.workspace
    if kind != "none" and directory == store.home.resolve():
        return [f"{directory} holds loopctl's own state. Set LOOPCTL_HOME elsewhere."]
    if kind != "worktree":
        return []
    from loopctl.run import worktree

    return list(worktree.problems(plan.spec, directory))


@contextmanager
def occupy(store: Store, state: State, plan: Plan, directory: Path) -> Iterator[Workspace]:
    """Lock the run's directory or make its worktree, and yield its workspace."""
    changes.refuse_if_pruned(state)
    if state.created.forked_from and not state.started:
        changes.refuse_if_pruned(State.load(store, state.created.forked_from))
    kind, repo = plan.spec.workspace, state.created.repo
    if not state.started and (found := problems(store, plan, directory)):
        raise UsageError("\n".join(found))
    publish = partial(store.publish, state.run) if store.is_shared else None
    workspace = replace(
        workspace_for(store, plan, directory, make_scratch(state.run)),
        aside=SetAside(store.folder(state.run), publish),
        delivers_branch=kind == "worktree" or bool(repo and repo.push),
    )
    if kind == "none":
        yield workspace
        return
    with ExitStack() as stack:
        notes: list[str] = []
        if kind == "here":
            stack.enter_context(directory_lock(store, directory))
        own_folders = (store.folder(state.run), store.worktree_folder(state.run))
        swap.recover(workspace.archive, *own_folders)
        if plan.confines_checks:
            notes += _put_locked_files_back(store, state, directory)
        if not state.snapshots and state.request != "cancel":
            _refuse_after_tampering(store, directory)
        if kind == "worktree":
            workspace, own_notes = stack.enter_context(_in_worktree(store, state, workspace))
            notes += own_notes
        # A directory that is itself a copy, as for a trial, holds nothing that could be lost.
        if recording.is_in_place(state) and directory not in (x.copy for x in moves_in(os.environ)):
            stack.enter_context(manifest.lock_inventory(manifest.folder_of(store.home, directory)))
            workspace = replace(workspace, inventory=inventory.Inventory(store.home, directory))
        snapshots = recording.open_snapshots(store, state.run, plan.spec, workspace.directory)
        snapshots.notes += notes
        yield replace(workspace, snapshots=snapshots)


@contextmanager
def _in_worktree(
    store: Store, state: State, workspace: Workspace
) -> Iterator[tuple[Workspace, list[str]]]:
    """The same workspace in the run's worktree, and what the user should know of that."""
    from loopctl.run import worktree

    record = worktree.enter(store, state, workspace.directory)
    top = store.worktree_folder(state.run)
    moved = workspace.moved(Move(Path(record.repository), top))
    variables = moved.variables | {"LOOPCTL_ORIGINAL": str(workspace.directory)}
    try:
        # The rest of the worktree lies in loopctl's state, which confined commands cannot reach.
        yield replace(moved, variables=variables, writable=(top,)), record.notes
    except UsageError:
        if not store.length(state.run):  # no run was made
            worktree.remove(store, state.run)
        raise


def deliver(context: Context, stopped: e.RunStopped) -> e.RunStopped:
    """Hand the work over, just before the run's last event."""
    for leave in reversed(list(context.run.on_stop.values())):
        with suppress(UsageError, OSError, Halt, Replaced):  # the stop itself matters more
            leave(stopped.status == "cancelled")
    if context.plan.confines_checks:
        _put_unconfined_scripts_back(context)
    if context.plan.spec.workspace != "worktree":
        return stopped
    from loopctl.run import delivery

    return delivery.deliver(context, stopped)


def _put_unconfined_scripts_back(context: Context) -> None:
    """Take back agents' edits to what `notify` and `for_each` run, as nothing confines those."""
    notify, schedule = context.plan.spec.notify, context.plan.spec.schedule
    commands = [notify.command if notify else None, schedule.for_each if schedule else None]
    for command in filter(None, commands):
        from loopctl.run.notify_scripts import put_scripts_back

        with suppress(UsageError, OSError, Halt):
            put_scripts_back(context.at("notify"), command)


@contextmanager
def directory_lock(store: Store, directory: Path) -> Iterator[None]:
    """Keep other runs out of a directory, the folders inside it and those around it."""
    with ExitStack() as stack:
        try:
            with Archive(store.home).in_use():  # or `prune` might delete one as it is opened
                for folder in (directory, *directory.parents):
                    path = store.home / "locks" / "directories" / e.digest(os.fsencode(folder))
                    stack.enter_context(lock(path, shared=folder != directory))
        except Locked:
            live = [row.id for row in _runs_in_or_around(store, directory) if store.is_held(row.id)]
            user = f"run {live[0]}" if live else "another loopctl process"
            cause = f"{directory} is in use by {user}. Wait for it, cancel it, or"
            raise DirectoryInUse(
                f"{cause} use --worktree.", without_flags=f"{cause} launch it in a worktree."
            ) from None
        for row in _runs_in_or_around(store, directory):
            if not store.is_held(row.id):
                children.end_run(row.id)  # a crashed run's agent may still be editing here
        swap.recover(Archive(store.home), directory)
        yield


def _put_locked_files_back(store: Store, state: State, directory: Path) -> list[str]:
    """Do what a crash skipped at a command's end, and return what the user should know of it."""
    restored = restore.recover(store.home, directory, store.worktree_folder(state.run))
    notes = list(restored.notices(store.home))
    if not state.started and state.definition.path in restored.put_back:
        raise UsageError(" ".join([*notes, "The loop was read before that, so start it again."]))
    return notes


def _refuse_after_tampering(store: Store, directory: Path) -> None:
    """Raise if a run crashed here and the files that define its check have changed since."""
    for row in _runs_in_or_around(store, directory):
        if not store.is_held(row.id) and (rules := store.folder(row.id) / recording.RULES).exists():
            from loopctl.run import crashed

            children.end_run(row.id)
            crashed.refuse_if_tampered(store, row.id, rules)


def _runs_in_or_around(store: Store, directory: Path) -> list[Summary]:
    return [
        row
        for row in store.runs(statuses=["running"])
        if overlap(directory, Path(row.directory))
        if not store.worktree_folder(row.id).exists()
    ]


def scratch_folder(run: str) -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"loopctl-{run}"


def make_scratch(run: str) -> Path:
    folder = scratch_folder(run)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid() or folder.is_symlink():
        raise UsageError(f"{folder} belongs to someone else. Set TMPDIR to another folder.")
    return folder


def workspace_for(store: Store, plan: Plan, directory: Path, scratch: Path) -> Workspace:
    """A plan's workspace in a directory, with no snapshots and no lock."""
    bare = Workspace(directory, scratch, store.home, plan.spec.sandbox, SetAside(scratch))
    if plan.spec.deliver == "pr" or plan.definition.source:
        bare = replace(bare, withheld=FORGE_TOKENS.difference(plan.spec.sandbox.pass_env))
    return bare.running(plan)
