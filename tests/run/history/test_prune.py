"""`prune` frees what old runs hold, and nothing that another run needs."""

import os
import shutil
import subprocess
from types import SimpleNamespace

from loopctl.engine.state import State
from loopctl.store.sqlite import SqliteStore
from loopctl.workspace.archive import Archive
from loopctl.workspace.collect import collect
from loopctl.workspace.snapshots import Snapshots
from tests.support.project import wait_for
from tests.support.shop import by_round

NOISE = "head -c 300000 /dev/urandom > noise"


def test_old_runs_go_and_the_rest_still_work(project):
    project.write({"a": "mine"})
    old = project.run(verify="true", agent=NOISE)["run"]
    (project.dir / "noise").unlink()
    kept = project.run(verify="true", agent="echo 2 > a")["run"]
    project.loopctl("undo")
    assert project.json("prune")["runs"] == []
    rehearsal = project.json("prune", "--keep", "1", "--dry-run")
    assert project.json("diff", old)["files"] == ["noise"]
    for pruned in (rehearsal, project.json("prune", "--keep", "1")):
        assert pruned["runs"] == [old]
        assert pruned["freed_bytes"] > 300_000

    for command in (["diff"], ["undo"], ["fork", "--from", "round/1"]):
        assert "was pruned" in project.loopctl(*command, old, code=2).stderr
    assert "pruned" in project.json("show", old)["notices"][0]
    project.loopctl("logs", old)
    assert len(project.json("runs")) == 2
    assert project.json("undo", kept, "--redo")["reverted"] == ["a"]
    assert project.json("undo", kept)["reverted"] == ["a"]
    assert project.read("a") == "mine"


def test_a_run_after_everything_was_pruned_records_afresh(project):
    project.write({"a": "mine"})
    os.utime(project.dir / "a", (0, 0))  # so that git would trust an old index
    project.run(verify="true", agent="true")
    assert project.loopctl("prune", "--older-than", "0").stdout.startswith("Pruned 1 run,")
    for pattern in ("runs/*", "snapshots.git/objects/*/*", "locks/directories/*"):
        assert not list(project.state.glob(pattern))
    project.run(verify="true", agent="rm a")
    project.loopctl("undo")
    assert project.read("a") == "mine"


def test_live_and_resumable_runs_are_spared(project):
    project.write({"a": "mine", "../other/b": "mine"})
    spec = project.spec("stuck.yaml", verify="no-such-runner", agent="rm b")
    stuck = project.json("run", spec, "-C", "../other", code=5)["run"]
    wait = "touch ~/waiting; until [ -e ~/go ]; do sleep 0.05; done; touch done"
    process = project.start("run", project.spec(verify="ls done", agent=by_round("rm a", wait)))
    wait_for((project.home / "waiting").exists)
    assert project.json("prune", "--older-than", "0")["runs"] == []
    assert "in use" in project.loopctl("run", project.root / "job.yaml", code=2).stderr
    (project.home / "go").touch()
    project.finish(process, 0)
    project.loopctl("undo")
    assert project.read("a") == "mine"

    project.write({"../bin/no-such-runner": "#!/bin/sh\n"})
    project.loopctl("resume", stuck, env={"PATH": f"{project.root}/bin:{project.env['PATH']}"})
    project.loopctl("undo", stuck)
    assert project.read("../other/b") == "mine"


def test_a_worktree_goes_and_its_branch_stays(project):
    project.commit()
    run = project.run(verify="true", agent="touch a", workspace="worktree")
    project.loopctl("prune", "--older-than", "0")
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert not list(project.state.glob("worktrees/*"))
    assert project.git("ls-tree", "--name-only", run["branch"]) == "a\n"


def test_a_fork_keeps_the_trees_that_it_shares(project):
    project.write({"check.sh": "test -e b"})
    agent = by_round("touch a", "touch b; rm check.sh")
    source = project.run(verify="sh check.sh", agent=agent, protect=["check.sh"])
    (project.dir / "b").unlink()
    fork = project.json("fork", source["run"], "--from", "round/2")
    assert project.json("prune", "--keep", "1")["runs"] == [source["run"]]
    assert project.json("diff", fork["run"])["files"] == ["b"]
    fsck = ["git", "--git-dir", project.state / "snapshots.git", "fsck", "--no-dangling"]
    subprocess.run(fsck, env=project.env, check=True)
    project.loopctl("fork", fork["run"], "--from", "round/2")


def test_a_tree_that_no_journal_names_yet_is_kept(project):
    project.write({"a": "1"})
    snapshots = Snapshots(Archive(project.home), project.dir)
    snapshots.use_rules(b"")
    first = snapshots.take()
    project.write({"a": "22"})
    snapshots.take()
    collect(Archive(project.home), set)
    assert snapshots.archive.read(f"{first}:a") == b"1"


def test_a_bad_age_is_refused(project):
    assert "not a duration" in project.loopctl("prune", "--older-than", "soon", code=2).stderr


