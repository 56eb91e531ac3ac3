"""Copies that borrow the original's dependencies. The model is scripted."""

import threading

import pytest

from loopctl.process.sandbox import linux
from loopctl.workspace.copying.borrowing import MIN_ENTRIES
from tests.support.model_server import call, calls, say
from tests.support.project import wait_for

LIBRARY = "node_modules/lib/index.js"
TEAM = {"team": "parallel", "agents": [{"name": x, "role": x} for x in "ab"], "review": "off"}
TASKS = {"tasks": {"file": "PLAN.md", "at_once": 2}, "review": "off", "max_rounds": 1}


@pytest.fixture(autouse=True)
def installed(project):
    project.write({f"node_modules/many/{number}": "" for number in range(MIN_ENTRIES)})
    project.write({LIBRARY: "old", "node_modules/lib/package.json": "{}", "own/file": "1"})
    project.write({"PLAN.md": "- [ ] task-a\n- [ ] task-b\n"})
    if not linux.overlays_work([f"{project.dir}/own"], "/", str(project.root)):
        pytest.skip("overlays are not permitted here")


def script(model, **turns):
    """Give each member or task its turns. Returns what each was told after the last."""
    results = {}

    def reply(request):
        name = next(x for x in turns if request.system.endswith(x) or f"task-{x}" in request.prompt)
        if request.turn < len(turns[name]):
            turn = turns[name][request.turn]
            return turn() if callable(turn) else turn
        results[name] = request.results
        return say("Done.")

    model.script = reply
    return results


def shell(command):
    return call("shell", command=command)


def test_members_see_the_dependencies_and_change_only_their_own(project, model):
    (project.dir / "node_modules/lib/absolute").symlink_to(project.dir / "own")
    (project.dir / "node_modules/lib/up").symlink_to("../../own")
    project.write({"../home/.ssh/file": "private"})
    has_changed = threading.Event()

    def after_the_change():
        assert project.read(LIBRARY) == "old" and project.read("own/file") == "1"
        assert not list(project.state.glob("runs/*/copies-*/*/work/*/node_modules/many/*"))
        has_changed.set()
        return calls(shell(f"cat {LIBRARY} own/file; ls node_modules/many | wc -l"))

    a = calls(
        shell("echo 2 > node_modules/lib/absolute/file; echo x > node_modules/new"),
        call("edit", path=LIBRARY, old="old", new="new"),
    )
    b = calls(
        shell(f"cat {LIBRARY}; mv own kept; ln -s ~/.ssh own"),
        call("read", path="node_modules/lib/package.json"),
        call("read", path="node_modules/lib/up/file"),
        shell("rm own; mv kept own"),
    )
    told = script(model, a=[a, after_the_change], b=[b.but(hold=has_changed)])
    project.run(1, verify="false", max_rounds=1, **TEAM)
    assert told["a"] == [f"new2\n{MIN_ENTRIES}"]
    assert told["b"][:2] == ["old", "1\t{}\n[1 line in all]"]
    assert "outside the work directory" in told["b"][2]
    assert [*map(project.read, (LIBRARY, "own/file", "node_modules/new"))] == ["new", "2\n", "x\n"]


def test_a_borrowed_folder_can_be_removed_and_made_anew(project, model):
    anew = "test ! -e node_modules && mkdir node_modules && ls -A node_modules && echo anew"
    told = script(model, a=[shell("rm -rf node_modules"), shell(anew)], b=[shell("true")])
    project.run(verify="true", **TEAM)
    assert (told["a"], project.read(LIBRARY)) == (["anew"], "old")


def test_a_hand_edit_in_a_tasks_copy_is_an_objection_and_stays_there(project, model):
    script(model, a=[shell(f"touch a; echo edited > {LIBRARY}")], b=[shell("touch b")])
    run = project.run(1, verify=f"test -s {LIBRARY}", **TASKS)
    assert [task["status"] for task in run["tasks"]] == ["failed", "verified"]
    assert "Installed dependencies were edited" in project.loopctl("show").stdout
    assert project.read(LIBRARY) == "old"


def test_an_install_reaches_the_directory_only_when_no_other_task_borrows(project, model):
    install = "touch a; mkdir node_modules/new; echo {} > node_modules/new/package.json"
    passed = f"until [ -e {project.tmp}/passed ]; do sleep 0.02; done"
    told = script(
        model, a=[shell(install)], b=[shell(f"{passed}; sleep 1; ls node_modules | tee b")]
    )
    project.run(verify=f"if [ -e a ]; then touch {project.tmp}/passed; fi", **TASKS)
    assert told["b"] == ["lib\nmany"]
    assert project.read("node_modules/new/package.json") == "{}\n"


def test_a_copy_keeps_its_changes_to_the_dependencies_across_a_crash(project, model):
    never, has_changed = threading.Event(), threading.Event()

    def hang():
        has_changed.set()
        return say("Done.", hold=never)

    change = shell(f"echo new > {LIBRARY}; rm -r node_modules/many")
    script(model, a=[change, hang], b=[shell("true")])
    process = project.start("run", project.spec(verify="false", max_rounds=1, **TEAM))
    wait_for(has_changed.is_set)
    process.kill()
    process.wait()
    never.set()
    told = script(model, a=[change, shell("cat node_modules/*/*")], b=[shell("true")])
    project.loopctl("resume", code=1)
    assert told["a"] == ["new\n{}"]


def test_command_agents_work_on_dependencies_of_their_own(project):
    """They borrow only as root on a machine without containers, and else get whole copies."""
    agents = [{"name": x, "command": f"cat {LIBRARY} > {x}; echo {x} > {LIBRARY}"} for x in "ab"]
    project.run(1, team="race", agents=agents, verify="false", max_rounds=1)
    assert (project.read("a"), project.read(LIBRARY)) == ("old", "old")
