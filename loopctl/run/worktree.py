"""Setting a run up in a git worktree of its own. run/delivery/ hands its result over."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from loopctl.check.files import roles
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.loop.setup import NEEDS_SETUP
from loopctl.process import syntax
from loopctl.run.delivery.commits import commit_work
from loopctl.run.delivery.pull_request import Host, branch_for, choose_target, choose_target_of_fork
from loopctl.run.delivery.record import RECORD, Worktree, recorded
from loopctl.spec.model import Spec
from loopctl.store import Store
from loopctl.workspace.archive import Archive
from loopctl.workspace.copying import dependencies, redirect
from loopctl.workspace.git import summarize_paths, user_git
from loopctl.workspace.paths import write_whole
from loopctl.workspace.repository import worktree
from loopctl.workspace.repository.remotes import current_branch


def problems(spec: Spec, directory: Path) -> Iterator[str]:
    """Why this spec cannot work in a worktree of this directory. It asks no server."""
    try:
        checkout = worktree.checkout_of(directory)
        if spec.deliver == "pr":
            Host(checkout)
    except UsageError as error:
        yield str(error)
        return
    if install := redirect.would_reinstall(spec.setup or "", checkout):
        yield (
            f"`setup` would point your editable install {install.name} at the worktree for good. "
            "Leave that out, as the check imports the worktree's code anyway, or make a venv first."
        )
    for command in spec.measuring_commands:
        if cause := redirect.why_original_is_used(command, checkout):
            yield f"The check would test the original, not the worktree: {cause}"
        for script in () if spec.setup else _ignored_scripts(command, directory):
            yield (
                f"The check needs {script}, which git ignores, so a worktree would lack it. "
                "Give the loop a `setup` command that makes it, or run it from PATH."
            )


def _ignored_scripts(command: str, directory: Path) -> Iterator[str]:
    """The project's scripts that git ignores, among a command's program and first argument."""
    for word in next(iter(syntax.calls(command)), [])[:2]:
        is_needed = roles.is_check_script(word) and not roles.is_installed(word)
        is_there = not word.startswith("/") and os.path.isfile(directory / word)
        if is_needed and is_there and worktree.is_ignored(directory, word):
            yield word


def describe(spec: Spec, directory: Path) -> list[str]:
    """The launch card's lines on where a run will push."""
    checkout = worktree.checkout_of(directory)
    remote = Host(checkout).remote.name
    lines = [f"a pull request on {remote}, only if Verified"]
    if not spec.from_pr:
        listing = ("rev-list", "--count", "HEAD", "--not", f"--remotes={remote}")
        if (unpushed := user_git(checkout, *listing)) != "0":
            lines.append(f"with your commits that are not on {remote} yet: {unpushed}")
    return lines


def enter(store: Store, state: State, directory: Path) -> Worktree:
    """Find the run's worktree, or make it."""
    top, record = store.worktree_folder(state.run), recorded(store, state.run)
    if state.plan.spec.deliver == "pr" and state.request != "cancel":
        checkout = Path(record.repository) if record else worktree.checkout_of(directory)
        remote = record.target.remote if record and record.target else None
        Host(checkout, remote).require_access(branch_for(state))
    if not (record and (top / ".git").exists()):
        record = record or _starting_point(store, state, directory)
        _make(store, state, record)
    (top / record.folder).mkdir(parents=True, exist_ok=True)
    return record


def remove(store: Store, run: str) -> None:
    if record := recorded(store, run):
        worktree.remove(Path(record.repository), store.worktree_folder(run))


def _starting_point(store: Store, state: State, directory: Path) -> Worktree:
    spec, source = state.plan.spec, state.created.forked_from
    if found := list(problems(spec, directory)):
        raise UsageError("\n".join(found))
    if source and (record := recorded(store, source)):  # its kept steps rest on that run's files
        record.base = commit_work(store, State.load(store, source), record).tip
        choose_target_of_fork(state, record)
        return record
    checkout = worktree.checkout_of(directory)
    head = user_git(checkout, "rev-parse", "HEAD^{commit}")
    folder = str(directory.relative_to(checkout))
    record = Worktree(str(checkout), folder, head, head=head, users_branch=current_branch(checkout))
    if spec.deliver == "pr" or spec.from_pr:
        choose_target(state, record)
        record.base = _with_only_the_plan(store, spec, record)
    else:
        record.base = worktree.commit_uncommitted(checkout, store.home, record.notes)
    record.uncommitted = record.base if record.base != record.head else ""
    record.dependencies = dependencies.installed(checkout, record.base, spec.setup)
    return record


def _with_only_the_plan(store: Store, spec: Spec, record: Worktree) -> str:
    """The commit to start from, with none of the user's uncommitted work but a plan of tasks.

    What agents never see cannot end up in a pull request.
    """
    checkout = Path(record.repository)
    uncommitted = worktree.uncommitted_paths(checkout, store.home)
    plan = os.path.normpath(f"{record.folder}/{spec.tasks.file}") if spec.tasks else None
    if others := [path for path in uncommitted if path != plan]:
        record.notes.append(
            "Uncommitted work is never pushed, so the run does not have it: "
            f"{summarize_paths(others)}."
        )
    if not plan or plan not in uncommitted:
        return record.head
    record.notes.append(f"{plan} is not committed, so it and its ticks stay out of the branch.")
    return worktree.commit_one_file(checkout, record.head, plan, store.home)


def _make(store: Store, state: State, record: Worktree) -> None:
    top, file = store.worktree_folder(state.run), store.folder(state.run) / RECORD
    checkout = Path(record.repository)
    file.unlink(missing_ok=True)
    worktree.add(checkout, top, record.base)
    try:
        dependencies.provide(checkout, top.resolve(), record.dependencies)
    except UsageError:
        worktree.remove(checkout, top)
        raise
    if state.snapshots:  # it was deleted, or the run began on another machine
        store.fetch_snapshots(state.run)
        archive = Archive(store.home)
        changes = archive.changes(state.snapshots[0].tree, state.snapshots[-1].tree)
        (top / record.folder).mkdir(parents=True, exist_ok=True)
        archive.check_out(top / record.folder, {path: c.after for path, c in changes.items()})
    if "setup" in state.steps:
        file.with_name(NEEDS_SETUP).touch()
    write_whole(file, msgspec.json.encode(record))
