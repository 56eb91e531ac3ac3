"""Handing a submitted run's result over from its clone: as a pushed branch, or a pull request."""

from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run.delivery import NO_CHANGE, proposals
from loopctl.run.delivery.commits import commit_work
from loopctl.run.delivery.pull_request import Host, branch_for, choose_target, choose_target_of_fork
from loopctl.run.delivery.record import Worktree
from loopctl.run.delivery.secrets import refuse_secrets
from loopctl.store import Store
from loopctl.workspace.git import GitError, user_git
from loopctl.workspace.paths import write_whole
from loopctl.workspace.repository import branch, clones
from loopctl.workspace.repository.remotes import Remote

RECORD = "clone.json"  # among a run's files: what the first worker settled, for those after it
WHOLE_RUN = ""  # as a milestone's key, it stands for the last commit


def starting_point(store: Store, state: State, clone: Path) -> Worktree:
    """Which commit the work builds on, and where it is to go. It raises for a missing login."""
    spec, repo = state.plan.spec, state.created.repo
    assert repo
    is_cancelled = state.request == "cancel"
    if spec.deliver == "pr" and not is_cancelled:
        Host(clone).require_access(branch_for(state))
    pinned = Worktree(str(clone), ".", repo.commit, head=repo.commit)
    if not (spec.deliver == "pr" or spec.from_pr):
        return pinned
    if record := _recorded(store, state.run, clone):
        return record
    if record := _inherited(store, state, clone):
        choose_target_of_fork(state, record)
    elif is_cancelled:
        return pinned
    else:
        record = pinned
        record.users_branch = clones.branch_named(clone, repo.ref)
        choose_target(state, record)
        record.base = record.head
    write_whole(store.folder(state.run) / RECORD, msgspec.json.encode(record))
    store.publish(state.run, RECORD)
    return record


def _recorded(store: Store, run: str, clone: Path) -> Worktree | None:
    if not (file := store.file(run, RECORD)).exists():
        return None
    record = msgspec.json.decode(file.read_bytes(), type=Worktree)
    return msgspec.structs.replace(record, repository=str(clone))


def _inherited(store: Store, state: State, clone: Path) -> Worktree | None:
    """For a fork, the source run's starting point, on which its kept steps rest."""
    if not (source := state.created.forked_from):
        return None
    return _recorded(store, source, clone) or _inherited(store, State.load(store, source), clone)


def deliver(context: Context, state: State, record: Worktree, owner: str) -> None:
    """Push a Verified run's work. Any worker can repeat this, from wherever another was cut off."""
    store, journal, clone = context.run.store, context.run.journal, Path(record.repository)
    assert state.created.repo
    if store.fetch_snapshots(state.run):  # what is here may not be what the check saw
        raise UsageError("A file held another worker's secret, and was restored without it.")
    user_git(clone, "config", f"remote.{clones.REMOTE}.url", state.created.repo.url)
    if (commit := _commit(context, state, record)) == record.base:
        context.notice_once(NO_CHANGE)
        return
    store.confirm(state.run, owner)
    if state.plan.spec.deliver == "pr":
        assert record.target
        delivered = e.Delivered(record.target.branch, commit)
        journal.commit(delivered, e.Proposed(proposals.send(state, record, delivered)))
    else:
        refuse_secrets(clone, record.head, commit)
        name = branch.name_for(state.definition.name, state.run)
        journal.commit(e.Delivered(name, push_once(clone, commit, name)))


def _commit(context: Context, state: State, record: Worktree) -> str:
    """The work as commits. Those that an earlier worker pushed are kept.

    Another name or time zone gives other ids, and a pull request would not be known by them.
    """
    commits = commit_work(context.run.store, state, record)
    for note in commits.notes:
        context.notice_once(note)
    clone, earlier = Path(record.repository), state.commits.get(WHOLE_RUN)
    if earlier and clones.fetch(clone, earlier) and not branch.changes(clone, earlier, commits.tip):
        return earlier
    made = commits.by_milestone | {WHOLE_RUN: commits.tip}
    context.run.journal.commit(*(e.Committed(*pair) for pair in made.items()))
    return commits.tip


def push_once(clone: Path, commit: str, name: str) -> str:
    """Create a branch, and return its commit. A replaced worker may have just made the same one."""
    remote = Remote(clone, clones.REMOTE)
    try:
        remote.push(commit, name, replaces="")
    except GitError:
        theirs = remote.branches().tips.get(name)
        if not (theirs and clones.fetch(clone, theirs)) or branch.changes(clone, theirs, commit):
            raise
        return theirs
    return commit
