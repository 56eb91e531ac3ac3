"""What a run's worktree or clone began with, and where its result is to go."""

import msgspec

from loopctl.store import Store

RECORD = "worktree.json"  # among a run's files; it is there only if the worktree is complete


class Target(msgspec.Struct):
    """Where a pull request's commits go."""

    remote: str
    branch: str
    base: str  # the branch that it is to be merged into


class Worktree(msgspec.Struct):
    repository: str  # the top of the user's checkout
    folder: str  # the run's directory, from there
    base: str  # the commit that the run began with
    notes: list[str] = []
    head: str = ""  # the commit that the branch builds on; the first release did not record it
    uncommitted: str = ""  # the user's uncommitted work as a commit on `head`, if there was any
    users_branch: str = ""
    dependencies: list[str] = []  # the folders that were copied from the checkout
    target: Target | None = None


def recorded(store: Store, run: str) -> Worktree | None:
    file = store.folder(run) / RECORD
    return msgspec.json.decode(file.read_bytes(), type=Worktree) if file.exists() else None
