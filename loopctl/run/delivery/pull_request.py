"""Pushing a branch, and opening or updating its pull request. Each can be repeated safely."""

from itertools import count
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run.delivery.record import Target, Worktree
from loopctl.run.forge import forge_of
from loopctl.run.forge.base import ForgeError, PullRequest
from loopctl.workspace.git import GitError, user_git
from loopctl.workspace.repository import branch
from loopctl.workspace.repository.remotes import Branches, Remote, remote_of


class PullRequestDraft(msgspec.Struct):
    branch: str  # the name that it asks for on the remote
    base: str  # the user's branch, if they were on one
    commit: str
    title: str
    body: str


def branch_for(state: State) -> str:
    """The remote branch's name, which later runs for the same issue or schedule share."""
    created, source = state.created, state.definition.source
    if source:
        return branch.name_for(source.branch) if source.closes else source.branch
    if not created.schedule:
        return branch.name_for(state.definition.name, state.run)
    # Runs of one schedule with other inputs or for other items are other jobs.
    job = e.digest([created.schedule, created.inputs, created.item])[:6]
    return branch.name_for(created.schedule, job)


def choose_target(state: State, record: Worktree) -> None:
    """Settle where the result goes, and so which commit the work starts from."""
    host, name, head = Host(Path(record.repository)), branch_for(state), record.head
    if state.plan.spec.from_pr:
        record.target, record.head = Target(host.remote.name, name, ""), host.tip_of(name)
        return
    record.target, record.head = host.choose_target(name, record.users_branch, head)
    if record.head != head:
        record.notes.append(
            f"Someone has added to {record.target.branch}, so the run builds on it."
        )


def choose_target_of_fork(state: State, record: Worktree) -> None:
    """Give a fork a pull request of its own, unless an issue ties it to its source's."""
    if record.target and not state.definition.source:
        record.target.branch = branch_for(state)


class Host:
    """A checkout's remote, and the forge that it is on."""

    def __init__(self, checkout: Path, remote: str | None = None) -> None:
        if not (remote := remote or remote_of(checkout)):
            raise UsageError(
                f"A pull request needs a git remote, and {checkout} has none to push to. "
                "Add one with `git remote add origin URL`."
            )
        self.checkout, self.forge = checkout, forge_of(checkout)
        self.remote = Remote(checkout, remote, f"!{self.forge.program} auth git-credential")

    def require_access(self, name: str) -> None:
        """Raise now if pushing or opening the pull request would be refused later."""
        try:
            self.forge.pull_requests(name)
        except ForgeError as error:
            login = f"If you are not logged in, run `{self.forge.program} auth login`."
            raise UsageError(f"No pull request could be opened. {error} {login}") from None
        try:
            self.remote.push("HEAD", f"{name}-probe", replaces="", dry_run=True)
        except GitError as error:
            raise UsageError(f"Cannot push to the remote {self.remote.name}. {error}") from None

    def choose_target(self, name: str, users_branch: str, head: str) -> tuple[Target, str]:
        """Where work on `head` goes, and the commit that it must build on.

        That is `head`, unless someone has added to the open pull request.
        """
        branches = self.remote.branches()
        base = self._base(branches, users_branch, head)
        for number in count(1):
            target = Target(self.remote.name, name if number == 1 else f"{name}-{number}", base)
            if self._is_replaceable(branches, target, head):
                break
            if _first_open(self._pull_requests(target)):
                return target, branches.tips[target.branch]
        return target, head

    def tip_of(self, name: str) -> str:
        """Fetch a remote branch, and return its commit."""
        if not (tip := self.remote.branches().tips.get(name)):
            raise UsageError(f"The remote {self.remote.name} has no branch {name}.")
        self.remote.fetch(name)
        return tip

    def propose(self, target: Target, proposal: PullRequestDraft) -> str:
        """Push a proposal, open or update its pull request, and return the URL."""
        pulls = self._pull_requests(target)
        if closed := [x for x in pulls if x.commit == proposal.commit and not x.is_open]:
            return closed[0].url  # it was opened before a crash, and someone has dealt with it
        branches = self.remote.branches()
        if self._is_replaceable(branches, target, proposal.commit):
            self.remote.push(proposal.commit, target.branch, branches.tips.get(target.branch, ""))
        else:
            self._require_pushed(branches.tips[target.branch], target, proposal.commit)
        if not (pull := _first_open(pulls)):
            try:
                return self.forge.create(target.branch, target.base, proposal.title, proposal.body)
            except ForgeError:  # another process may have just opened it, or the answer was lost
                if not (pull := _first_open(self._pull_requests(target))):
                    raise
        self.forge.update(pull, proposal.title, proposal.body)
        return pull.url

    def add_to_pull_request(self, target: Target, proposal: PullRequestDraft, url: str) -> None:
        """Add commits to someone's pull request, and say so in a comment."""
        tip = self.tip_of(target.branch)
        if tip == proposal.commit or not branch.contains(self.checkout, proposal.commit, tip):
            self._require_pushed(tip, target, proposal.commit)
            return
        self.remote.push(proposal.commit, target.branch, tip)
        self.forge.comment(self.forge.pull_request(url), proposal.body)

    def _require_pushed(self, tip: str, target: Target, commit: str) -> None:
        """Raise unless the remote branch, which ends at `tip`, has the commit already."""
        if not branch.contains(self.checkout, tip, commit):
            raise UsageError(
                f"{target.branch} on {target.remote} has someone's commits that this result lacks, "
                "and they are never overwritten. A new run with --pr builds on them."
            )

    def _pull_requests(self, target: Target) -> list[PullRequest]:
        return [pull for pull in self.forge.pull_requests(target.branch) if not pull.is_from_fork]

    def _is_replaceable(self, branches: Branches, target: Target, commit: str) -> bool:
        """Whether setting the branch to a commit would lose only what earlier runs pushed."""
        if target.branch not in branches.tips:
            return True
        names = [name for name in (target.branch, target.base) if name in branches.tips]
        self.remote.fetch(*names)
        tip, *others = (branches.tips[name] for name in names)
        return branch.is_only_runs_work(self.checkout, tip, "--not", commit, *others)

    def _base(self, branches: Branches, users_branch: str, head: str) -> str:
        upstream = user_git(self.checkout, "config", f"branch.{users_branch}.merge", check=False)
        at_head = [name for name, tip in branches.tips.items() if tip == head and not users_branch]
        at_head.sort(key=lambda name: name != branches.default)
        names = (users_branch, upstream.removeprefix("refs/heads/"), *at_head, branches.default)
        if not (base := next((name for name in names if name in branches.tips), None)):
            raise UsageError(
                f"The remote {self.remote.name} has no branch to merge into. Push yours first."
            )
        return base


def _first_open(pulls: list[PullRequest]) -> PullRequest | None:
    return next((pull for pull in pulls if pull.is_open), None)
