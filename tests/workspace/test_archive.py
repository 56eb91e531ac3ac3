"""Reading many changes from the archive at once."""

from itertools import pairwise

import pytest

from loopctl.events import Snapshot
from loopctl.workspace.archive import Archive, Change
from loopctl.workspace.git import GitError


def test_changes_along_trees_are_those_of_each_pair(tmp_path):
    archive = Archive(tmp_path)
    one, two = archive.write(b"1"), archive.write(b"2")
    first = archive.tree_with(None, {"a": one})
    awkward = f"{first} {first}\n:x"  # a name that looks like git's own output
    second = archive.tree_with(first, {"a": two, awkward: one})
    trees = [first, second, second, archive.tree_with(None, {}), first, second]
    snapshots = [Snapshot(tree, "run", number) for number, tree in enumerate(trees)]
    later, steps = map(list, zip(*archive.changes_along(snapshots), strict=True))
    assert later == snapshots[1:]
    assert steps == [archive.changes(*pair) for pair in pairwise(trees)]
    assert steps[0] == {"a": Change(one, two), awkward: Change(None, one)}
    with pytest.raises(GitError):
        archive.changes_along([Snapshot(tree, "run") for tree in (first, "1" * 40, second)])


def test_lines_are_counted_for_new_removed_edited_and_binary_files(tmp_path):
    archive = Archive(tmp_path)
    short, long, binary = map(archive.write, (b"a\nb\n", b"a\nc\nd\n", b"\0\n"))
    assert archive.count_lines([Change(None, long)]) == (3, 0)
    assert archive.count_lines([Change(short, None)]) == (0, 2)
    assert archive.count_lines([Change(short, long), Change(None, binary)]) == (2, 1)
