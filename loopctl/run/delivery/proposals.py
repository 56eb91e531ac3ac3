"""A Verified run's branch as a pull request: sent from here, or saved for a job that may write."""

import re
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run.delivery.description import describe
from loopctl.run.delivery.pull_request import Host, PullRequestDraft, branch_for
from loopctl.run.delivery.record import Worktree
from loopctl.run.delivery.secrets import refuse_secrets
from loopctl.workspace.git import GitError, user_git
from loopctl.workspace.repository import branch, lfs
from loopctl.workspace.repository.worktree import checkout_of

TEXT_FILE, COMMITS_FILE = "proposal.json", "commits.bundle"
LFS_SUFFIX = ".lfs"  # of a file that the commits hold only as a pointer


def send(state: State, record: Worktree, delivered: e.Delivered) -> str:
    """Push the branch, open or update its pull request, and return the URL."""
    proposal = _proposal(state, record, delivered)
    source, target = state.definition.source, record.target
    host = Host(Path(record.repository), target.remote if target else None)
    if target and source and not source.closes:
        host.add_to_pull_request(target, proposal, source.url)
        return source.url
    target = target or host.choose_target(proposal.branch, proposal.base, record.head)[0]
    return host.propose(target, proposal)


def save(state: State, record: Worktree, delivered: e.Delivered, folder: Path) -> None:
    if state.plan.spec.from_pr:
        raise UsageError("A mended pull request cannot be saved for later: push it with --pr.")
    proposal, checkout = _proposal(state, record, delivered), Path(record.repository)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / TEXT_FILE).write_bytes(msgspec.json.encode(proposal))
        for number, change in enumerate(lfs.changes(checkout, record.head, delivered.commit)):
            (folder / f"{number}{LFS_SUFFIX}").write_bytes(change.after)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None
    commits = f"{record.head}..refs/heads/{delivered.branch}"
    user_git(checkout, "bundle", "create", "-q", str(folder.absolute() / COMMITS_FILE), commits)


def send_saved(folder: Path, directory: Path) -> str:
    """Send a pull request that `save` wrote.

    The folder is not trusted: nothing in it is run, and it may name only a branch of loopctl's.
    """
    checkout = checkout_of(directory.resolve())
    try:
        proposal = msgspec.json.decode((folder / TEXT_FILE).read_bytes(), type=PullRequestDraft)
        user_git(checkout, "bundle", "unbundle", str(folder.absolute() / COMMITS_FILE))
    except (OSError, msgspec.DecodeError, GitError) as error:
        raise UsageError(f"{folder} holds no proposal for this repository: {error}") from None
    is_own_branch = re.fullmatch(rf"{branch.PREFIX}[\w-]+", proposal.branch)
    if not (is_own_branch and re.fullmatch(r"[0-9a-f]{40,64}", proposal.commit)):
        raise UsageError(f"{folder / TEXT_FILE} names a branch or a commit that is not loopctl's.")
    for file in folder.glob(f"*{LFS_SUFFIX}"):
        if not lfs.is_used(checkout, proposal.commit):
            raise UsageError("The proposal has files in Git LFS. Run `git lfs install` here first.")
        user_git(checkout, "lfs", "clean", stdin=file.read_bytes())  # stores it, for the push
    host = Host(checkout)
    target, _ = host.choose_target(
        proposal.branch, proposal.base, user_git(checkout, "rev-parse", "HEAD")
    )
    return host.propose(target, proposal)


def _proposal(state: State, record: Worktree, delivered: e.Delivered) -> PullRequestDraft:
    checkout = Path(record.repository)
    if not branch.is_only_runs_work(checkout, f"{record.head}..{delivered.commit}"):
        raise UsageError(
            f"{delivered.branch} holds your uncommitted work, which is never pushed. "
            "Commit that work, and run the loop again."
        )
    refuse_secrets(checkout, record.head, delivered.commit)
    title, body = describe(state, record, delivered.commit)
    return PullRequestDraft(branch_for(state), record.users_branch, delivered.commit, title, body)
