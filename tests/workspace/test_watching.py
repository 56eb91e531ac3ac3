"""A snapshot that looks only where times have changed equals one that looks everywhere."""

import os
import random
import shutil
from contextlib import suppress

import pytest

from loopctl.workspace import snapshots as recording
from loopctl.workspace.archive import Archive
from loopctl.workspace.snapshots import Snapshots
from loopctl.workspace.watching import FileStatus, FileWatch

RULES = b"*.log\nbuild/\nkept/*\n!kept/a\ncache/\n"
NAMES = ["a", "b", "x.log", "build", "kept", "cache"]


def change_something(chance, root):
    path, other = (root.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3))) for _ in "12")
    present = sorted(p for p in root.rglob("*") if ".git" not in p.parts[len(root.parts) :])
    existing = chance.choice(present or [path])
    match chance.randrange(10):
        case 0 | 1 | 2:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(chance.randrange(3)))
        case 3:
            existing.write_text(str(chance.randrange(3)))
        case 4:
            path.mkdir(parents=True)
        case 5:
            existing.rename(other)
        case 6:
            shutil.rmtree(existing) if existing.is_dir() else existing.unlink()
        case 7:
            existing.rename(moved := root / f"moved{chance.randrange(99)}")
            existing.symlink_to(moved)
        case 8 if existing.is_file():
            existing.chmod(chance.choice([0o644, 0o755]))
        case 9 if existing.is_dir() and not existing.is_symlink():
            for name in ("objects", "refs"):
                (existing / ".git" / name).mkdir(parents=True)
            (existing / ".git/HEAD").write_text("ref: refs/heads/main\n")


def edit_a_file(chance, root):
    files = sorted(p for p in root.rglob("*") if p.is_file() and p.name != "HEAD")
    for file in chance.sample(files, min(1, len(files))):
        file.write_text(str(chance.randrange(3)))
        file.chmod(chance.choice([0o644, 0o644, 0o755]))


def wait_for_the_next_tick(probe):
    """Until the file system's clock has moved on."""
    probe.touch()
    first = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == first:
        probe.touch()


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPCTL_TEST_SEEDS", 8))))
def test_random_changes_are_all_seen(project, monkeypatch, seed):
    chance, archive, trusts_times = random.Random(seed), Archive(project.state), seed % 2
    monkeypatch.setattr(recording, "MAX_WATCHED_FILES", [500, 500, 0, 3][seed % 4])
    if trusts_times:
        monkeypatch.setattr(FileStatus, "is_recent", False)

    def opened(name):
        made = Snapshots(archive, project.dir, project.tmp / name)
        made.use_rules(RULES)
        return made

    watching = opened("watching")
    before = watching.take()
    for number in range(12):
        for _ in range(chance.randint(1, 8)):
            with suppress(OSError):
                # Edits alone are stored without git.
                (change_something if number % 3 == 0 else edit_a_file)(chance, project.dir)
        if trusts_times:
            wait_for_the_next_tick(project.tmp / "probe")
        tree = watching.take()
        assert tree == opened(f"fresh{number}").take()
        assert watching.files == set(archive.files(tree))
        assert watching.links == set(archive.links(tree))
        assert sorted(watching.paths(before, tree)) == sorted(archive.changes(before, tree))
        before = tree
    archive.git("fsck", "--strict")
    assert opened("watching").take() == before  # as the next run finds the index


@pytest.mark.parametrize("watched", [0, 500])
def test_edits_that_the_index_has_not_seen_yet(project, monkeypatch, watched):
    monkeypatch.setattr(recording, "MAX_WATCHED_FILES", watched)
    archive = Archive(project.state)
    snapshots = Snapshots(archive, project.dir, project.tmp / "index")
    snapshots.use_rules(b"")
    project.write({"a/b/c": "1", "d": "1"})
    first = snapshots.take()
    archive.git("pack-objects", "-q", "--revs", "objects/pack/pack", stdin=f"{first}\n".encode())
    archive.git("prune-packed")
    project.write({"a/b/c": "2"})
    edited = snapshots.take()
    assert archive.read(f"{edited}:a/b/c") == b"2"

    project.write({"d": "2"})
    shutil.copytree(project.tmp / "index", project.tmp / "reader")
    assert Snapshots(archive, project.dir, project.tmp / "reader").pending(edited) == {"d"}

    project.write({"a/b/c": "3", "new": "1"})
    one_more = snapshots.take(only="new")
    assert list(archive.changes(edited, one_more)) == ["new"]
    assert list(archive.changes(one_more, snapshots.take())) == ["a/b/c", "d"]


def test_a_change_that_leaves_the_times_as_they_were_is_seen(project, monkeypatch):
    project.write({"a": "1"})
    status = FileStatus.of(str(project.dir / "a"))
    monkeypatch.setattr(FileStatus, "of", lambda _: status)
    monkeypatch.setattr(FileStatus, "is_recent", True)
    watch = FileWatch(project.dir)
    assert (watch.changed(["a"]), watch.changed(["a"])) == ({"a"}, set())
    project.write({"a": "2"})
    assert watch.changed(["a"]) == {"a"}
