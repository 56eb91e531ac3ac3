"""The git index through which one directory's snapshots are made. It is only a cache."""

import time
from collections.abc import Collection, Iterable
from pathlib import Path

from loopctl.workspace.archive import EMPTY_BLOB, Archive, Blob, index_entries
from loopctl.workspace.git import joined, split

MIN_PACK_FILES = 100  # from here on they go straight into one pack, not into a file each
MAX_PACK_FILES = 8000  # the time that git takes for a pack grows with their square
MAX_SYNCED_ONE_BY_ONE = 2
# git enters a nested repository only if the index has a file in it, so it gets one of this name.
PLACEHOLDER = ".loopctl-seed"


class Index:
    def __init__(self, archive: Archive, directory: Path, file: Path) -> None:
        self._archive, self._directory, self._file = archive, directory, file
        self.placeholders: set[str] = set()  # to be removed before a tree is written
        # Files that were stored without git. The index gets them when it next has to be written.
        self.queued: dict[str, Blob] = {}
        # git reads a file again at every look, as long as the index is from the same second.
        self.has_many_new_files = False
        self._many_added_at = 0.0
        file.with_suffix(".lock").unlink(missing_ok=True)  # left by a crash

    def delete(self) -> None:
        self._file.unlink(missing_ok=True)
        self.queued = {}

    def reset_to(self, tree: str) -> None:
        """Hold this tree's files, and keep what is known of those that are in it already."""
        self._git("read-tree", "--reset", tree)

    def files_and_links(self) -> tuple[set[str], set[str]]:
        # Each line is "MODE ID STAGE<tab>PATH".
        lines = split(self._git("ls-files", "--stage", "-z")) if self._file.exists() else []
        return {x[50:] for x in lines}, {x[50:] for x in lines if x.startswith("120000")}

    def touched(self, compare_contents: bool = False) -> set[str]:
        """The files whose times or sizes have changed. The index cannot tell for `queued` ones."""
        if compare_contents:
            self._git("update-index", "-q", "--refresh")
        return set(split(self._git("diff-files", "--name-only", "-z"))).difference(self.queued)

    def ignored(self, exclude: str, paths: Iterable[str]) -> list[str]:
        """Those of these files that the rules of this option ignore, held here or not."""
        listing = ("--literal-pathspecs", "ls-files", "-z", "--cached", "--others", "--ignored")
        return split(self._git(*listing, exclude, "--", *paths))

    def untracked(self, *options: str) -> list[str]:
        """The files that it lacks and those that `options` add, also in nested repositories."""
        entered: set[str] = set()
        while True:
            paths = split(listed := self._git("ls-files", "-z", "--others", *options))
            if b"/\0" not in listed:
                return paths
            nested = {path for path in paths if path.endswith("/")} - entered
            if not nested:
                return [path for path in paths if not path.endswith("/")]
            placeholders = {folder + PLACEHOLDER: Blob("100644", EMPTY_BLOB) for folder in nested}
            self._set(placeholders)
            self.placeholders.update(placeholders)
            entered |= nested

    def write_tree(self, add: list[str], remove: Collection[str]) -> str:
        """Store the files in `add` as they are now, and return the tree of the whole index."""
        if len(add) >= MIN_PACK_FILES:
            self._many_added_at = time.time()
        self.has_many_new_files = time.time() < self._many_added_at + 1
        if self.queued:
            self._set(self.queued)
        if remove:
            self._update("--force-remove", paths=remove)
            self.placeholders.difference_update(remove)
        for start in range(0, len(add), MAX_PACK_FILES):
            self._update("--add", "--replace", paths=add[start : start + MAX_PACK_FILES])
        self.queued = {}
        new_trees = 1 + sum(path.count("/") for path in (*add, *remove))
        return self._git(*_syncing(new_trees), "write-tree").decode().strip()

    def _set(self, files: dict[str, Blob]) -> None:
        self._git("update-index", "-z", "--index-info", stdin=index_entries(files.items()))

    def _update(self, *options: str, paths: Collection[str]) -> None:
        packed = ("-c", "core.bigFileThreshold=1") if len(paths) >= MIN_PACK_FILES else ()
        settings = packed or _syncing(len(paths))
        self._git(*settings, "update-index", *options, "-z", "--stdin", stdin=joined(paths))

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return self._archive.git(
            *args, stdin=stdin, GIT_INDEX_FILE=str(self._file), GIT_WORK_TREE=str(self._directory)
        )


def _syncing(objects: int) -> tuple[str, ...]:
    """Options to sync a few objects one by one, as a batch makes and removes folders."""
    return ("-c", "core.fsyncMethod=fsync") if objects <= MAX_SYNCED_ONE_BY_ONE else ()
