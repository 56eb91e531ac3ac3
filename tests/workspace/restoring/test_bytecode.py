"""Bytecode never outlives the source of a module that is a link."""

import pytest

from loopctl.spec.model import SandboxSettings
from loopctl.workspace.archive import Archive
from loopctl.workspace.base import Workspace
from loopctl.workspace.restoring.aside import SetAside
from loopctl.workspace.snapshots import Snapshots

CACHED = "app/__pycache__/linked.cpython-311.pyc"


@pytest.fixture
def cached(project):
    project.write({"lib/target.txt": "x = 1\n", CACHED: "old", "app/__pycache__/other.pyc": ""})
    (project.dir / "app/linked.py").symlink_to("../lib/target.txt")
    return project.dir / CACHED


def test_a_swap_and_a_put_back_drop_it(project, cached):
    snapshots = Snapshots(Archive(project.state), project.dir)
    snapshots.use_rules(snapshots.gather_rules())
    snapshots.take()
    aside = SetAside(project.state / "runs" / "r")
    workspace = Workspace(
        project.dir, project.tmp, project.state, SandboxSettings(), aside, snapshots=snapshots
    )
    files = {"lib/target.txt": workspace.archive.write(b"x = 2\n")}
    with workspace.temporarily(files):
        assert not cached.exists()
        cached.touch()
    assert not cached.exists()
    cached.touch()
    workspace.put_back(files, "test")
    assert [file.name for file in cached.parent.iterdir()] == ["other.pyc"]


def test_a_round_and_an_undo_drop_it(project, cached):
    project.run(verify=f"test ! -e {CACHED}", agent="echo 'x = 2' > lib/target.txt")
    cached.touch()
    project.loopctl("undo")
    assert project.read("lib/target.txt") == "x = 1\n" and not cached.exists()
