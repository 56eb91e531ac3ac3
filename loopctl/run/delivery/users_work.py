"""Keeping the user's uncommitted work off a run's branch, unless the result needs it."""

from collections.abc import Collection
from pathlib import Path

from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.loop.checks import CheckRun, run_checks
from loopctl.loop.expected import without_names
from loopctl.run.delivery.commits import Commits, reply_of
from loopctl.run.delivery.record import Worktree
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import git, summarize_paths
from loopctl.workspace.repository import branch
from loopctl.workspace.repository.uncommitted import UncommittedWorkRemover
from loopctl.workspace.restoring import swap


def without_users_work(
    context: Context, state: State, record: Worktree, commits: Commits
) -> tuple[Commits, bool]:
    """The commits for the branch, and whether git would refuse to merge them over that work."""
    checkout = Path(record.repository)
    remover = UncommittedWorkRemover(checkout, record.head, record.uncommitted, commits.tip)
    is_pushed = record.target is not None  # then only a plan of tasks was carried over
    kept: Collection[str] = () if is_pushed else remover.clashes
    new = remover.rebuild(kept)
    is_in_doubt = state.status == "verified" and not is_pushed and len(kept) < len(remover.users)
    if is_in_doubt and not _checks_pass_on(context, reply_of(state), commits.tip, new[commits.tip]):
        kept, new = remover.users.keys(), {commit: commit for commit in new}
    notes = commits.notes
    if kept:
        notes.append(
            "The result needs your uncommitted work, so the branch has it too: "
            f"{summarize_paths(kept)}."
        )
    by_milestone = {key: new[commit] for key, commit in commits.by_milestone.items()}
    return Commits(new[commits.tip], by_milestone, notes), bool(kept or remover.shared)


def _checks_pass_on(context: Context, reply: str, checked: str, candidate: str) -> bool:
    """Whether the checks pass on `candidate` too. The worktree holds the commit `checked`."""
    top, workspace = context.run.store.worktree_folder(context.run.id), context.workspace

    def stored(path: str, blob: Blob | None) -> Blob | None:
        if not blob:
            return None
        shown = ["blob"] if blob.is_link else ["--filters", f"--path={path}"]
        return workspace.archive.write(git("cat-file", *shown, blob.id, cwd=top), blob.mode)

    def check(context: Context) -> CheckRun:
        files = {
            path: stored(path, change.after)
            for path, change in branch.changes(top, checked, candidate).items()
            if not any(blob and blob.mode == branch.SUBMODULE_MODE for blob in change)
        }
        try:
            with swap.swapped(workspace.archive, top, workspace.aside, files, workspace.links()):
                result = run_checks(context, reply)
        except Halt as halt:
            if halt.reason != "check_unrunnable":
                raise
            result = CheckRun(False, 127, None, [])
        finally:
            context.snapshot("check")
        result.results = list(map(without_names, result.results))
        return result

    here = context.at(f"without-uncommitted/{candidate[:12]}")
    return step(here, check, CheckRun, kind="check", label="without your uncommitted work").passed
