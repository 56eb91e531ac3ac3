"""Races, through the command."""

import subprocess
import sys

from tests.support.model_server import call, calls
from tests.support.project import PYTEST, is_alive, wait_for

CODE = {
    "m.py": "a = b = c = 0\n",
    "test_m.py": "import m\n" + "".join(f"def test_{n}(): assert m.{n}\n" for n in "abc"),
}


def race(**commands):
    agents = [{"name": name, "command": command} for name, command in commands.items()]
    return {"team": "race", "agents": agents}


def after(path):
    return f"until [ -s {path} ]; do sleep 0.02; done"


def test_the_first_pass_wins_and_the_rest_leave_nothing(project):
    project.write({".gitignore": "deps/", "deps/lib": "dep\n", "old": ""})
    project.commit()
    pid, checks = project.root / "pid", project.root / "checks"
    racers = race(
        slow=f"touch lost; echo spoilt >> deps/lib; echo $$ > {pid}; sleep 600",
        absent="no-such-agent-program",
        fast=f"{after(pid)}; cp deps/lib won; git rm -q old; echo mine",
    )
    run = project.run(**racers, verify=f"pwd >> {checks}; test -f won")
    assert run["result"] == "mine\n" and run["rounds"][0]["changed"] == ["old", "won"]
    assert project.read("won") == project.read("deps/lib") == "dep\n"
    assert project.git("status", "--porcelain") == " D old\n?? won\n"
    assert not is_alive(pid.read_text())
    here = [line == str(project.dir) for line in checks.read_text().splitlines()]
    assert here == [True, False, True]
    assert not [step for step in run["steps"] if step["status"] == "running"]
    assert not list(project.state.glob("runs/*/copies-*"))
    assert "fast won the race" in project.loopctl("rounds").stdout


def test_the_best_score_is_carried_on_and_a_weakened_test_wins_nothing(project):
    project.write(CODE)
    racers = race(
        cheat="echo 'def test_a(): pass' > test_m.py",
        one="echo 'c = 1' >> m.py",
        two="echo 'a = b = 1' >> m.py",
    )
    run = project.run(**racers, verify=PYTEST)
    assert [each["score"]["passed"] for each in run["rounds"]] == [2, 3]
    assert project.read("m.py") == "a = b = c = 0\na = b = 1\nc = 1\n"
    assert project.read("test_m.py") == CODE["test_m.py"]


def test_a_win_counts_only_if_it_holds_in_the_real_directory(project):
    project.write({".gitignore": "built"})
    racers = race(a="touch built", b="true")
    assert project.run(1, **racers, verify="test -f built", max_rounds=1)["status"] == "failed"


def test_what_a_winner_did_to_protected_files_is_restored_and_listed(project):
    project.write({"rules": "strict"})
    racers = race(a="touch fixed; echo lax > rules", b="true")
    run = project.run(**racers, verify="test -f fixed", protect=["rules"])
    assert run["rounds"][0]["restored"] == ["rules"] and project.read("rules") == "strict"


def test_a_race_with_nobody_available_is_an_error(project):
    racers = race(a="no-such-agent-program", b="nor-this-program")
    assert project.run(5, **racers, verify="false")["reason"] == "agent_unavailable"


def test_a_racer_that_crashes_does_not_win_on_a_check_that_passed_before(project):
    checked = project.root / "checked"
    racers = race(a="exit 1", b=f"{after(checked)}; touch work")
    project.run(**racers, verify=f'[ "$LOOPCTL_ROUND" = 0 ] || echo yes > {checked}')
    assert (project.dir / "work").exists()


def test_a_crashed_race_goes_on_in_the_same_copies(project):
    log, go = project.root / "log", project.root / "go"
    racers = race(
        a=f"echo a >> {log}; touch wrong",
        b=f"[ -f {go} ] && mv half right && exit; touch half; echo b >> {log}; sleep 600",
    )
    process = project.start("run", project.spec(**racers, verify="test -f right", max_agents=1))
    wait_for(lambda: log.exists() and "b" in log.read_text())
    process.kill()
    process.wait()
    go.touch()
    assert project.json("resume")["rounds"][0]["changed"] == ["right"]
    assert log.read_text().split() == ["a", "b"]
    assert not list(project.state.glob("runs/*/copies-*"))


def test_an_editable_install_is_tested_in_the_copy(project):
    venv = project.dir / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("m.pth").write_text(f"{project.dir}/src\n")
    project.write({"src/m.py": "ok = False\n"})
    racers = race(a="touch useless", b="echo 'ok = True' > src/m.py")
    run = project.run(**racers, verify=".venv/bin/python -c 'import m; assert m.ok'")
    assert run["rounds"][0]["changed"] == ["src/m.py"]


def test_built_in_racers_are_confined_to_their_copies(project, model):
    project.write(CODE)
    outside = project.home / "escaped"

    def script(request):
        if request.system.endswith("idle") or request.turn:
            return "Done."
        return calls(
            call("shell", command=f"touch {outside}"),
            call("write", path="m.py", content="a = b = c = 1\n"),
        )

    model.script = script
    agents = [{"name": name, "role": name} for name in ("idle", "busy")]
    project.run(team="race", agents=agents, verify="grep -q 1 m.py", max_rounds=1)
    assert not outside.exists()
    assert "busy won the race" in project.loopctl("rounds").stdout


def test_a_race_in_a_worktree_with_a_hidden_check(project):
    project.write({"secret.sh": "#!/bin/sh\ngrep -q right answer\n"})
    project.commit()
    racers = race(a="echo wrong > answer", b="echo right > answer")
    verify = ["test -f answer", {"run": "./secret.sh", "hidden": True}]
    run = project.run(**racers, verify=verify, workspace="worktree", max_rounds=1)
    assert project.git("show", f"{run['branch']}:answer") == "right\n"
    assert not (project.dir / "answer").exists()


def test_a_paused_race_keeps_its_copies_until_it_is_cancelled(project):
    started = project.root / "started"
    racers = race(a=f"echo yes > {started}; sleep 600", b="sleep 600")
    process = project.start("run", project.spec(**racers, verify="false"))
    wait_for(started.exists)
    process.terminate()
    project.finish(process, 130)
    assert list(project.state.glob("runs/*/copies-*"))
    project.loopctl("cancel")
    assert not list(project.state.glob("runs/*/copies-*"))
