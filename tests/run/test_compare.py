"""`compare`, with scripted agents: these show the bookkeeping, and nothing about any model."""

import os
import pty
import random
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from loopctl.views import comparison, intervals, stats
from tests.support.project import is_alive, wait_for
from tests.support.replies import call, say

COMMIT = "git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm trial"


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def leftovers(project):
    return [path.name for path in project.tmp.iterdir()]


def test_trials_take_turns_on_fresh_copies_and_leave_no_trace(project):
    project.write({"file": "x"})
    project.commit()
    before, told, summary = everything(project.dir), project.root / "told", project.root / "md"
    keys = {"verify": "test -f done", "max_rounds": 1}
    good = project.spec(
        "good.yaml",
        f"touch done; {COMMIT}; echo 'goal: [' > {project.root}/good.yaml",
        workspace="worktree",
        **keys,
    )
    bad = project.spec("bad.yaml", "echo y > file", notify=f"touch {told}", **keys)
    found = project.json(
        "compare", good, bad, "--trials", 4, env={"GITHUB_STEP_SUMMARY": str(summary)}
    )
    order = "".join(trial["loop"].removeprefix("trial:")[0] for trial in found["trials"])
    assert order == "gbbggbbg"
    assert [(x["verified"], x["counted"]) for x in found["loops"]] == [(4, 4), (0, 4)]
    assert found["loops"][0]["journals"]["already_passing"] == 0
    assert found["loops"][0]["intervals"]["usd_per_verified"] is None
    assert found["differences"][0] == {
        "figure": "verified_rate",
        "better": str(good),
        "worse": str(bad),
    }
    assert everything(project.dir) == before
    assert not (leftovers(project) or told.exists() or summary.exists())
    assert project.json("runs", "--loop", "bad") == []
    assert "+y" in project.loopctl("diff", "trial:bad").stdout


def test_a_trial_in_a_linked_worktree_cannot_commit_to_its_repository(project):
    project.commit()
    linked = project.root / "linked"
    project.git("worktree", "add", "-q", str(linked))
    before = everything(project.dir)
    spec = project.spec(agent=f"touch done; {COMMIT}", verify="git log | grep trial")
    found = project.json("compare", spec, spec, "--trials", 1, "-C", linked)
    assert [x["verified"] for x in found["loops"]] == [1, 1]
    assert everything(project.dir) == before


def test_an_editable_install_and_the_loops_own_scripts_are_those_of_the_copy(project):
    project.write(
        {
            ".gitignore": ".venv\n",
            "src/shop.py": "OK = False\n",
            "loops/mend": '#!/bin/sh\necho "OK = True" > "$(dirname "$0")/../src/shop.py"\n',
            "loops/job.yaml": """
                goal: Mend it.
                verify: .venv/bin/python -B -c 'import shop; assert shop.OK'
                agents: [{command: $LOOPCTL_LOOP_DIR/mend}]
                max_rounds: 1
            """,
        }
    )
    venv = project.dir / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "shop.pth").write_text(f"{project.dir}/src\n")
    done = project.loopctl("compare", "job", "job", "--trials", 1)
    assert done.stdout.count("1/1 (100%)") == 2, done.stdout
    assert "cannot tell the loops apart" in done.stdout
    assert project.read("src/shop.py") == "OK = False\n"


