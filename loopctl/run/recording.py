"""Recording a run's directory when its driver starts and stops, and after a crash."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopctl import events as e
from loopctl.check.files import ALWAYS_WATCHED
from loopctl.engine.context import Context
from loopctl.engine.journal import append_from_outside
from loopctl.engine.state import State
from loopctl.engine.writers import likeliest_author
from loopctl.errors import Halt, UsageError
from loopctl.process.syntax import names_in
from loopctl.run.history.changes import Unrecorded
from loopctl.spec.model import Spec
from loopctl.store import Replaced, Store
from loopctl.text import summarize_names
from loopctl.workspace import heartbeat
from loopctl.workspace.archive import Archive
from loopctl.workspace.copy_limits import describe_unkept
from loopctl.workspace.git import summarize_paths
from loopctl.workspace.heartbeat import Span
from loopctl.workspace.inventory import Inventory
from loopctl.workspace.ledger import Ledger
from loopctl.workspace.paths import is_direct, parents, write_whole
from loopctl.workspace.repository.git_backup import GitBackup
from loopctl.workspace.scan import changed_at
from loopctl.workspace.snapshots import Snapshots, folder_of

RULES = "ignore-rules"  # among a run's files
OUTPUTS_OF_LOOPS = "loop-outputs"  # in loopctl's state


def is_in_place(state: State) -> bool:
    """Whether the run works in the user's own directory."""
    return state.plan.spec.workspace == "here" and not state.created.repo


def open_snapshots(store: Store, run: str, spec: Spec, directory: Path) -> Snapshots:
    """A directory's snapshots, under the ignore rules with which the run began."""
    snapshots = Snapshots(
        Archive(store.home), directory, _index_folder(store, run, spec, directory)
    )
    if spec.workspace == "worktree":
        snapshots.outputs.share(store.home / OUTPUTS_OF_LOOPS / e.digest(spec.name))
    file = store.file(run, RULES)
    if not file.exists():
        write_whole(file, _gather_rules(snapshots, spec))
        store.publish(run, RULES)
    snapshots.use_rules(file.read_bytes())
    return snapshots


def preview_files(store: Store, spec: Spec, directory: Path, run: str | None = None) -> set[str]:
    """What a first snapshot would hold. It needs no lock, and records no file.

    A `run` that is about to start in this directory keeps the ignore rules that are gathered here.
    """
    with tempfile.TemporaryDirectory() as folder:
        snapshots = Snapshots(Archive(store.home), directory, Path(folder))
        snapshots.use_rules(rules := _gather_rules(snapshots, spec))
        if run:
            store.folder(run).mkdir(parents=True, exist_ok=True)
            write_whole(store.folder(run) / RULES, rules)
        return snapshots.preview()


def author_since_last_snapshot(state: State) -> e.Author:
    """Who, by the journal, made the changes since the last snapshot."""
    if state.status not in ("running", "crashed") or not state.snapshots:
        return "user"
    step = state.open.get(state.logs[-1].key) if state.logs else None
    return "check" if step and step.kind in ("check", "setup") else "run"


def begin(context: Context, author: e.Author) -> None:
    """Record the directory before a driver's first step.

    `author` made the changes since the last snapshot.
    """
    state, workspace = context.state, context.workspace
    if not (snapshots := workspace.snapshots):
        return
    folder, snapshots.began = context.run.store.folder(state.run), state.created.at
    if state.snapshots and not state.created.repo:
        snapshots.record_too(_files_written(snapshots.archive, state))
    if author != "user" and is_in_place(state):
        for snapshot in _after_crash(snapshots, state, folder):
            context.record(snapshot)
    else:
        context.snapshot(author)
    checkouts = [workspace.moves[0].original] if workspace.moves else []
    if inventory := workspace.inventory:
        if unkept := inventory.open(folder, snapshots.files, len(state.snapshots)):
            context.notice_once(describe_unkept(unkept))
        snapshots.users_files = inventory.files()
        checkouts = sorted({workspace.directory, *inventory.repositories})
    for checkout in _git_backup(context).open(checkouts, in_place=bool(inventory)):
        context.notice_once(f"No backup of the git repository of {checkout} could be made.")


