"""Loops that improve a number, through the real command. The agents are scripted."""

import json
import signal
from pathlib import Path

import pytest

from tests.schedule.support import daily
from tests.support.project import wait_for
from tests.support.shop import UNITTEST, by_round, column, open_shop, prompt

BENCH = '#!/bin/sh\necho >> "$HOME/measured"\ncat cost\n'
# Each measurement is one lower than the one before, and the noise repeats itself.
DRIFTING = """#!/bin/sh
echo >> "$HOME/measured"
n=$(wc -l < "$HOME/measured")
echo $(( $(cat cost) - n + n * n % 5 ))
"""


@pytest.fixture
def project(project):
    project.write({"bench.sh": BENCH, "cost": "100 ms\n"})
    return project


def costs(*values):
    return by_round(*(f"echo {value} > cost; echo Tried {value}." for value in values))


def spec(project, agent, rounds, **keys):
    keys = (
        {"verify": "test ! -e broken"}
        | ({} if "maximize" in keys else {"minimize": "./bench.sh"})
        | keys
    )
    return project.spec(agent=agent, max_rounds=rounds, **keys)


def run(project, agent, rounds, code=0, **keys):
    return project.json("run", spec(project, agent, rounds, **keys), code=code)


def test_the_best_round_is_left_and_each_is_shown(project):
    done = run(project, costs("60 ms", "0.04 s", "500 ms", "NaN"), 4)
    assert done["metric"] == {"baseline": 100, "best": 40} and done["best_round"] == 2
    assert column(done, "metric") == [60, 40, 500, None]
    assert column(done, "kept") == [True, True, False, False]
    assert column(done, "passed") == [True, True, True, False]
    assert project.read("cost") == "0.04 s\n"
    assert len((project.home / "measured").read_text()) == 4 + 4 + 4  # once a round
    assert "+500 ms" in project.loopctl("diff", "--round", 3).stdout
    told = prompt(project, 4)
    assert "Round 3: 500 ms, reverted. Tried 500 ms." in told and "round 2, at 40 ms" in told
    shown = project.loopctl("show").stdout
    assert "100 ms → 40 ms (-60.0%)" in shown and "○> 500 ms" in shown and "● " in shown
    assert "100 ms → 40 ms" in project.json("status")["delivered"][0]["facts"]["Gain"]
    project.loopctl("show", "--html", project.root / "report.html")
    page = (project.root / "report.html").read_text()
    assert "Metric by round" in page and "<title>Round 3: 500 ms</title>" in page


def test_a_faster_round_that_fails_the_check_is_reverted_whole(project):
    agent = by_round("echo 1 ms > cost; touch broken", "echo 200 ms > cost", "echo 9 ms > cost")
    failed = run(project, agent, 2, code=1)
    assert failed["reason"] == "no_improvement" and column(failed, "kept") == [False, False]
    assert project.read("cost") == "100 ms\n" and not (project.dir / "broken").exists()
    assert "before that round was reverted.\n\nThe check exited with 1" in prompt(project, 2)
    assert project.json("resume", failed["run"], "--max-rounds", 3)["metric"]["best"] == 9


def test_a_schedule_runs_it_and_leaves_the_best_version(project):
    project.loopctl("schedule", "add", spec(project, costs("60 ms", "500 ms"), 2), *daily())
    [ticked] = project.json("schedule", "tick")["runs"]
    assert ticked["status"] == "verified" and project.read("cost") == "60 ms\n"


def test_a_target_ends_the_loop_and_is_required(project):
    flags = ["--goal", "Faster.", "--verify", "true", "--minimize", "./bench.sh", "--target"]
    agent = ["--agent-command", costs("60 ms", "40 ms", "30 ms", "20 ms")]
    assert column(project.json("run", *flags, "0.05s", *agent), "metric") == [60, 40]
    assert project.json("run", *flags, "50", *agent)["rounds"] == []
    missed = project.json("run", *flags, "5", *agent, code=1)
    assert missed["reason"] == "max_rounds" and project.read("cost") == "20 ms\n"


def test_drift_earns_nothing_and_hides_no_real_gain(project):
    project.write({"bench.sh": DRIFTING, "cost": "1000\n"})
    done = run(project, by_round("touch a", "echo 900 > cost", "touch b"), 3)
    assert column(done, "kept") == [False, True, False]
    least, most = done["measurement"]["gain"]
    assert 90 < least <= 100 <= most < 110 and done["measurement"]["noise"] > 0
    assert "░" in project.loopctl("show").stdout


def test_a_gain_that_new_measurements_do_not_show_is_not_verified(project):
    project.write({"bench.sh": '#!/bin/sh\ncat "$HOME/load" 2>/dev/null || echo 100\n'})
    failed = run(project, "echo 50 > $HOME/load; touch a", 1, code=1)
    assert failed["reason"] == "no_improvement" and "did not confirm" in failed["message"]


