"""Taking the user's uncommitted work out from under the commits that were made on top of it."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from loopctl.workspace.archive import Blob, Change
from loopctl.workspace.git import GitError, git, user_git
from loopctl.workspace.repository import branch


class UncommittedWorkRemover:
    """Rebuilds a run's commits without the user's uncommitted work beneath them.

    `work` is that work as a commit on `head`, and `tip` is the last commit above it.
    """

    def __init__(self, checkout: Path, head: str, work: str, tip: str) -> None:
        self.checkout, self.head, self.work = checkout, head, work
        self.users = branch.changes(checkout, head, work)
        self.shared: set[str] = set()  # the files that both changed
        self.clashes: set[str] = set()  # those whose change rests on the user's
        self._files: dict[str, dict[str, Blob | None]] = {}  # by commit: those that differ
        self._merged: dict[str, dict[str, Blob | None]] = {}  # and those without the user's lines
        for commit in user_git(checkout, "rev-list", "--reverse", f"{work}..{tip}").split():
            changes = branch.changes(checkout, work, commit)
            self._files[commit] = {path: change.after for path, change in changes.items()}
            both = changes.keys() & self.users.keys()
            self.shared |= both
            self._merged[commit] = {path: self._merge(path, changes[path]) for path in both}

    def rebuild(self, kept: Collection[str]) -> dict[str, str]:
        """Each commit's new id, with the user's work only in the `kept` files.

        A clashing file that is not kept stays as it is in `head`.
        """
        files = {path: self.users[path].after for path in kept}
        base = tip = branch.recommit(self.checkout, self.work, self.head, self.head, files)
        new = {}
        for commit, files in self._files.items():
            merged = {path: x for path, x in self._merged[commit].items() if path not in kept}
            tip = new[commit] = branch.recommit(self.checkout, commit, tip, base, files | merged)
        return new

    def _merge(self, path: str, change: Change) -> Blob | None:
        committed, users, runs = self.users[path].before, change.before, change.after
        if committed == runs:
            return runs
        if committed and users and runs and all(map(_is_plain_file, (committed, users, runs))):
            mode = committed.mode if runs.mode == users.mode else runs.mode
            if merged := self._merge_lines(committed, users, runs):
                return Blob(mode, merged)
        self.clashes.add(path)
        return committed

    def _merge_lines(self, *sides: Blob) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/{number}" for number in range(len(sides))]
            for file, blob in zip(files, sides, strict=True):
                Path(file).write_bytes(git("cat-file", "blob", blob.id, cwd=self.checkout))
            try:
                user_git(self.checkout, "merge-file", "-q", *files)
            except GitError:
                return None
            return user_git(self.checkout, "hash-object", "-w", "--no-filters", files[0])


def _is_plain_file(blob: Blob) -> bool:
    return not blob.is_link and blob.mode != branch.SUBMODULE_MODE