def end(context: Context) -> None:
    """Record what a driver leaves. The verdict matters more, so a failure here is passed over."""
    if not context.state.snapshots:  # without a first one, no step has run
        return
    with suppress(Halt, Replaced, UsageError, OSError):
        context.snapshot(_current_author(context))


def close(context: Context) -> None:
    """Finish the ledger and the backup of git, once nothing more will be changed."""
    state, workspace = context.state, context.workspace
    advice = f"`loopctl undo {state.run}` can bring that back."
    with suppress(Halt, Replaced, UsageError, OSError):
        if workspace.inventory and workspace.snapshots:
            with workspace.snapshots.lock:
                workspace.inventory.close(workspace.snapshots.files)
            if names := summarize_paths(Ledger(context.run.store.folder(state.run)).replaced()):
                context.notice_once(
                    f"Changed or deleted during the run, and in no patch: {names}. {advice}"
                )
        if lost := _git_backup(context).close():
            context.notice(f"Removed from git during the run: {summarize_names(lost)}. {advice}")


def _git_backup(context: Context) -> GitBackup:
    workspace, folder = context.workspace, context.run.store.folder(context.run.id)
    watch = workspace.inventory.git_watch if workspace.inventory else None
    return GitBackup(workspace.home, folder, watch)


@contextmanager
def writing_heartbeat(context: Context) -> Iterator[None]:
    """Keep a heartbeat, by which the changes before a crash can be told from those after it."""

    def current() -> Span | None:
        if not (inventory and inventory.is_open):  # the last driver's beat is still needed
            return None
        count, author = len(context.state.snapshots), _current_author(context)
        return Span(author, context.state.round, count, count) if author != "user" else None

    if not (inventory := context.workspace.inventory):
        yield
        return
    with heartbeat.writing_beats(context.run.store.folder(context.run.id), current):
        yield


def settle_crash(store: Store, state: State) -> None:
    """Record what a crashed run left. The caller holds the run and its directory's lock."""
    directory, folder = Path(state.directory), store.folder(state.run)
    snapshots = open_snapshots(store, state.run, state.plan.spec, directory)
    snapshots.record_too(_files_written(snapshots.archive, state))
    for snapshot in _after_crash(snapshots, state, folder):
        store.publish_snapshot(state.run, snapshot.tree, state.snapshots[-1].tree)
        append_from_outside(store, state.run, snapshot)
        state.apply(snapshot)
    Inventory(store.home, directory).close_after_crash(snapshots.files)
    heartbeat.clear(folder)


def unrecorded(store: Store, state: State, archive: Archive) -> Unrecorded:
    """The changes since a live or crashed run's last snapshot, found without any lock.

    No event is stored, so the trees last only as long as `archive` does.
    """
    if not _may_have_unrecorded_changes(store, state):
        return Unrecorded()
    directory, folder = Path(state.directory), store.folder(state.run)
    with _private_snapshots(store, state, archive) as snapshots:
        snapshots.record_too(_files_written(archive, state))
        live, count = None, len(state.snapshots)
        if state.status == "crashed" and is_in_place(state):
            found = _after_crash(snapshots, state, folder)
        else:
            live = Span(author_since_last_snapshot(state), state.round, count, count + 1)
            found = [
                e.Snapshot(snapshots.take(after_check=live.by == "check"), live.by, live.round)
            ]
    inventory = Inventory(store.home, directory)
    is_ours = inventory.belongs_to(folder)
    return Unrecorded(found, inventory.unrecorded_entries(snapshots.files, live) if is_ours else [])


def pending_paths(store: Store, state: State) -> set[str]:
    """The files that a live run's agents have changed since its last snapshot. None is stored."""
    if not _may_have_unrecorded_changes(store, state):
        return set()
    if author_since_last_snapshot(state) == "check":
        return set()
    with _private_snapshots(store, state, Archive(store.home)) as snapshots:
        return snapshots.pending(state.snapshots[-1].tree)


def _may_have_unrecorded_changes(store: Store, state: State) -> bool:
    is_here = not state.created.repo and (store.folder(state.run) / RULES).exists()
    is_open = state.status in ("running", "crashed") and bool(state.snapshots)
    return is_open and is_here and Path(state.directory).is_dir()


