"""Git LFS, whose files a commit holds only as pointers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from loopctl.workspace.git import git, user_git, user_git_fields

_POINTER_LINE = r"^oid sha256:[0-9a-f]{64}$"


class LfsChange(NamedTuple):
    path: str
    before: bytes
    after: bytes


def is_used(checkout: Path, commit: str) -> bool:
    """Whether git puts some of this commit's files in LFS. Without the program it does not."""
    if not user_git(checkout, "config", "filter.lfs.clean", check=False):
        return False
    search = ("grep", "-l", "-F", "filter=lfs", commit, "--", ":(top,glob)**/.gitattributes")
    return bool(user_git(checkout, *search, check=False))


def changes(checkout: Path, head: str, tip: str) -> Iterator[LfsChange]:
    """The contents of each LFS file that a commit after `head` adds or edits."""
    if not is_used(checkout, tip):
        return
    for commit in user_git(checkout, "rev-list", f"{head}..{tip}", "--").split():
        search = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", f"-G{_POINTER_LINE}")
        for path in user_git_fields(checkout, *search, f"{commit}^", commit):
            before, after = (
                git("cat-file", "--filters", f"{revision}:{path}", cwd=checkout, check=False)
                for revision in (f"{commit}^", commit)
            )
            yield LfsChange(path, before, after)
