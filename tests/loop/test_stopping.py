"""When a loop stops, and why. The agents are scripted."""

import pytest

from tests.support.project import PYTEST, system_path
from tests.support.shop import FIX, UNITTEST, by_round, column, open_shop, prompt

BUSY = "echo $LOOPCTL_ROUND > note"
FIVE = {
    "test_five.py": "import os, unittest\nclass T(unittest.TestCase):\n"
    + "".join(f"    def test_{n}(self): assert os.path.exists('{n}')\n" for n in range(1, 6))
}


@pytest.mark.parametrize(
    ("agent", "failures", "stalled", "rounds", "reason", "ended"),
    [
        ("true", 2, 2, 2, "consecutive_failures", 2),
        ("true", 3, 2, 2, "stalled", 2),
        ("true", 3, 3, 2, "max_rounds", 2),
        (BUSY, 9, 1, 3, "max_rounds", 3),
        (BUSY, 3, 3, 4, "consecutive_failures", 3),
        (by_round("true", BUSY), 9, 2, 9, "stalled", 4),
    ],
)
def test_limits(project, agent, failures, stalled, rounds, reason, ended):
    run = project.run(
        1,
        verify="false",
        agent=agent,
        max_consecutive_failures=failures,
        max_stalled_rounds=stalled,
        max_rounds=rounds,
    )
    assert (run["status"], run["reason"], len(run["rounds"])) == ("failed", reason, ended)
    assert ("Nothing changed" in run["message"]) == (agent != BUSY)


def test_a_better_score_resets_the_streak(project):
    project.write(FIVE)
    run = project.run(verify=UNITTEST, agent="touch $LOOPCTL_ROUND", max_rounds=6)
    assert [score["passed"] for score in column(run, "score")] == [1, 2, 3, 4, 5]


def test_without_progress_every_failed_round_counts(project):
    project.write(FIVE)
    verify = {"run": UNITTEST, "progress": False}
    run = project.run(1, verify=verify, agent="touch $LOOPCTL_ROUND", max_rounds=6)
    assert (run["reason"], len(run["rounds"])) == ("consecutive_failures", 3)


def test_only_beating_the_best_score_is_progress(project):
    project.write(FIVE)
    agent = by_round("touch 1 2", "rm 2", "touch 2", "echo 'raise OSError' > test_a.py; rm 2")
    run = project.run(1, verify=UNITTEST, agent=agent, max_rounds=9)
    assert column(run, "streak") == [0, 1, 2, 3]


def test_a_check_that_passes_already(project):
    run = project.run(verify="true", agent="touch worked")
    assert (run["baseline"]["passed"], len(run["rounds"])) == (True, 1)
    assert "before any work" in project.loopctl("show").text
    run = project.run(verify="true", agent="touch again", if_passing="skip")
    assert (run["status"], run["rounds"]) == ("verified", [])
    assert not (project.dir / "again").exists()


def test_a_new_run_inherits_no_verdict(project):
    project.run(verify="test -e done", agent="test -e ../once || touch done ../once")
    (project.dir / "done").unlink()
    assert project.json("run", project.root / "job.yaml", code=1)["status"] == "failed"


def test_every_check_of_a_list_must_pass(project):
    verify = ["test -e a || { echo no apple; exit 3; }", "test -e b || { echo no bean; exit 4; }"]
    run = project.run(verify=verify, agent=by_round("touch b", "mv b a", "touch b"))
    assert column(run, "exit_code") == [3, 4, 0]
    assert "no apple\n" in prompt(project, 1) and "no bean\n" in prompt(project, 1)


def test_a_junit_report_gives_the_score_only_if_it_is_fresh(project):
    report = "<testsuite><testcase name='a'/><testcase name='b'><failure/></testcase></testsuite>"
    verify = {"run": f'test -e quiet || echo "{report}" > out.xml; false', "junit": "out.xml"}
    run = project.run(1, verify=verify, agent=by_round(BUSY, "touch quiet"), max_rounds=2)
    assert column(run, "score") == [{"passed": 1, "failed": 1, "total": 2}, None]


@pytest.mark.parametrize("verify", [f"{PYTEST} | tee log", f"{UNITTEST}\necho done", "false | cat"])
def test_a_failure_that_the_shell_would_drop_still_counts(project, verify):
    open_shop(project)
    assert project.run(1, verify=verify, agent="true", max_rounds=1)["reason"] == "max_rounds"


def test_a_negated_pipeline_is_not_inverted(project):
    open_shop(project)
    run = project.run(verify=f"! {UNITTEST} 2>&1 | grep FAILED", agent=by_round("true", FIX))
    assert column(run, "passed") == [False, True]


@pytest.mark.parametrize("verify", ["no-such-runner -q", "make test"])
def test_a_missing_program_stops_the_run_before_any_agent(project, verify):
    project.env["PATH"] = system_path("git", "make")
    project.write({"Makefile": "test:\n\tno-such-runner\n"})
    run = project.run(5, verify=verify, agent="touch worked")
    assert (run["reason"], run["rounds"]) == ("check_unrunnable", [])
    assert "no-such-runner" in run["message"]
    assert not (project.dir / "worked").exists()


def test_a_missing_build_may_be_the_goal(project):
    agent = "mkdir build; echo '#!/bin/sh' > build/app; chmod +x build/app"
    assert project.run(verify="./build/app", agent=agent)["baseline"]["exit_code"] == 127


@pytest.mark.parametrize("ending", ["sleep 600", "exit 7"])
def test_the_check_runs_after_an_agent_hangs_or_crashes(project, ending):
    agents = [{"command": f"touch done; {ending}", "timeout": "2s"}]
    assert column(project.run(verify="test -e done", agents=agents), "passed") == [True]


def test_a_check_that_hangs_fails(project):
    verify = {"run": "trap 'exit 0' TERM; sleep 600 & wait", "timeout": "0.3s"}
    [ended] = project.run(1, verify=verify, agent="true", max_rounds=1)["rounds"]
    assert ended["exit_code"] == 124
    assert "timed out" in ended["notes"][0]


def test_commands_get_their_variables_and_an_input_stays_text(project):
    text = "$(touch owned); `touch owned` '\" {{ x }}"
    show = 'echo "$LOOPCTL_RUN $LOOPCTL_ROUND $LOOPCTL_LOOP_DIR $LOOPCTL_INPUT_TOPIC" >> ../seen'
    spec = project.spec(
        goal="Do {{ topic }}",
        inputs={"topic": {}},
        verify=f'{show}; grep -q finished "$LOOPCTL_REPLY"',
        agent=by_round(f"{show}; echo finished"),
    )
    run = project.json("run", spec, "-i", f"topic={text}")
    # The baseline, the agent, and the check twice, since no file changed.
    lines = [f"{run['run']} {number} {project.root} {text}" for number in (0, 1, 1, 1)]
    assert project.read("../seen").splitlines() == lines
    assert prompt(project, 1).startswith(f"Do {text}")
    assert not (project.dir / "owned").exists()


def test_a_missing_program_that_the_project_has_installed_is_pointed_out(project):
    project.write({"node_modules/.bin/own-runner": "#!/bin/sh\n"})
    run = project.run(5, verify="own-runner", agent="true")
    assert "`node_modules/.bin/own-runner` in the check" in run["message"]