@contextmanager
def _private_snapshots(store: Store, state: State, archive: Archive) -> Iterator[Snapshots]:
    """A run's snapshots on a copy of their index, which needs no lock."""
    directory = Path(state.directory)
    with tempfile.TemporaryDirectory() as own:
        cache = _index_folder(store, state.run, state.plan.spec, directory)
        for name in ("index", "ignore", "outputs"):
            with suppress(FileNotFoundError):
                shutil.copy2(cache / name, own)
        snapshots = Snapshots(archive, directory, Path(own))
        snapshots.use_rules((store.folder(state.run) / RULES).read_bytes())
        yield snapshots


def ids_in_open_inventory(store: Store, state: State) -> set[str]:
    """The copies that the ledger of a live or crashed run has yet to take over."""
    if state.status not in ("running", "crashed"):
        return set()
    inventory = Inventory(store.home, Path(state.directory))
    return inventory.copies.ids() if inventory.belongs_to(store.folder(state.run)) else set()


def _current_author(context: Context) -> e.Author:
    """Who may have changed the directory since a live run's last snapshot."""
    state, writers = context.state, context.run.writers.seen()
    if state.definition.graph and not writers:  # its own code may write at any time
        return "run"
    author = likeliest_author(writers)
    return author_since_last_snapshot(state) if author == "run" else author


def _after_crash(snapshots: Snapshots, state: State, run_folder: Path) -> list[e.Snapshot]:
    """Snapshots of what a crashed run left: the changes from while it was alive, then the rest."""
    last, now = state.snapshots[-1], snapshots.take()
    beat, found = heartbeat.last_beat(run_folder), []
    if beat and beat.snapshots_before == len(state.snapshots):
        archive, directory = snapshots.archive, snapshots.directory
        known_folders = {folder for path in archive.files(last.tree) for folder in parents(path)}

        def came_before_crash(path: str) -> bool:
            moment = changed_at(directory, path)
            # A file keeps its times when its folder is moved, and only the folder's show that.
            is_fresh = moment >= last.at * 1e9
            folders = (x for x in parents(path) if not (is_fresh and x in known_folders))
            return max([moment, *(changed_at(directory, x) for x in folders)]) < beat.end_ns

        changes = archive.changes(last.tree, now)
        own = {path: change.after for path, change in changes.items() if came_before_crash(path)}
        # What replaced a file or a folder is known only if the removal is.
        removed = {path for path in changes.keys() - own.keys() if changes[path].before}
        blocked = removed | {folder for path in removed for folder in parents(path)}
        own = {
            path: blob
            for path, blob in own.items()
            if not blob or (path not in blocked and removed.isdisjoint(parents(path)))
        }
        if own:
            found.append(e.Snapshot(archive.tree_with(last.tree, own), beat.by, state.round))
    if now != (found[-1] if found else last).tree:
        found.append(e.Snapshot(now, "unknown", state.round))
    return found


def _files_written(archive: Archive, state: State) -> list[str]:
    """Some of these may be ignored, and recorded only because an agent told git to add them."""
    changes = archive.changes(state.snapshots[0].tree, state.snapshots[-1].tree)
    return [path for path, change in changes.items() if change.after]


def _index_folder(store: Store, run: str, spec: Spec, directory: Path) -> Path:
    if spec.workspace == "worktree":  # its index is of no use to the next run
        return store.folder(run) / "snapshots"
    return folder_of(Archive(store.home), directory)


def _gather_rules(snapshots: Snapshots, spec: Spec) -> bytes:
    return snapshots.gather_rules(
        [*ALWAYS_WATCHED, *spec.locked_globs], _named(spec, snapshots.directory)
    )


def _named(spec: Spec, directory: Path) -> list[str]:
    """A plan of tasks and the files that the checks name, recorded even if git ignores them."""
    words = {word for command in spec.measuring_commands for word in names_in(command)}
    words |= {spec.tasks.file} if spec.tasks else set()
    paths = (os.path.normpath(word) for word in words)
    return [
        path
        for path in paths
        if not path.startswith(("/", "..", ".git/", ".venv/", "node_modules/"))
        and os.path.isfile(directory / path)
        and is_direct(directory / path)
    ]
