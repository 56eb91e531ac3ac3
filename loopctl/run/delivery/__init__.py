"""Handing a worktree's result over: as a branch, and as a pull request if one is asked for."""

import copy
from pathlib import Path

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.errors import SUCCEEDED, Halt, UsageError
from loopctl.run.delivery import proposals
from loopctl.run.delivery.commits import commit_milestones, commit_work
from loopctl.run.delivery.record import Worktree, recorded
from loopctl.run.delivery.users_work import without_users_work
from loopctl.workspace.copying import dependencies
from loopctl.workspace.repository import branch

NO_CHANGE = "No file was changed, so no branch was made."


def deliver(context: Context, stopped: e.RunStopped) -> e.RunStopped:
    """Leave the branch, and open a pull request if asked.

    Return `stopped`, or an error in its place.
    """
    store, state = context.run.store, as_stopped(context.state, stopped)
    is_good = stopped.status in SUCCEEDED
    if not (record := recorded(store, state.run)):
        return stopped
    try:
        delivered = leave_branch(context, state, record) if is_good or state.milestones else None
    except (UsageError, OSError, Halt) as error:
        message = f"Cannot leave the result as a branch: {error}"
        return e.RunStopped("error", "internal", message) if is_good else stopped
    if delivered and stopped.status == "verified" and state.plan.spec.deliver == "pr":
        try:
            context.run.journal.commit(e.Proposed(proposals.send(state, record, delivered)))
        except (UsageError, OSError, Halt) as error:
            message = f"Verified, but the pull request was not opened or updated. {error}"
            return e.RunStopped("error", "not_delivered", message)
    if is_good or stopped.status == "cancelled":
        dependencies.discard(store.worktree_folder(state.run), record.dependencies, store.home)
    return stopped


def as_stopped(state: State, stopped: e.RunStopped) -> State:
    """The state as it will be once the stop is recorded."""
    final = copy.copy(state)
    final.status, final.stopped = stopped.status, stopped
    return final


def leave_branch(context: Context, state: State, record: Worktree) -> e.Delivered | None:
    """Point the run's branch at its commits. A run that did not succeed has only its milestones."""
    is_good = state.status in SUCCEEDED
    commits = (commit_work if is_good else commit_milestones)(context.run.store, state, record)
    has_changes, is_mixed = commits.tip != record.base, False
    if has_changes and record.uncommitted:
        commits, is_mixed = without_users_work(context, state, record, commits)
    for note in commits.notes:
        context.notice_once(note)
    if not has_changes or (commits.tip == record.head and not is_mixed):
        context.notice_once(NO_CHANGE)
        return None
    name = branch.create(Path(record.repository), state.definition.name, state.run, commits.tip)
    delivered = e.Delivered(name, commits.tip, is_mixed)
    known = state.commits.items()
    new = [e.Committed(*pair) for pair in commits.by_milestone.items() if pair not in known]
    context.run.journal.commit(*new, delivered)
    return delivered
