"""Sequence and parallel teams, through the command."""

import threading

from loopctl.workspace.copying.copies import remove
from tests.support.model_server import call, calls, say
from tests.support.project import wait_for


def team(**commands):
    return [{"name": name, "command": command} for name, command in commands.items()]


def copies_of(project):
    return list(project.state.glob("runs/*/copies-*"))


def test_a_sequence_passes_each_reply_on(project):
    agents = team(a="echo from-a; exit 3", b="cat > b.txt; echo from-b", c="cat > c.txt; echo end")
    run = project.run(team="sequence", agents=agents, verify="test -f c.txt")
    assert "from-a" in project.read("b.txt") and "exited with code 3" in project.read("b.txt")
    assert "from-b" in project.read("c.txt") and "from-a" not in project.read("c.txt")
    assert run["result"].strip() == "end"
    assert "a exited with code 3" in project.loopctl("rounds").stdout


def test_parallel_edits_all_land_with_their_ignored_files(project):
    project.write({"f": "one\ntwo\n", "gone": "", ".gitignore": "build/", "build/old": "dep"})
    meet = "touch {0}/{1}; until [ -f {0}/{2} ]; do sleep 0.02; done; cat build/old"
    agents = team(
        a=meet.format(project.root, "a", "b") + "; printf '1\\ntwo\\n' > f; rm gone",
        b=meet.format(project.root, "b", "a") + "; printf 'one\\n2\\n' > f; pwd > build/new",
    )
    run = project.run(team="parallel", agents=agents, verify="test -f build/new")
    assert project.read("f") == "1\n2\n"
    assert project.read("build/new").strip() == str(project.dir)
    assert run["rounds"][0]["changed"] == ["f", "gone"]
    assert run["result"] == "## a\n\ndep\n\n## b\n\ndep"
    assert not copies_of(project)
    project.loopctl("undo")
    assert project.read("f") == "one\ntwo\n"


def test_a_conflict_is_kept_aside_named_and_passed_on(project):
    project.write({"f": "old\n", ".gitignore": "out"})
    told = project.root / "told"
    agents = team(a="echo a | tee f out", b=f"cat > {told}; echo b$LOOPCTL_ROUND | tee f out g")
    project.run(1, team="parallel", agents=agents, verify="false", max_rounds=1, max_agents=1)
    assert [project.read(name) for name in ("f", "out", "g")] == ["a\n", "a\n", "b1\n"]
    kept = sorted(project.state.glob("runs/*/set-aside/*/*"))
    assert [(path.name, path.read_text()) for path in kept] == [("f", "b1\n"), ("out", "b1\n")]
    assert "were not applied: f, out" in project.loopctl("rounds").stdout
    project.write({"f": "old\n"})
    project.run(1, team="parallel", agents=agents, verify="false", max_rounds=2)
    assert "were not applied: f" in told.read_text()


def test_built_in_members_work_at_once_within_max_agents(project, model):
    project.write({"f": "old\n", "test_it.py": "original"})
    all_there = threading.Event()

    def script(request):
        name = request.system[-1]
        if len(model.requests) >= 2:
            all_there.set()
        if request.turn:
            assert [result.is_error for result in request.results] == [False, False, True]
            return f"{name} is done"
        return calls(
            call("write", path=str(project.dir / f"{name}.txt"), content=name),
            call("shell", command=f"cp {name}.txt f"),
            call("write", path="test_it.py", content="weakened"),
            hold=all_there,
        )

    model.script = script
    agents = [{"name": name, "role": name} for name in "abc"]
    verify = "cat a.txt b.txt c.txt"
    project.run(team="parallel", agents=agents, verify=verify, max_agents=2, protect=["test_*"])
    assert model.most_at_once == 2
    assert project.read("f") == "a"
    shown = project.loopctl("rounds", "--round", "1").stdout
    assert "b made changes that conflict" in shown and "c made changes that conflict" in shown
    assert all(f"{name}: " in shown for name in "abc") and shown.count("tokens") >= 3


def test_a_crash_loses_no_edit_and_hides_no_conflict(project, model):
    project.write({"f": "old\n"})
    never = threading.Event()

    def script(request):
        name = request.system[-1]
        if request.turn:
            return say("Done.", hold=never if name == "b" else None)
        return calls(*(call("write", path=path, content=name) for path in ("f", name)))

    model.script = script
    agents = [{"name": name, "role": name} for name in "ab"]
    spec = project.spec(team="parallel", agents=agents, verify="cat a b", max_agents=1)
    process = project.start("run", spec)
    model.wait_for_requests(4)
    process.kill()
    process.wait()
    never.set()
    assert "b made changes that conflict" in project.loopctl("resume").stdout
    assert len(model.requests) == 5
    assert project.read("f") == "a" and not copies_of(project)


def test_a_member_whose_copy_is_gone_starts_again(project, model):
    never = threading.Event()
    model.script = lambda request: (
        say("Done.", hold=never) if request.turn else call("write", path="b", content="b")
    )
    agents = [*team(a=f"touch a; echo ran >> {project.root}/a"), {"name": "b"}]
    spec = project.spec(team="parallel", agents=agents, verify="cat a b", max_agents=1)
    process = project.start("run", spec)
    model.wait_for_requests(2)
    process.kill()
    process.wait()
    never.set()
    remove(*copies_of(project))
    assert "b worked is gone" in project.loopctl("resume").stdout
    assert (project.root / "a").read_text() == "ran\n"


def test_cancelling_removes_the_copies(project):
    agents = team(a=f"touch {project.root}/a; sleep 600", b="sleep 600")
    process = project.start("run", project.spec(team="parallel", agents=agents, verify="false"))
    wait_for((project.root / "a").exists)
    project.loopctl("cancel")
    project.finish(process, 130)
    assert not copies_of(project)


def test_file_tools_see_their_own_edits_and_need_no_whole_copy(project, model):
    project.write({"f": "#!/bin/sh\none\ntwo\n", ".gitignore": "*.log", "kept.log": "old\n"})
    project.commit()
    project.git("add", "-f", "kept.log")
    (project.dir / "link").symlink_to("f")
    edits = {
        "a": [("link", "one", "1"), ("kept.log", "old", "new")],
        "b": [("f", "two", "2")],
    }
    seen = {}

    def script(request):
        name = request.system[-1]
        if request.turn:
            seen[name] = request.results[-1]
            assert not list(project.state.glob("runs/*/copies-*/*/work"))
            assert project.read("f") == "#!/bin/sh\none\ntwo\n"
            return "Done."
        return calls(
            *(call("edit", path=path, old=old, new=new) for path, old, new in edits[name]),
            call("write", path=f"new/{name}.log", content=name),
            call("read", path="f"),
        )

    model.script = script
    agents = [{"name": name, "role": name} for name in "ab"]
    project.run(team="parallel", agents=agents, verify="test -x f && cat new/a.log new/b.log")
    read = "1\t#!/bin/sh\n2\t{}\n3\t{}\n[3 lines in all]".format
    assert seen == {"a": read("1", "two"), "b": read("one", "2")}
    assert (project.read("f"), project.read("kept.log")) == ("#!/bin/sh\n1\n2\n", "new\n")
    assert (project.dir / "link").is_symlink()
