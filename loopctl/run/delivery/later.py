"""What can be done with a worktree's result once its run has ended."""

from pathlib import Path

from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from loopctl.engine.state import State
from loopctl.errors import SUCCEEDED, UsageError
from loopctl.process.secrets import learn_env_files
from loopctl.run import workspaces
from loopctl.run.delivery import proposals
from loopctl.run.delivery.commits import Commits, commit_milestones, commit_rest
from loopctl.run.delivery.record import Worktree, recorded
from loopctl.run.history.changes import refuse_if_pruned
from loopctl.store import Store
from loopctl.workspace.git import GitError, git, printable_paths, user_git
from loopctl.workspace.repository import branch


def apply(store: Store, state: State) -> list[str]:
    """Make the run's changes in the user's files, all or none. Return their paths."""
    record, _ = _result(store, state)
    checkout, start = Path(record.repository), record.uncommitted or record.head or record.base
    if state.status in SUCCEEDED:  # only the files count, so one commit will do
        tip = commit_rest(store, state, record, Commits(record.base, {}, [])).tip
    else:
        tip = commit_milestones(store, state, record).tip
    patch = git("diff-tree", "-r", "--patch", "--binary", start, tip, cwd=checkout)
    with workspaces.directory_lock(store, checkout):
        try:
            user_git(checkout, "apply", "--whitespace=nowarn", stdin=patch)
        except GitError as error:
            raise UsageError(
                f"Nothing was changed: your files have this result already, or have been edited in "
                f"the same places. Commit them, and use `git merge {state.branch}`. {error}"
            ) from None
    return printable_paths(branch.changes(checkout, start, tip))


def propose(store: Store, state: State, save_in: Path | None = None) -> str | None:
    """Open or update the run's pull request and return its URL, or only save all that it needs."""
    if state.status != "verified":
        raise UsageError(f"Run {state.run} is not Verified, so nothing is pushed.")
    if state.pull_request and not save_in:
        return state.pull_request
    if not state.delivered and recorded(store, state.run):  # it changed no file
        return None
    record, delivered = _result(store, state)
    if not (record.head and delivered.commit):
        raise UsageError(f"Run {state.run} is from an earlier release. Push its branch yourself.")
    learn_env_files(Path(state.created.directory))
    if save_in:
        proposals.save(state, record, delivered, save_in)
        return None
    with store.hold(state.run):
        url = proposals.send(state, record, delivered)
        append_from_outside(store, state.run, e.Proposed(url))
    return url


def _result(store: Store, state: State) -> tuple[Worktree, e.Delivered]:
    refuse_if_pruned(state)
    record = recorded(store, state.run)
    if not (record and state.delivered):
        raise UsageError(f"Run {state.run} left no branch here. Only a run in a worktree does.")
    return record, state.delivered
