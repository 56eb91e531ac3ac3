"""Versions of the user's that a run replaces are named, can be restored, and outlast a prune."""

import signal

import pytest

from tests.support.files import everything
from tests.support.project import wait_for
from tests.support.replies import call, say


def shell(command):
    return call("shell", command=command)


def kept_by_prune(project):
    assert project.json("prune", "--older-than", "0")["runs"]
    return set_aside(project)


def set_aside(project):
    files = project.state.glob("runs/*/set-aside/**/*")
    return {file.read_text() for file in files if file.is_file()}


@pytest.mark.parametrize(
    "agent", ["git reset -q --hard", "echo other > app/a", "git add -A; git reset -q --hard"]
)
@pytest.mark.parametrize("folder", [".", "app"])
def test_prune_keeps_uncommitted_work_that_the_run_overwrote(project, agent, folder):
    project.write({"app/a": "committed", "app/b": "committed too"})
    project.commit()
    project.write({"app/a": "mine"})
    spec = project.spec(verify="true", agent=f"cd {project.dir}; {agent}; echo 2 > app/b")
    project.loopctl("run", spec, "-C", folder)
    assert kept_by_prune(project) == {"mine"}


@pytest.mark.parametrize("ignored", ["", "*.db"], ids=["recorded", "ignored"])
def test_prune_keeps_what_the_baseline_check_overwrote(project, ignored):
    project.write({"x.db": "mine", ".gitignore": ignored})
    project.run(verify="echo z > x.db", agent="touch a")
    assert kept_by_prune(project) == {"mine"}


@pytest.mark.parametrize("ignored", ["", "notes"], ids=["recorded", "ignored"])
def test_prune_keeps_a_save_from_one_shell_command_that_the_next_overwrote(project, model, ignored):
    project.write({"notes": "old", ".gitignore": ignored})
    model.script = [shell("printf mine > notes"), shell("echo its own > notes"), say("Done.")]
    project.run(verify="true", review="off")
    assert kept_by_prune(project) == {"old", "mine"}


@pytest.mark.parametrize(
    ("name", "overwrite"),
    [("a", "git checkout a"), ("a", "echo 3 > a"), ("a", "rm a"), (".env", "echo 3 > .env")],
)
def test_an_edit_between_two_of_the_agents_comes_back(project, model, name, overwrite):
    project.write({"a": "1", ".env": "1", ".gitignore": ".env"})
    project.commit()
    model.script = [
        shell(f"echo 2 > {name}"),
        lambda _: project.write({name: "mine"}) or shell(overwrite),
        say("Done."),
    ]
    project.run(verify="true", review="off")
    diff = project.json("diff")
    assert diff["files"] + diff["other_files"] == [name]
    assert f"that you saved during the run: {name}" in project.loopctl("undo").stdout
    assert project.read(name) == "mine"
    assert project.json("undo")["left_alone"] == [name]
    project.loopctl("undo", "--all")
    assert project.read(name) == "1"
    assert "mine" in kept_by_prune(project)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_edit_that_resume_overwrites_comes_back(project, stop):
    project.write({"a": "1"})
    agent = "echo 2 > a; test -e ~/edited && exit; touch ~/edited; sleep 600"
    process = project.start("run", project.spec(verify="true", agent=agent))
    wait_for((project.home / "edited").exists)
    process.send_signal(stop)
    project.finish(process)
    project.write({"a": "mine"})
    project.loopctl("resume")
    project.loopctl("undo")
    assert project.read("a") == "mine"
    project.loopctl("undo", "--redo")
    assert "mine" in kept_by_prune(project)


TESTED = {
    "m.py": "def f(): return 0\n",
    "test_m.py": """
        import unittest, m
        class T(unittest.TestCase):
            def test_a(self): self.assertEqual(m.f(), 1)
            def test_b(self): self.assertTrue(m.f() >= 0)
    """,
}
WAIT = "touch $TMPDIR/waiting; until [ -e $TMPDIR/go ]; do sleep 0.02; done"


def run_and_save(project, name, code=0, **keys):
    """Add a line to a file while one of the run's commands is at `WAIT`."""
    keys = {"review": "off", "max_rounds": 1} | keys
    process = project.start("run", project.spec(**keys), "--json")
    wait_for((project.tmp / "waiting").exists)
    with (project.dir / name).open("a") as file:
        file.write("# mine\n")
    (project.tmp / "go").touch()
    return project.finish(process, code).json


def is_named_and_kept(project, run, name):
    is_named = any(name in notice and "set-aside" in notice for notice in run["notices"])
    return is_named and any("# mine" in text for text in set_aside(project))


@pytest.mark.parametrize(
    ("name", "in_shell", "in_check"), [("notes", WAIT, "true"), ("m.py", "true", WAIT)]
)
def test_a_run_that_gives_up_names_what_it_takes_back(project, model, name, in_shell, in_check):
    project.write(TESTED)
    model.script = [shell(f"echo 'def f(): return -1' > m.py; {in_shell}"), say("Done.")]
    check = f"if [ $LOOPCTL_ROUND = 1 ]; then {in_check}; fi; python -m unittest"
    assert is_named_and_kept(project, run_and_save(project, name, 1, verify=check), name)


def test_a_failed_task_names_what_it_takes_back(project):
    project.write({"PLAN.md": "- [ ] one\n", "notes": ""})
    run = run_and_save(project, "notes", 1, tasks="PLAN.md", verify="test ! -s notes", agent=WAIT)
    assert is_named_and_kept(project, run, "notes")


