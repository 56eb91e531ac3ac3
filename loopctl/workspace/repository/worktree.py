"""Making and removing a git worktree that starts with the user's uncommitted work."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.workspace import ignore
from loopctl.workspace.copying import copies
from loopctl.workspace.git import GitError, git_folders, summarize_paths, user_git, user_git_fields
from loopctl.workspace.repository import branch

CARRIED_OVER = "Carry over uncommitted work"


def checkout_of(directory: Path) -> Path:
    """The top of the checkout that a directory lies in. Raises if it can have no worktree."""
    try:
        checkout = Path(user_git(directory, "rev-parse", "--show-toplevel"))
    except GitError as error:
        raise UsageError(f"A worktree needs a git repository at {directory}. {error}") from None
    if not user_git(checkout, "rev-parse", "-q", "--verify", "HEAD^{commit}", check=False):
        raise UsageError(f"A worktree needs a commit, and {checkout} has none yet.")
    if directory != checkout and is_ignored(directory, "."):
        raise UsageError(f"git ignores {directory}, so a worktree would not hold it.")
    return checkout


def is_ignored(directory: Path, path: str) -> bool:
    return bool(user_git(directory, "check-ignore", "--", path, check=False))


def commit_uncommitted(checkout: Path, home: Path, notes: list[str]) -> str:
    """A commit of what the user sees. Their index, refs and files stay as they are."""
    head = user_git(checkout, "rev-parse", "HEAD^{commit}")
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        users_index = checkout / user_git(checkout, "rev-parse", "--git-path", "index")
        if users_index.exists():
            shutil.copy2(users_index, index)
        if left_out := branch.stage_all(checkout, index, ".", home=home):
            notes.append(f"Not carried over to the worktree: {summarize_paths(left_out)}.")
        base = branch.commit_index(checkout, index, head, CARRIED_OVER, time.time())
    if base != head:
        notes.append("Uncommitted work was carried over to the worktree.")
    return base


def commit_one_file(checkout: Path, parent: str, path: str, home: Path) -> str:
    """Like `commit_uncommitted`, for that file alone."""
    with branch.index_of(checkout, parent) as index:
        branch.stage_all(checkout, index, f":(literal){path}", home=home)
        return branch.commit_index(checkout, index, parent, CARRIED_OVER, time.time())


def uncommitted_paths(checkout: Path, home: Path) -> list[str]:
    rules = (f"-x{rule}" for rule in ignore.always(checkout, home))
    new = user_git_fields(checkout, "ls-files", "-z", "--others", "--exclude-standard", *rules)
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no")
    changed = user_git_fields(checkout, "status", *options, GIT_OPTIONAL_LOCKS="0")
    return [*(line[3:] for line in changed), *new]


def add(checkout: Path, top: Path, commit: str) -> None:
    """Check a commit out at `top`, in place of whatever is there."""
    remove(checkout, top)
    top.parent.mkdir(exist_ok=True)
    user_git(checkout, "worktree", "add", "-q", "--detach", "--no-checkout", str(top), commit)
    if not (folders := git_folders(top)):
        raise GitError(f"git cannot read the new worktree {top}.")
    own, common = folders
    if (common / "git-crypt").is_dir():  # it looks for its keys in each worktree's own folder
        (own / "git-crypt").symlink_to(common / "git-crypt")
    try:
        user_git(top, "reset", "-q", "--hard", "--no-recurse-submodules")
    except GitError as error:
        remove(checkout, top)
        raise UsageError(
            f"Cannot check the files out in a worktree. If a filter in .gitattributes works only "
            f"in your own checkout, run without --worktree. {error}"
        ) from None


def remove(checkout: Path, top: Path) -> None:
    """Delete a worktree, and the repository's record of it."""
    copies.remove(top)
    if os.path.isdir(checkout):
        user_git(checkout, "worktree", "remove", "--force", "--force", str(top), check=False)
