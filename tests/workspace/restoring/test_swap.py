"""Paths hold other contents for a while, and go back even after a crash."""

import os
import signal

import pytest

from loopctl.spec.model import SandboxSettings
from loopctl.workspace.base import Workspace
from loopctl.workspace.restoring import swap
from loopctl.workspace.restoring.aside import SetAside


@pytest.fixture
def workspace(project):
    project.state.mkdir()
    project.write({"a.py": "mine", "data/x": "x", "blocker": "a file", "own.txt": "own"})
    (project.dir / "a.py").chmod(0o600)
    aside = SetAside(project.state / "runs" / "r")
    return Workspace(project.dir, project.tmp, project.state, SandboxSettings(), aside)


def listing(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def stand_ins(workspace):
    other = workspace.archive.write(b"other")
    return {"a.py": other, "data": None, "new/deep/b": other, "blocker/c": other, "absent": None}


def test_everything_goes_back_as_it_was(project, workspace):
    before = listing(project.dir)
    with workspace.temporarily(stand_ins(workspace)) as changed:
        assert {project.read(name) for name in ("a.py", "new/deep/b", "blocker/c")} == {"other"}
        assert not (project.dir / "data").exists()
    assert (listing(project.dir), changed) == (before, [])


def test_a_path_changed_meanwhile_keeps_both_versions(project, workspace):
    with workspace.temporarily(stand_ins(workspace)) as changed:
        project.write({"a.py": "saved meanwhile"})
    assert (project.read("a.py"), changed) == ("saved meanwhile", ["a.py"])
    assert (workspace.aside.folder(swap.OCCASION) / "a.py").read_text() == "mine"


def test_a_killed_swap_is_finished_later_and_a_live_one_is_left(project, workspace):
    before, files = listing(project.dir), stand_ins(workspace)
    if not (child := os.fork()):
        try:
            with workspace.temporarily(files):
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert project.read("a.py") == "other"
    with workspace.temporarily({"own.txt": None}):
        swap.recover(workspace.archive, project.dir)
        assert not (project.dir / "own.txt").exists()
    assert listing(project.dir) == before


def test_putting_back_sets_aside_whatever_is_replaced(project, workspace):
    outside = project.root / "check.sh"
    outside.write_text("edited")
    folder = workspace.put_back(stand_ins(workspace) | {str(outside): None}, "round/1")
    assert project.read("a.py") == project.read("blocker/c") == "other"
    assert not outside.exists()
    kept = {path.name: path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert kept == {"a.py": "mine", "x": "x", "blocker": "a file", "check.sh": "edited"}
