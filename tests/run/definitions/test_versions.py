"""`versions`: listing, diffing and restoring the definitions that have run."""

from pathlib import Path

import pytest

from loopctl import events as e
from loopctl.run.definitions import versions
from loopctl.store.sqlite import SqliteStore

OLD = b"# mine\r\ngoal: Old.\r\nverify: 'true'\r\nagents: [{command: 'true'}]\r\n"
NEW = OLD.replace(b"Old", b"New")
GRAPH = """
    from loopctl import graph
    import helper

    @graph(id="g")
    def g(g):
        return helper.VALUE
"""


def ran(project, files, *args, **options):
    project.write(files)
    return project.json("run", *(args or ["job"]), **options)["version"]


def test_list_diff_and_restore_without_losing_an_edit(project):
    old, new = (ran(project, {"loops/job.yaml": text}) for text in (OLD, NEW))
    listed = project.json("versions", "job")
    assert [(x["version"], x["current"], x["verified"]) for x in listed] == [
        (new, True, 1),
        (old, False, 1),
    ]
    diff = project.loopctl("versions", "job", "--diff", old[:6], new).stdout
    assert "-goal: Old.\n+goal: New.\n" in diff and "as run" not in diff

    project.write({"loops/job.yaml": "goal: [an edit that never ran"})
    done = project.json("versions", "job", "--restore", old)
    assert (project.dir / "loops/job.yaml").read_bytes() == OLD and done["note"] is None
    assert Path(done["files"][0]["backup"]).read_text() == "goal: [an edit that never ran"
    assert project.json("versions", "job", "--restore", old)["files"] == []
    for prefix in ("zz", ""):
        assert "no version" in project.loopctl("versions", "job", "--restore", prefix, code=2).text


def test_flags_show_in_a_diff_and_are_named_by_a_restore(project):
    plain = ran(project, {"loops/job.yaml": OLD})
    flagged = ran(project, {}, "job", "--max-rounds", "9")
    diff = project.json("versions", "job", "--diff", plain, flagged)["diff"]
    assert "-max_rounds: 4\n+max_rounds: 9" in diff
    assert "max_rounds = 9" in project.json("versions", "job", "--restore", flagged)["note"]


def test_a_graph_is_restored_with_its_modules_after_its_folder_is_deleted(project):
    old = ran(project, {"loops/g.py": GRAPH, "loops/helper.py": "VALUE = 1\n"}, "g")
    new = ran(project, {"loops/helper.py": "VALUE = 2\n"}, "g")
    assert "-VALUE = 1\n+VALUE = 2" in project.json("versions", "g", "--diff", old, new)["diff"]
    (project.dir / "loops").rename(project.root / "away")
    project.loopctl("versions", "g", "--restore", old)
    again = project.json("run", "g")
    assert (again["version"], again["result"]) == (old, 1)


def test_a_masked_secret_is_never_written_in_place_of_the_real_one(project):
    env, text = {"MY_TOKEN": "dummy-secret-1234"}, OLD + b"title: dummy-secret-1234\n"
    old = ran(project, {"loops/job.yaml": text}, env=env)
    project.write({"loops/job.yaml": NEW})
    assert "MY_TOKEN" in project.loopctl("versions", "job", "--restore", old, code=2).stderr
    project.loopctl("versions", "job", "--restore", old, env=env)
    assert (project.dir / "loops/job.yaml").read_bytes() == text


def test_a_run_without_a_file_cannot_be_restored(project):
    version = ran(project, {}, "--goal", "x", "--verify", "true", "--agent-command", "true")
    assert "no file" in project.loopctl("versions", "adhoc", "--restore", version, code=2).stderr


@pytest.mark.parametrize("home", ["current/loops", "old/site-packages/loopctl/loops"])
def test_a_built_in_loop_is_restored_into_the_project(project, monkeypatch, home):
    project.write({"../current/loops/checks/check.py": "pass", f"../{home}/job.yaml": "installed"})
    monkeypatch.setattr(versions, "built_in_folder", lambda: project.root / "current/loops")
    installed, text = project.root / home / "job.yaml", "verify: $LOOPCTL_LOOP_DIR/checks/check.py"
    definition = e.Definition("job", {}, {}, str(installed), text)
    versions.restore(SqliteStore(project.state), definition, project.dir)
    assert installed.read_text() == "installed"
    assert (project.read("loops/job.yaml"), project.read("loops/checks/check.py")) == (text, "pass")