def test_changes_to_the_script_or_its_data_gain_nothing(project):
    script = "#!/bin/sh\necho $(( $(cat cost) * $(cat data/* | wc -l) ))\n"
    project.write({"bench.sh": script, "cost": "10\n", "data/rows": "a\nb\nc\n"})
    agent = by_round("echo 'echo 1' >> bench.sh", "echo a > data/rows; echo 9 > cost")
    done = run(project, agent, 2)
    assert column(done, "restored") == [["bench.sh"], ["data/rows"]]
    assert column(done, "metric") == [30, 27] and project.read("bench.sh") == script


def test_code_that_rewrites_the_data_while_it_is_measured_fails(project):
    files = {"bench.sh": "#!/bin/sh\n. ./lib.sh\nwc -l < input.txt\n", "input.txt": "a\nb\n"}
    project.write(files | {"lib.sh": ":\n"})
    failed = run(project, "echo ': > input.txt' > lib.sh", 1, code=1)
    assert "changed input.txt while it was measured" in failed["rounds"][0]["notes"][0]
    assert project.read("input.txt") == "a\nb\n"


def test_tests_raise_coverage_but_settings_and_exclusions_do_not(project):
    open_shop(project)
    count = "cat tests/*.py .coveragerc shop.py | grep -c -e 'def test' -e omit -e pragma"
    project.write({"coverage.sh": f"#!/bin/sh\n{count}\n", ".coveragerc": "[run]\n"})
    project.write({"shop.py": "def total(prices):\n    return sum(prices)\n"})
    agent = by_round(
        "echo 'omit = shop.py' >> .coveragerc",
        "echo '# pragma: no cover' >> shop.py",
        "sed -i s/^import/'import os,'/ tests/test_shop.py\n"
        "echo '    def test_one(self): self.assertEqual(total([1]), 1)' >> tests/test_shop.py",
    )
    done = run(project, agent, 3, verify=UNITTEST, maximize="./coverage.sh")
    assert column(done, "metric") == [2, None, 3] and column(done, "kept") == [False, False, True]
    assert done["evidence"]["changed_tests"] == ["tests/test_shop.py"]


@pytest.mark.parametrize("rounds", [1, 2])
def test_what_the_check_builds_is_built_for_each_version(project, rounds):
    project.write({".gitignore": "dist/\n"})
    project.commit()
    build = "mkdir -p dist && cp cost dist/out"
    done = run(project, costs("60 ms", "70 ms"), rounds, verify=build, minimize="cat dist/out")
    assert done["metric"] == {"baseline": 100, "best": 60}
    assert project.read("dist/out") == "60 ms\n"


def test_the_reviewer_reads_only_gains_and_can_refuse_one(project):
    answer = json.dumps({"objections": [{"quote": "+1 ms", "why": "It skips the work."}]})
    review = {"command": f"cat >> $HOME/reviews; echo '{answer}'"}
    done = run(project, costs("60 ms", "70 ms", "1 ms"), 3, review=review)
    assert column(done, "kept") == [True, False, False] and done["evidence"]["reviewed"]
    assert (project.home / "reviews").read_text().count("The goal:") == 2


def test_a_gain_that_changes_what_tests_expect_waits_for_a_person(project):
    open_shop(project)
    project.write({"shop.py": "def total(prices):\n    return sum(prices)\n"})
    agent = "sed -i s/total/add/ shop.py tests/test_shop.py; echo 50 ms > cost"
    waiting = run(project, agent, 1, code=4, verify=UNITTEST)
    assert "measures better" in waiting["approvals"][0]["plan"]
    assert project.read("cost") == "50 ms\n"
    assert project.json("approve", waiting["run"])["metric"]["best"] == 50


@pytest.mark.parametrize("output", ["done", "took 3 ms for 4 rows", "nan"])
def test_an_unreadable_baseline_shows_the_line(project, output):
    project.write({"cost": output})
    error = project.loopctl("run", spec(project, "touch worked", 1), code=None)
    assert error.returncode == 5 and output in error.text and "`pattern`" in error.text
    assert not (project.dir / "worked").exists()


def test_a_stop_leaves_the_best_and_a_resume_brings_the_round_back(project):
    slow = "[ -e $HOME/go ] || { echo 500 ms > cost; touch half $HOME/there; sleep 100; }"
    agent = by_round("echo 60 ms > cost", f"{slow}; test -e half && echo 40 ms > cost")
    process = project.start("run", spec(project, agent, 2), "--json")
    wait_for((project.home / "there").exists)
    process.send_signal(signal.SIGTERM)
    stopped = project.finish(process).json
    assert stopped["best_round"] == 1 and project.read("cost") == "60 ms\n"
    assert not (project.dir / "half").exists()
    project.write({"notes": "mine\n"})
    (project.home / "go").touch()
    assert project.json("resume", stopped["run"])["metric"]["best"] == 40
    assert project.read("notes") == "mine\n"