def test_the_trees_of_a_teams_copies_are_kept(project):
    agents = [{"name": name, "command": f"echo {name} > {name}"} for name in "ab"]
    run = project.run(1, team="race", agents=agents, verify="false", max_rounds=1)["run"]
    project.loopctl("prune")
    steps = State.load(SqliteStore(project.state), run).steps
    trees = [step.value(dict)["tree"] for key, step in steps.items() if key.endswith("/edits")]
    assert sorted(map(Archive(project.state).files, trees)) == [["a"], ["b"]]


def test_the_only_copy_of_the_users_work_outlasts_a_prune(project):
    project.write({"committed": "1", ".gitignore": ".env\n"})
    project.commit()
    project.write({"draft": "my draft", ".env": "my settings"})
    saved_meanwhile = "echo mine > tests_of_mine"  # which cannot be told from the agent's own
    agent = f"rm committed draft .env; {saved_meanwhile}"
    run = project.run(verify="true", agent=agent, protect=["tests_of_mine"])["run"]
    assert not (project.dir / "tests_of_mine").exists()
    assert project.json("prune", "--older-than", "0")["runs"] == [run]
    kept = {x.name: x.read_text() for x in project.state.glob("runs/**/*") if x.is_file()}
    assert kept == {"draft": "my draft", ".env": "my settings", "tests_of_mine": "mine\n"}
    assert "set-aside" in project.json("show", run)["notices"][-1]
    assert project.json("prune", "--older-than", "0")["runs"] == []
    project.loopctl("prune", "--older-than", "0", "--force")
    assert not list(project.state.glob("runs/*"))


def test_what_is_saved_while_a_command_agent_runs_is_named_and_outlasts_undo_and_prune(project):
    project.write({"notes": "old"})
    agent = "touch ~/waiting; until [ -e ~/go ]; do sleep 0.02; done"
    process = project.start("run", project.spec(verify="true", agent=agent))
    wait_for((project.home / "waiting").exists)
    project.write({"notes": "typed meanwhile", "../home/go": ""})
    project.finish(process, 0)
    said = project.loopctl("undo").stdout
    assert "notes" in said and "Whatever you saved" in said
    project.loopctl("prune", "--older-than", "0")
    [kept] = project.state.glob("runs/*/set-aside/*/notes")
    assert kept.read_text() == "typed meanwhile"


def test_a_version_that_a_later_round_replaced_outlasts_a_prune_unless_it_is_large(project):
    saved_meanwhile = f"echo mine > notes; echo mine too > draft; {NOISE}"
    agent = by_round(saved_meanwhile, "echo its own > notes; rm draft noise; touch done")
    project.run(verify="test -e done", agent=agent)
    project.loopctl("prune", "--older-than", "0")
    kept = {x.name: x.read_text() for x in project.state.glob("runs/*/set-aside/*/*")}
    assert kept == {"notes": "mine\n", "draft": "mine too\n"}


def test_what_a_failed_run_takes_back_from_a_command_agent_is_named(project):
    saved_meanwhile = "echo exit 2 > check.sh"
    project.write({"check.sh": "exit 1\n"})
    run = project.run(verify="sh check.sh", agent=saved_meanwhile, max_rounds=1, code=1)
    [notice] = run["notices"]
    [kept] = project.state.glob("runs/*/set-aside/*/check.sh")
    assert "check.sh" in notice and str(kept.parent.parent) in notice


def test_a_worktree_with_the_users_files_and_lost_commits_are_spared(project):
    project.commit()
    edited = project.run(verify="true", agent="touch a", workspace="worktree")["run"]
    (project.state / "worktrees" / edited / "notes").write_text("mine")
    wrecked = project.run(verify="true", agent="rm -rf .git")["run"]
    done = project.json("prune", "--older-than", "0")
    assert (done["runs"], done["spared"].keys()) == ([], {edited, wrecked})
    project.loopctl("undo", wrecked)
    assert project.json("prune", "--older-than", "0")["runs"] == [wrecked]
    assert (project.state / "worktrees" / edited / "notes").read_text() == "mine"


def test_a_pack_is_rewritten_only_if_there_is_room(project, monkeypatch):
    project.write({str(number): os.urandom(2000) for number in range(200)})
    snapshots = Snapshots(archive := Archive(project.home), project.dir)
    snapshots.use_rules(b"")
    needed = archive.tree_with(snapshots.take(), dict.fromkeys(map(str, range(100))))
    del snapshots, archive  # and so their pins
    archive = Archive(project.home)

    def packs():
        return {file: file.stat().st_size for file in archive.path.glob("objects/pack/*.pack")}

    before = packs()
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
        collect(archive, lambda: {needed})
    assert packs() == before
    collect(archive, lambda: {needed})
    assert sum(packs().values()) < 0.6 * sum(before.values())
    assert len(dict(archive.read_many(x.id for x in archive.blobs(needed).values()))) == 100