@pytest.mark.parametrize("edit", ["sed -i 's/>= 0/>= -5/' test_m.py", "true"])
def test_a_save_to_a_test_while_its_original_runs_is_named(project, edit):
    project.write(TESTED)
    is_original = "[ $LOOPCTL_ROUND = 1 ] && grep -q '>= 0' test_m.py"
    check = f"if {is_original}; then {WAIT}; fi; python -m unittest"
    agent = f"echo 'def f(): return 1' > m.py; {edit}"
    run = run_and_save(project, "test_m.py", None, verify=check, agent=agent)
    assert is_named_and_kept(project, run, "test_m.py")


@pytest.mark.parametrize(("name", "rounds"), [("a", 1), ("new", 1), (".env", 1), ("a", 2)])
def test_undo_spares_a_save_during_the_check_to_a_file_of_the_agents(project, name, rounds):
    project.write({"a": "1\n", ".env": "1\n", ".gitignore": ".env"})
    check = f"if [ $LOOPCTL_ROUND = 1 ]; then {WAIT}; fi; test $LOOPCTL_ROUND = {rounds}"
    run_and_save(project, name, verify=check, agent=f"echo 2 >> {name}", max_rounds=2)
    assert f"{name} (changed while the check ran)" in project.loopctl("undo").stdout
    assert "# mine" in project.read(name)
    assert project.json("undo", "--all")["reverted"] == [name]


def test_undo_reverts_what_the_check_only_formatted(project):
    project.write({"a.py": "x = 1\n"})
    agent = """echo "import sys,os;y={'b':0XA}" >> a.py"""
    project.run(verify="ruff format -n a.py && ruff check -n --fix --select F a.py", agent=agent)
    assert project.read("a.py") == 'x = 1\n\ny = {"b": 0xA}\n'
    assert "Also changed while the check ran: a.py" in project.loopctl("undo").stdout
    assert project.read("a.py") == "x = 1\n"


@pytest.mark.parametrize(
    ("agent", "check", "names"),
    [
        ("git clean -fdxq", "true", ".env, data/x"),
        ("echo 2 > .env; touch data/new", "true", ".env"),
        ("touch go", "test ! -e go || rm -r data", "data/x"),
        ("mv .env x; mv x .env", "date +%N > data/x", None),
    ],
)
def test_a_run_names_the_ignored_files_that_it_replaced(project, agent, check, names):
    project.write({".env": "1", "data/x": "1", ".gitignore": ".env\ndata\n"})
    project.commit()
    notices = project.run(verify=check, agent=agent)["notices"]
    assert [f"in no patch: {names}. " in each for each in notices] == ([True] if names else [])


def test_a_run_that_gives_up_says_which_files_are_not_as_they_were(project, model):
    project.write(TESTED | {".env": "1", ".gitignore": ".env", "both": "1"})
    model.script = [
        shell("echo 'def f(): return -1' > m.py; echo 2 | tee .env both"),
        lambda _: project.write({"both": "mine"}) or say("Done."),
    ]
    run = project.run(1, verify="python -m unittest", max_rounds=1)
    assert "as they were, except for .env, both." in run["message"]


@pytest.mark.parametrize("then", ["true", "git -c user.name=A -c user.email=a@a commit -qam Work"])
def test_committed_files_beside_a_subfolder_are_named_and_come_back(project, then):
    project.write({"app/a": "1", "edited": b"1\r\n", "lib/a tool": "#!1", "touched": "1"})
    project.write({".gitattributes": "edited text eol=crlf"})
    project.commit()
    before = everything(project.dir)
    agent = f"echo 2 > ../edited; rm -r ../lib; touch ../touched; {then}"
    run = project.json("run", project.spec(verify="true", agent=agent), "-C", "app")
    assert "in no patch: ../edited, ../lib/a tool." in run["notices"][0]
    done = project.json("undo", run["run"])
    assert (done["reverted"], done["left_alone"]) == (["../lib/a tool"], ["../edited"])
    project.loopctl("undo", run["run"], "--all")
    assert everything(project.dir) == before


def test_the_users_work_beside_a_subfolder_is_not_the_runs(project, model):
    project.write({"app/a": "1", "b": "1"})
    project.commit()
    model.script = [lambda _: project.write({"b": "mine"}) or say("Done.")]
    run = project.json("run", project.spec(verify="true", review="off"), "-C", "app")
    assert run["notices"] == project.json("undo", run["run"], "--all")["reverted"] == []


def test_a_save_to_a_locked_file_that_is_put_back_is_named(project):
    project.write({"locked": ""})
    run = run_and_save(project, "locked", verify="true", agent=WAIT, protect=["locked"])
    assert is_named_and_kept(project, run, "locked")


@pytest.mark.parametrize("size", [10, 300_000])
@pytest.mark.parametrize("is_pruned_each_time", [False, True])
@pytest.mark.parametrize("ignored", ["", "out.*"], ids=["recorded", "ignored"])
def test_prune_keeps_no_report_of_a_check_but_the_users_edit_of_it(
    project, size, is_pruned_each_time, ignored
):
    project.write({".gitignore": ignored})
    check = f"(date +%N; yes | head -c {size}) > out.$(echo txt)"
    for night in range(5):
        project.write({"out.txt": "mine"} if night == 3 else {})
        project.run(verify=check, agent="true")
        if is_pruned_each_time:
            project.loopctl("prune", "--keep", "1")
    assert kept_by_prune(project) == {"mine"}