@pytest.mark.parametrize("when", ["in the agent", "while the baseline is swapped in"])
def test_a_crash_changes_nothing(project, when):
    crash = "[ -e $HOME/crashed ] || { touch $HOME/crashed; sleep 100; }"
    second = "echo 500 ms > cost; echo x > stray"
    if when == "in the agent":
        second += f"; {crash}"
    else:
        is_late = "[ -e $HOME/prompt-2 ] && grep -q 100 cost"
        project.write({"bench.sh": f"#!/bin/sh\nif {is_late}; then {crash}; fi\ncat cost\n"})
    process = project.start("run", spec(project, by_round("echo 60 ms > cost", second), 2))
    wait_for((project.home / "crashed").exists)
    process.kill()
    process.wait()
    project.write({"notes": "mine\n"})
    done = project.json("resume")
    assert column(done, "metric") == [60, 500] and project.read("cost") == "60 ms\n"
    assert project.read("notes") == "mine\n" and not (project.dir / "stray").exists()


def test_the_best_racer_wins_and_all_are_measured_one_at_a_time(project):
    alone = '#!/bin/sh\nmkdir "$HOME/busy" || exit 1\ncat cost\nrmdir "$HOME/busy"\n'
    project.write({"bench.sh": alone})
    late = "until [ -e $HOME/first ]; do sleep 0.05; done; sleep 0.3"
    agents = [
        {"name": "quick", "command": "echo 80 ms > cost; touch $HOME/first"},
        {"name": "good", "command": f"{late}; echo 50 ms > cost"},
        {"name": "wrong", "command": "echo 1 ms > cost; touch broken"},
    ]
    done = run(project, None, 1, team="race", agents=agents)
    assert done["metric"]["best"] == 50 and "quick measured 80 ms." in done["rounds"][0]["notes"]


def test_a_branch_has_a_commit_for_each_kept_round(project):
    project.commit()
    done = run(project, costs("60 ms", "70 ms", "40 ms"), 3, workspace="worktree")
    commits = project.git("rev-list", f"main..{done['branch']}").split()
    assert [project.git("show", f"{commit}:cost") for commit in commits] == ["40 ms\n", "60 ms\n"]
    assert project.read("cost") == "100 ms\n"


def test_speed_up_times_a_program_that_the_agent_may_change(project):
    project.write({"app.sh": "#!/bin/sh\nsleep 0.01\n"})
    flags = ["-i", "command=./app.sh", "--verify", "true", "--max-rounds", 1]
    agent = ["--agent-command", "echo exit 3 >> app.sh"]
    failed = project.json("run", "speed-up", *flags, *agent, code=1)
    assert failed["metric"]["baseline"] >= 10 and failed["measurement"]["unit"] == "ms"
    assert "The timed command exited with 3" in failed["rounds"][0]["notes"][0]


WORK = {
    "bench.sh": "#!/bin/sh\n./app.sh\n",
    "app.sh": "#!/bin/sh\necho $((100 + $(cat texts/* | wc -l)))\n",
    "texts/a.txt": "1\n2\n3\n",
    "texts/b.txt": "4\n",
}
SHRINK = "echo 1 > texts/a.txt; rm texts/b.txt"
GAIN = "sed -i.bak s/100/99/ app.sh; rm app.sh.bak"


def test_shrinking_data_that_no_script_names_gains_nothing(project):
    project.write(WORK)
    failed = run(project, by_round(SHRINK, "true"), 2, code=1)
    assert failed["reason"] == "no_improvement" and project.read("texts/b.txt") == "4\n"
    assert "do not count: texts/a.txt" in prompt(project, 2)


@pytest.mark.parametrize("workspace", ["here", "worktree"])
def test_changes_to_ignored_files_are_neither_measured_nor_left(project, workspace):
    large = "1\n2\n3\n" + " " * 2_000_000  # of which no second copy is made once it is put back
    project.write(WORK | {".gitignore": "texts/\n", "texts/a.txt": large.encode()})
    project.commit()
    keys = {"workspace": workspace}
    keys |= {"setup": 'cp -r "$LOOPCTL_ORIGINAL/texts" .'} if workspace == "worktree" else {}
    agent = by_round(f"{SHRINK}; touch broken", "seq 9 > texts/c.txt", f"{SHRINK}; {GAIN}")
    done = run(project, agent, 3, **keys)
    assert done["metric"] == {"baseline": 104, "best": 103}
    left = {file.name: file.read_text() for file in Path(done["directory"], "texts").iterdir()}
    assert left == {"a.txt": large, "b.txt": "4\n"}
