"""A run in a git worktree of its own, whose result is left as a branch."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from loopctl.check.files import roles
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.loop.setup import NEEDS_SETUP
from loopctl.process import syntax
from loopctl.run.changes import work_of
from loopctl.spec.model import Spec
from loopctl.store import Store
from loopctl.text import one_line
from loopctl.workspace import branch, redirect, worktree
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import name_some
from loopctl.workspace.paths import write_whole

RECORD = "worktree.json"  # among a run's files; it is there only if the worktree is complete


class Worktree(msgspec.Struct):
    repository: str  # the top of the user's checkout
    folder: str  # the run's directory, from there
    base: str  # the commit that the run began with
    notes: list[str] = []


def top_of(store: Store, run: str) -> Path:
    return store.home / "worktrees" / run


def recorded(store: Store, run: str) -> Worktree | None:
    file = store.folder(run) / RECORD
    return msgspec.json.decode(file.read_bytes(), type=Worktree) if file.exists() else None


def problems(spec: Spec, directory: Path) -> Iterator[str]:
    """Why this spec cannot work in a worktree of this directory."""
    try:
        checkout = worktree.checkout_of(directory)
    except UsageError as error:
        yield str(error)
        return
    if install := redirect.would_reinstall(spec.setup or "", checkout):
        yield (
            f"`setup` would point your editable install {install.name} at the worktree for good. "
            "Leave that out, as the check imports the worktree's code anyway, or make a venv first."
        )
    for check in spec.verify:
        if cause := redirect.bypass(check.run, checkout):
            yield f"The check would test the original, not the worktree: {cause}"
        starts = [word for words in syntax.calls(check.run)[:1] for word in words[:2]]
        for word in [] if spec.setup else starts:
            is_needed = roles.is_installed(word) or roles.is_check_script(word)
            is_there = not word.startswith("/") and os.path.isfile(directory / word)
            if is_needed and is_there and worktree.is_ignored(directory, word):
                yield (
                    f"The check needs {word}, which git ignores, so a worktree would lack it. "
                    "Give the loop a `setup` command that makes it, or run it from PATH."
                )


def enter(store: Store, state: State, directory: Path) -> Worktree:
    """Find the run's worktree, or make it."""
    top, record = top_of(store, state.run), recorded(store, state.run)
    if not (record and (top / ".git").exists()):
        record = record or _starting_point(store, state, directory)
        _make(store, state, record)
    (top / record.folder).mkdir(parents=True, exist_ok=True)
    return record


def remove(store: Store, run: str) -> None:
    if record := recorded(store, run):
        worktree.remove(Path(record.repository), top_of(store, run))


def deliver(store: Store, state: State, record: Worktree, notes: list[str]) -> str | None:
    """Leave the run's changes as a branch, and return its name."""
    commit = _commit_result(store, state, record, notes)
    if commit == record.base:
        notes.append("No file was changed, so no branch was made.")
        return None
    return branch.create(Path(record.repository), state.definition.name, state.run, commit)


def _starting_point(store: Store, state: State, directory: Path) -> Worktree:
    if found := list(problems(state.plan.spec, directory)):
        raise UsageError("\n".join(found))
    source = state.created.forked_from
    if source and (forked := recorded(store, source)):  # its kept steps rest on that run's files
        forked.base = _commit_result(store, State.load(store, source), forked, [])
        return forked
    checkout, notes = worktree.checkout_of(directory), list[str]()
    base = worktree.commit_uncommitted(checkout, store.home, notes)
    return Worktree(str(checkout), str(directory.relative_to(checkout)), base, notes)


def _make(store: Store, state: State, record: Worktree) -> None:
    top, file = top_of(store, state.run), store.folder(state.run) / RECORD
    file.unlink(missing_ok=True)
    worktree.add(Path(record.repository), top, record.base)
    if state.snapshots:  # it was deleted, or the run began on another machine
        store.fetch_snapshots(state.run)
        archive = Archive(store.home)
        changes = archive.changes(state.snapshots[0].tree, state.snapshots[-1].tree)
        (top / record.folder).mkdir(parents=True, exist_ok=True)
        archive.check_out(top / record.folder, {path: c.after for path, c in changes.items()})
    if "setup" in state.steps:
        file.with_name(NEEDS_SETUP).touch()
    write_whole(file, msgspec.json.encode(record))


def _commit_result(store: Store, state: State, record: Worktree, notes: list[str]) -> str:
    """A commit of the run's changes, without what its setup and its checks wrote."""
    checkout, top = Path(record.repository), top_of(store, state.run)
    changes = work_of(store, state).changes
    files = {os.path.normpath(f"{record.folder}/{p}"): c.after for p, c in changes.items()}
    with branch.index_of(checkout, record.base) as index:
        if record.folder != "." and (top / ".git").exists():
            # Snapshots do not reach there, but the check may have needed these changes.
            branch.stage_all(top, index, ".", f":(exclude,literal){record.folder}", home=store.home)
            if outside := branch.staged_paths(checkout, index, record.base):
                where = f"outside {record.folder}"
                notes.append(f"The branch also has the changes {where}: {name_some(outside)}.")
        if left_out := branch.stage_blobs(Archive(store.home), checkout, index, files):
            notes.append(f"Changes in submodules are not on the branch: {name_some(left_out)}.")
        title = one_line(state.plan.spec.title or state.definition.name, 72)
        message = f"{title}\n\nBy loopctl run {state.run}."
        return branch.commit_index(checkout, index, record.base, message)
