"""Where a run works: its workspace, and the lock that keeps other runs out of it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from loopctl import events as e
from loopctl.check.files import ALWAYS_WATCHED
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.errors import Halt, UsageError
from loopctl.process import children
from loopctl.process.syntax import names_in
from loopctl.run import changes
from loopctl.spec.model import Spec
from loopctl.spec.plan import Plan
from loopctl.store import Replaced, Store, Summary
from loopctl.store.locks import Locked, lock
from loopctl.workspace import swap
from loopctl.workspace.archive import Archive
from loopctl.workspace.aside import SetAside
from loopctl.workspace.base import Workspace
from loopctl.workspace.moves import Move
from loopctl.workspace.paths import write_whole
from loopctl.workspace.snapshots import Snapshots

RULES = "ignore-rules"  # among a run's files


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
    """Take the place where a run works, for as long as it is driven."""
    changes.refuse_if_pruned(state)
    if state.created.forked_from and not state.started:
        changes.refuse_if_pruned(State.load(store, state.created.forked_from))
    kind, repo = plan.spec.workspace, state.created.repo
    if not state.started and (found := problems(store, plan, directory)):
        raise UsageError("\n".join(found))
    publish = partial(store.publish, state.run) if store.is_shared else None
    workspace = replace(
        workspace_for(store, plan.definition, plan, directory, make_scratch(state.run)),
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
        own_folders = (store.folder(state.run), store.home / "worktrees" / state.run)
        swap.recover(workspace.archive, *own_folders)
        if not state.snapshots and state.request != "cancel":
            _look_at_crashes(store, directory)
        if kind == "worktree":
            workspace, notes = stack.enter_context(_in_worktree(store, state, workspace))
        snapshots = open_snapshots(store, state.run, plan.spec, workspace.directory)
        snapshots.notes += notes
        yield replace(workspace, snapshots=snapshots)


@contextmanager
def _in_worktree(
    store: Store, state: State, workspace: Workspace
) -> Iterator[tuple[Workspace, list[str]]]:
    """The same workspace in the run's worktree, and what the user should know of that."""
    from loopctl.run import worktree

    record = worktree.enter(store, state, workspace.directory)
    top = worktree.top_of(store, state.run)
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
    notify = context.plan.spec.notify
    if notify and notify.command and context.plan.confines_checks:
        from loopctl.run.notify_scripts import put_scripts_back

        with suppress(UsageError, OSError, Halt):  # that command is not confined
            put_scripts_back(context.at("notify"), notify.command)
    is_good = stopped.status in ("verified", "completed")
    if not is_good or context.plan.spec.workspace != "worktree":
        return stopped
    from loopctl.run import worktree

    store, state = context.run.store, context.state
    try:
        record = worktree.recorded(store, state.run)
        assert record
        notes: list[str] = []
        branch = worktree.deliver(store, state, record, notes)
        context.run.journal.buffer(*(e.Notice("", note) for note in notes))
        if branch:
            context.run.journal.buffer(e.Delivered(branch))
    except (UsageError, OSError, Halt) as error:
        return e.RunStopped("error", "internal", f"Cannot leave the result as a branch: {error}")
    return stopped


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
            live = [row.id for row in _overlapping(store, directory) if store.is_held(row.id)]
            user = f"run {live[0]}" if live else "another loopctl process"
            raise UsageError(
                f"{directory} is in use by {user}. Wait for it, cancel it, or use --worktree."
            ) from None
        for row in _overlapping(store, directory):
            if not store.is_held(row.id):
                children.end_run(row.id)  # a crashed run's agent may still be editing here
        swap.recover(Archive(store.home), directory)
        yield


def _look_at_crashes(store: Store, directory: Path) -> None:
    for row in _overlapping(store, directory):
        if not store.is_held(row.id) and (rules := store.folder(row.id) / RULES).exists():
            from loopctl.run import crashed

            children.end_run(row.id)
            crashed.refuse_if_tampered(store, row.id, rules)


def _overlapping(store: Store, directory: Path) -> list[Summary]:
    return [
        row
        for row in store.runs(statuses=["running"])
        if directory.is_relative_to(row.directory) or Path(row.directory).is_relative_to(directory)
        if not (store.home / "worktrees" / row.id).exists()
    ]


def scratch_folder(run: str) -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"loopctl-{run}"


def make_scratch(run: str) -> Path:
    folder = scratch_folder(run)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid() or folder.is_symlink():
        raise UsageError(f"{folder} belongs to someone else. Set TMPDIR to another folder.")
    return folder


def workspace_for(
    store: Store, definition: e.Definition, plan: Plan, directory: Path, scratch: Path
) -> Workspace:
    """A plan's workspace in a directory, with no snapshots and no lock."""
    bare = Workspace(directory, scratch, store.home, plan.spec.sandbox, SetAside(scratch))
    return bare.running(plan)


def open_snapshots(store: Store, run: str, spec: Spec, directory: Path) -> Snapshots:
    """A directory's snapshots, under the ignore rules with which the run began."""
    # The index of a directory outlives a run, but a worktree's is of no use to the next.
    folder = store.folder(run) / "snapshots" if spec.workspace == "worktree" else None
    snapshots = Snapshots(Archive(store.home), directory, folder)
    file = store.file(run, RULES)
    if not file.exists():
        write_whole(file, snapshots.gather_rules(_watched(spec), _named(spec, directory)))
        store.publish(run, RULES)
    snapshots.use_rules(file.read_bytes())
    return snapshots


def preview_files(store: Store, spec: Spec, directory: Path) -> set[str]:
    """What a run's first snapshot would hold. It needs no lock, and records nothing."""
    with tempfile.TemporaryDirectory() as folder:
        snapshots = Snapshots(Archive(store.home), directory, Path(folder))
        snapshots.use_rules(snapshots.gather_rules(_watched(spec), _named(spec, directory)))
        return snapshots.preview()


def _watched(spec: Spec) -> list[str]:
    globs = [glob for glob in spec.protect if glob != "auto" and not glob.startswith("!")]
    return [*ALWAYS_WATCHED, *globs]


def _named(spec: Spec, directory: Path) -> list[str]:
    """The files that the checks name, which are recorded even if git ignores them."""
    words = {word for check in spec.verify for word in names_in(check.run)}
    paths = (os.path.normpath(word) for word in words)
    return [
        path
        for path in paths
        if not path.startswith(("/", "..", ".git/", ".venv/", "node_modules/"))
        and os.path.isfile(directory / path)
        and (directory / path).resolve() == directory / path
    ]


def author(state: State) -> Literal["run", "check", "user"]:
    """Who to credit with the changes that a run's last snapshot does not have yet."""
    if state.status not in ("running", "crashed") or not state.snapshots:
        return "user"
    step = state.open.get(state.logs[-1].key) if state.logs else None
    return "check" if step and step.kind in ("check", "setup") else "run"
