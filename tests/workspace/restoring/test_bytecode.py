"""Bytecode never outlives its source."""

import os
import py_compile
import sys

import pytest

from loopctl.spec.model import SandboxSettings
from loopctl.workspace.archive import Archive
from loopctl.workspace.base import Workspace
from loopctl.workspace.restoring import bytecode
from loopctl.workspace.restoring.aside import SetAside
from loopctl.workspace.snapshots import Snapshots

CACHED = "app/__pycache__/linked.cpython-311.pyc"
NOBODY = 65534  # root may delete anything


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


def test_a_baseline_does_not_run_bytecode_from_just_before_an_edit(project):
    source, second = project.dir / "app.py", 1_700_000_000
    source.write_text("x = 1\n")
    os.utime(source, (second + 0.1,) * 2)
    mode = py_compile.PycInvalidationMode.TIMESTAMP
    os.utime(py_compile.compile(source, invalidation_mode=mode), (second + 0.2,) * 2)
    source.write_text("x = 2\n")
    os.utime(source, (second + 0.3,) * 2)
    check = f"{sys.executable} -c 'import app; assert app.x == 1'"
    spec = project.spec(verify=check, agent="true", max_rounds=1)
    assert project.json("run", spec, code=1)["status"] == "failed"


def test_a_cache_that_a_container_left_read_only_stops_nothing(project):
    """Python cannot write there either, so that bytecode is older than any edit."""
    (cache := project.tmp / "__pycache__").mkdir()
    (cache / "app.cpython-311.pyc").touch()
    project.tmp.chmod(0o755)
    cache.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        bytecode.drop_stale(project.tmp, ["app.py"], ())
    finally:
        os.seteuid(user)
        cache.chmod(0o755)
    assert os.listdir(cache) == ["app.cpython-311.pyc"]
