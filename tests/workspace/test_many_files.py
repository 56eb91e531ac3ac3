"""The shortcuts that a run takes beside very many ignored files miss nothing."""

import os

from loopctl import toolchains
from loopctl.workspace import copy_limits, folder_hooks, inventory, watching
from tests.support.project import wait_for


def once_the_clock_has_moved(change, path, since):
    def is_later():
        change()
        return path.stat().st_ctime_ns > since.stat().st_ctime_ns

    wait_for(is_later)


def opened(project):
    kept = inventory.Inventory(project.state, project.dir)
    (project.root / "run").mkdir(exist_ok=True)
    kept.open(project.root / "run", (), 0)
    return kept


def test_the_card_names_new_and_known_files_that_are_too_large(project, monkeypatch):
    monkeypatch.setattr(copy_limits, "_LARGE_SCAN_PATHS", 0)
    monkeypatch.setattr(copy_limits, "MAX_KEPT_FILE_BYTES", 2 << 20)
    large = bytes(3 << 20)
    project.write({"a/b/small": "", "c/d/known": large, "e/f/small": ""})
    opened(project).close(())
    project.write({"a/b/new": large})
    named = copy_limits.beyond_limits(project.state, project.dir, is_starting=True)
    assert named == ["a/b/new", "c/d/known"]


def test_a_copy_that_is_lost_during_a_run_is_made_again_by_the_next(project):
    project.write({"notes": "mine"})
    kept = opened(project)
    [copy] = kept.copies.folder.iterdir()
    copy.unlink()
    kept.close(())
    manifest = kept.folder / "manifest"
    once_the_clock_has_moved(manifest.touch, manifest, since=kept.copies.folder)
    opened(project)
    assert copy.read_text() == "mine"


def test_a_new_conftest_is_found_in_a_folder_that_was_searched_before(project, monkeypatch):
    monkeypatch.setattr(watching, "RECENT_SECONDS", -100)
    hook = toolchains.folder_hooks()["pytest"]
    search = folder_hooks.HookSearch(hook, project.dir, project.state)
    project.write({"data/inner/file": ""})
    inner = project.dir / "data/inner"
    assert not list(search.find(["data"]))
    project.write({"data/inner/conftest.py": ""})
    once_the_clock_has_moved(lambda: os.utime(inner), inner, since=inner / "conftest.py")
    assert list(search.find(["data"])) == ["data/inner/conftest.py"]
