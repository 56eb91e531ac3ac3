"""Copies of a directory, and merging what changed in one."""

import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loopctl.workspace.archive import Archive
from loopctl.workspace.copying import copies
from loopctl.workspace.copying.merge import merge
from loopctl.workspace.snapshots import Snapshots


@pytest.fixture
def merged(project):
    """Merge `theirs` into `ours`, and give the directory's files and the paths that clashed."""
    project.state.mkdir()
    archive = Archive(project.state)
    snapshots = Snapshots(archive, project.dir)
    snapshots.use_rules(b"")

    def record(files):
        copies.remove(project.dir)
        project.dir.mkdir()
        project.write(files)
        return snapshots.take()

    def run(base, ours, theirs):
        changes = archive.changes(record(base), record(theirs))
        clashes = merge(archive, project.dir, record(ours), changes)
        files = [path for path in project.dir.rglob("*") if path.is_file()]
        return {str(f.relative_to(project.dir)): f.read_bytes() for f in files}, sorted(clashes)

    return run


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "both"),
    [
        (b"a\nb\n", b"A\nb\n", b"a\nB\n", b"A\nB\n"),
        (b"a\r\nb\r\nc", b"A\r\nb\r\nc", b"a\r\nb\r\n\xff", b"A\r\nb\r\n\xff"),
        (b"a\nb\n", b"0\na\nb\n", b"a\nb\nc\n", b"0\na\nb\nc\n"),
        (b"a\nb\nc\n", b"A\nb\nc\n", b"A\nb\n", b"A\nb\n"),
        (b"a\nb\n", b"1\nb\n", b"2\nb\n", None),
        (b"a\n", b"a\n1\n", b"a\n2\n", None),
        (b"a\nb\n", b"a\nB", b"a\nb\nc\n", None),
        (b"\0\na\nb\n", b"\0\nA\nb\n", b"\0\na\nB\n", None),
    ],
)
def test_edits_to_one_file_land_unless_they_touch_the_same_line(merged, base, ours, theirs, both):
    files, clashes = merged({"f": base}, {"f": ours}, {"f": theirs})
    assert (files["f"], clashes) == ((both, []) if both else (ours, ["f"]))


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "clash"),
    [
        ({"f": b"a"}, {"f": b"b"}, {}, "f"),
        ({"f": b"a"}, {}, {"f": b"b"}, "f"),
        ({}, {"f": b"a"}, {"f": b"b"}, "f"),
        ({}, {"f": b"a"}, {"f/g": b"b"}, "f/g"),
        ({}, {"f/g": b"a"}, {"f": b"b"}, "f"),
    ],
)
def test_a_clash_leaves_the_directory_as_it_was(merged, base, ours, theirs, clash):
    assert merged(base, ours, theirs) == (ours, [clash])


def test_a_file_may_become_a_folder_and_back(merged):
    base, theirs = {"f": b"1", "g/h": b"2"}, {"f/x": b"3", "g": b"4"}
    assert merged(base, base, theirs) == (theirs, [])


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=10))
def test_edits_to_different_lines_all_land(merged, edits):
    def text(*sides):
        lines = (
            f"new {n}\n" * length if side in sides else f"old {n}\n"
            for n, (side, length) in enumerate(edits)
        )
        return {"f": "".join(lines).encode()}

    assert merged(text(), text(1), text(2)) == (text(1, 2), [])


def test_no_link_in_a_copy_leads_into_the_original(project):
    project.write({"lib/a": "kept", "state/x": "", "../shared/b": "outside"})
    links = {"abs": project.dir / "lib", "back": "../work/lib", "near": "lib", "out": "../shared"}
    for name, target in links.items():
        (project.dir / name).symlink_to(target)
    os.mkfifo(project.dir / "pipe")
    copy = project.dir / "state/copy"
    copies.clone(project.dir, copy, [project.dir / "state"])
    for name in ("lib", "abs", "back", "near"):
        (copy / name / "a").write_text(name)
        assert (copy / "lib/a").read_text() == name
    assert project.read("lib/a") == "kept"
    assert (copy / "out/b").read_text() == "outside"
    assert not (copy / "state").exists()
    (copy / "lib").chmod(0o500)
    copies.remove(copy)
    assert not copy.exists()


@pytest.mark.parametrize("linked", [False, True])
def test_a_commit_in_a_copy_leaves_the_repository_alone(project, linked):
    project.write({"a": "1"})
    project.commit()
    original, copy = project.root / "linked" if linked else project.dir, project.root / "copy"
    project.git("worktree", "add", "-q", project.root / "linked")
    before = project.git("log", "--all", "--format=%H")
    copies.clone(original, copy)
    (copy / "a").write_text("2")
    project.git("-C", copy, "commit", "-qam", "In the copy")
    assert project.git("-C", copy, "log", "--format=%s") == "In the copy\nWork\n"
    assert project.git("log", "--all", "--format=%H") == before
    assert project.git("-C", original, "status", "--porcelain") == ""


def test_the_scripts_of_a_copied_environment_use_that_environment(project):
    venv, copy = project.dir / ".venv", project.root / "copy"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    project.write({".venv/bin/where": f"#!{venv}/bin/python\nimport sys; print(sys.prefix)\n"})
    copies.clone(project.dir, copy)
    said = subprocess.check_output([copy / ".venv/bin/where"], env=project.env, text=True)
    assert said.strip() == str(copy / ".venv")