def test_the_overall_budget_holds_and_a_trial_that_it_cuts_is_not_counted(project, model):
    def reply(request):
        return say("x" * 4 * min(4000, request.body["max_tokens"]))

    model.script = reply
    spec = project.spec(verify="false", max_rounds=2, sandbox="off", budget={"usd": 1})
    one = project.json("run", spec, code=1)["usage"]["usd"]
    found = project.json("compare", spec, spec, "--usd", one * 1.3, code=3)
    assert one < found["usd"] <= one * 1.3
    assert [trial["cut"] for trial in found["trials"]] == [None, "out of budget"]
    assert [(x["runs"], x["counted"]) for x in found["loops"]] == [(1, 1), (1, 0)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_reports_what_there_is(project, number):
    pid = project.root / "pid"
    quick = project.spec("quick.yaml", "true", verify="true")
    slow = project.spec("slow.yaml", f"echo $$ > {pid}; exec sleep 600", verify="true")
    process = project.start("compare", quick, slow, "--json")
    agent = wait_for(lambda: pid.exists() and pid.read_text().strip())
    process.send_signal(number)
    found = project.finish(process, 130).json
    assert [(x["status"], x["cut"]) for x in found["trials"]] == [
        ("verified", None),
        ("cancelled", "interrupted"),
    ]
    assert not is_alive(agent) and not leftovers(project)


def test_a_trial_that_waits_or_dies_fails_and_nothing_is_left_to_resume(project):
    graph = 'from loopctl import graph\n@graph(id="ask")\ndef ask(g): g.approve("go", plan="?")\n'
    dies = 'import os\nfrom loopctl import graph\n@graph(id="die")\ndef die(g): os._exit(9)\n'
    project.write({"ask.py": graph, "die.py": dies})
    found = project.json("compare", "ask.py", "die.py", "--trials", 1)
    assert [x["stop_reasons"] for x in found["loops"]] == [{"approval": 1}, {"internal": 1}]
    assert [run["status"] for run in project.json("runs")] == ["failed", "failed"]


def test_a_terminal_gets_a_progress_bar(project):
    spec = project.spec(agent="true", verify="true")
    ours, theirs = pty.openpty()
    process = project.start(
        "compare", spec, spec, "--trials", 1, stdout=theirs, env={"TERM": "xterm"}
    )
    os.close(theirs)
    seen = b""
    with suppress(OSError):  # how Linux ends a terminal's output
        while piece := os.read(ours, 4096):
            seen += piece
    os.close(ours)
    project.finish(process, 0)
    assert "━" in seen.decode() and b"passed before any work" in seen


def test_bad_requests_are_refused_before_any_trial(project):
    spec = project.spec(agent="true", verify="true")
    absolute = project.spec("absolute.yaml", "true", verify=f"test -f {project.dir}/done")
    for args, cause in [
        ([spec], "from 2 to"),
        ([spec, absolute], "relative path"),
        (
            [spec, project.spec("told.yaml", "true", verify="true", goal=f"Fix {project.dir}")],
            "copy",
        ),
        ([spec, spec, "--usd", "lots"], "--usd"),
        ([spec, project.spec("keyless.yaml", verify="true")], "ANTHROPIC_API_KEY"),
    ]:
        assert cause in project.loopctl("compare", *args, code=2).stderr
    assert project.json("runs") == []


@pytest.mark.parametrize("trials", [4, 10])
def test_equal_loops_are_seldom_told_apart(trials):
    rng = random.Random(2)

    def result(label):
        rounds = [rng.choice([1, 1, 2, 3, 4, 4]) for _ in range(trials)]
        wins = sum(number < 4 for number in rounds)
        costs = [number * rng.lognormvariate(0, 0.4) for number in rounds]
        found = {
            "verified_rate": intervals.of_rate(wins, trials),
            "mean_rounds": intervals.of_mean(rounds),
            "mean_seconds": intervals.of_mean(costs),
            "usd_per_verified": intervals.of_cost_per_success(costs, wins),
        }
        return comparison.Result(label, stats.Figures("", "", counted=trials, verified=wins), found)

    claims = sum(bool(comparison.differences([result("a"), result("b")])) for _ in range(500))
    assert claims <= 25


def test_a_confined_agent_has_the_copy_and_its_history(project, model):
    project.commit()
    command = "git log --format=%s > done"
    model.script = lambda request: say("Ok") if request.turn else call("shell", command=command)
    spec = project.spec(verify="grep Work done", max_rounds=1)
    found = project.json("compare", spec, spec, "--trials", 1)
    assert [x["verified"] for x in found["loops"]] == [1, 1]
    assert all(x["usd_per_verified"] > 0 for x in found["loops"])
