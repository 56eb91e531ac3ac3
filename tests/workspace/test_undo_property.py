"""Whatever a run does to a directory, undo gives back the start, and redo the end."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from loopctl import events as e
from loopctl.engine.journal import append_from_outside
from loopctl.engine.state import State
from loopctl.run import changes, drive, place, plan
from loopctl.store.sqlite import SqliteStore
from tests.support.files import tree

PATHS = st.lists(st.sampled_from(["a", "b c", "é\n"]), min_size=1, max_size=3).map("/".join)
KINDS = st.sampled_from(["write", "write", "script", "delete", "link"])
EDITS = st.lists(st.tuples(KINDS, PATHS, st.sampled_from([b"", b"x\r\n", b"y\0\n"])), max_size=6)


def edit(directory, edits):
    for kind, name, content in edits:
        path = directory / name
        for part in [*reversed(path.parents[: name.count("/")]), path]:
            if part.is_symlink() or part.is_file():
                part.unlink()
        shutil.rmtree(path, ignore_errors=True)
        if kind == "delete":
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(directory.parent / "outside" if content else "a")
        else:
            path.write_bytes(content)
            path.chmod(0o755 if kind == "script" else 0o644)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(EDITS, st.lists(EDITS, min_size=1, max_size=3))
def test_undo_and_redo(start, rounds):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        store, directory = SqliteStore(root / "state"), root / "work"
        directory.mkdir()
        edit(root, [("write", "outside/a", b"mine")])
        edit(directory, start)
        flags = e.Flags({"goal": "Edit.", "verify": "true"}, agent_command="true")
        created = plan.plan(store, plan.Request(None, directory, flags=flags))
        drive.enqueue(store, "run", [created])
        first = tree(directory)
        with store.hold("run"):
            snapshots = place.open_snapshots(store, "run", plan.thaw(created.definition), directory)
            before = snapshots.take()
            append_from_outside(store, "run", e.Snapshot(before, "user"))
            for edits in rounds:
                edit(directory, edits)
                after = snapshots.take()
                assert set(snapshots.archive.files(after)) == set(tree(directory))
                assert set(snapshots.paths(before, after)) == set(
                    snapshots.archive.changes(before, after)
                )
                append_from_outside(store, "run", e.Snapshot(before := after, "run"))
        last = tree(directory)

        assert changes.undo(store, State.load(store, "run")).left_alone == []
        assert tree(directory) == first
        if first != last:
            assert changes.undo(store, State.load(store, "run"), redo=True).left_alone == []
        assert tree(directory) == last
        assert os.listdir(root / "outside") == ["a"]
        assert (root / "outside/a").read_bytes() == b"mine"
