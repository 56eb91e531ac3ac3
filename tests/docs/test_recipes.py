"""The action and the recipes: linted, and run against a local bare repository."""

import json
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from tests.docs.runner import ACTION, PYTHON, RECIPES, ROOT, GitHub, GitLab
from tests.support.forge_server import TOKEN, ForgeServer
from tests.support.project import need, system_path

FIXES = "echo fixed > answer; printf '\\0\\1' > blob"
DAILY = {"cron": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *", "timezone": "UTC"}  # far from now
BOTH = pytest.mark.parametrize("service", [GitHub, GitLab])


def hosted(service, project, agent, forge=None, **keys):
    spec = {"goal": "Fix it.", "verify": "grep -q fixed answer", "max_rounds": 1}
    spec |= {"agents": [{"command": agent}], **keys}
    project.write({"loops/job.yaml": yaml.safe_dump(spec, width=999), "answer": "broken\n"})
    return service(project, forge)


def test_actionlint_accepts_the_workflows_and_their_use_of_the_action(project):
    path = system_path("git", "actionlint", "shellcheck")
    workflows = {
        f".github/workflows/{file.name}": file.read_text().replace("OWNER/loopctl@main", "./tool")
        for file in RECIPES.glob("github-*.yml")
    }
    # actionlint reads no action's steps, so they are also given to it as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    project.write(workflows | {".github/workflows/steps.yml": yaml.safe_dump(steps)})
    project.write({"tool/action.yml": (ROOT / "action.yml").read_bytes()})
    project.commit()
    done = subprocess.run(
        [need("actionlint"), "-verbose"],
        cwd=project.dir,
        env=project.env | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "Found 0 errors in 4 files" in done.stderr


def test_no_expression_is_pasted_into_a_script():
    jobs = [yaml.safe_load(x.read_text())["jobs"].values() for x in RECIPES.glob("github-*.yml")]
    steps = [step for each in (*jobs, [ACTION["runs"]]) for job in each for step in job["steps"]]
    scripts = [step["run"] for step in steps if "run" in step]
    assert scripts and not any("${{" in script for script in scripts)


def test_the_action_installs_its_own_checkout_and_passes_inputs_as_text(project):
    odd = "a 'b' \"c\" $(touch ran) `touch ran` \\n = --json"
    agent = 'cat > prompt; printf %s "$LOOPCTL_INPUT_ONE|$LOOPCTL_INPUT_TWO" > given; ' + FIXES
    github = hosted(GitHub, project, "exit 1", inputs={"one": {}, "two": {}})
    github.start_job()
    code, outputs = github.action(
        {
            "loop": "job",
            "goal": f"-{odd}",
            "inputs": f"one={odd}\n\ntwo=2\n",
            "agent-command": agent,
        }
    )
    assert (code, outputs["verified"], outputs["exit-code"]) == (0, "true", "0"), github.log
    assert (github.home / "installed").read_text() == f"{ROOT}\n"
    assert (github.work / "given").read_text() == f"{odd}|2"
    assert f"-{odd}" in (github.work / "prompt").read_text()
    assert not (github.work / "ran").exists()
    reports = Path(outputs["reports"])
    assert json.loads((reports / "run.json").read_text())["run"] == outputs["run"]
    assert outputs["run"] in (reports / "report.html").read_text()
    assert "Verified in round 1" in github.summary.read_text()


def test_the_action_fails_when_it_is_given_no_loop(project):
    github = hosted(GitHub, project, FIXES)
    github.start_job()
    code, outputs = github.action({})
    assert (code, outputs["verified"], outputs["status"]) == (2, "false", "")
    assert "<failure" in Path(outputs["reports"], "junit.xml").read_text()


@BOTH
def test_a_run_that_is_not_verified_fails_the_job_and_keeps_its_reports(project, service):
    ci = hosted(service, project, "echo All tests pass")
    assert ci.workflow(f"{service.__name__.lower()}-run.yml") == {"loop": 1}, ci.log
    assert "<failure" in (ci.artifacts / "loopctl-reports/junit.xml").read_text()
    assert (ci.artifacts / "loopctl-reports/report.html").exists(), ci.log


PROPOSALS = {GitHub: "github-pull-request.yml", GitLab: "gitlab-merge-request.yml"}


@BOTH
def test_a_verified_fix_is_proposed_by_a_job_that_runs_no_agent(project, service):
    commits = "git -c user.name=a -c user.email=a@example.invalid commit -qam mine"
    agent = f"env > {project.root}/env; {FIXES}; {commits}; echo Mend the answer"
    with ForgeServer(project, service.__name__.lower()) as forge:
        ci = hosted(service, project, agent, forge, verify="touch out; grep -q fixed answer")
        assert ci.workflow(PROPOSALS[service]) == {"loop": 0, "propose": 0}, ci.log
    [pull] = forge.pulls
    assert (pull["title"], pull["base"]) == ("Mend the answer", "main")
    assert ci.git("diff", "--name-only", "main", pull["branch"]).split() == ["answer", "blob"]
    assert ci.git("show", f"{pull['branch']}:blob") == "\0\1"
    assert TOKEN not in (project.root / "env").read_text()

    saved = ci.artifacts / "loopctl-reports/proposal/proposal.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"branch": "main"}))
    assert "not loopctl's" in project.loopctl("propose", "--from", saved.parent, code=2).stderr


def test_the_action_opens_a_pull_request_for_an_issue(project):
    with ForgeServer(project, "github") as forge:
        forge.issues[3] = ("Wrong", "Mend it.")
        github = hosted(GitHub, project, FIXES, forge)
        github.start_job()
        given = {"loop": "job", "issue": "3", "pr": "true"}
        code, outputs = github.action(given, {"GH_TOKEN": TOKEN})
    assert (code, outputs["pull-request"]) == (0, forge.link(1)), github.log
    assert forge.pulls[0]["body"].startswith("Closes #3")


@BOTH
@pytest.mark.parametrize(
    ("agent", "check", "code"), [("echo half > answer", "false", 1), ("true", "true", 0)]
)
def test_nothing_is_proposed_without_a_verified_change(project, service, agent, check, code):
    ci = hosted(service, project, agent, verify=check)
    assert max(ci.workflow(PROPOSALS[service]).values()) == code, ci.log
    assert ci.branches() == ["main"]


@BOTH
@pytest.mark.parametrize(("agent", "code"), [(FIXES, 0), ("true", 1)])
def test_a_scheduled_job_runs_each_slot_once_and_fails_with_it(project, service, agent, code):
    ci = hosted(service, project, f"echo once >> {project.root}/ran; {agent}", schedule=DAILY)
    recipe = f"{service.__name__.lower()}-schedule.yml"
    assert [ci.workflow(recipe), ci.workflow(recipe)] == [{"tick": code}, {"tick": 0}], ci.log
    assert (project.root / "ran").read_text() == "once\n"


@BOTH
def test_a_scheduled_jobs_cache_holds_only_what_the_schedule_needs(project, service):
    # The words are put together as they are printed, since the definition is kept.
    agent = f"printf 'said-%s' aloud; printf 'in-a-%s' file > notes; {FIXES}"
    ci = hosted(service, project, agent, schedule=DAILY)
    assert ci.workflow(f"{service.__name__.lower()}-schedule.yml") == {"tick": 0}, ci.log
    files = [file for file in ci.cache.rglob("*") if file.is_file() and file.stat().st_size]
    assert {file.name.partition("-")[0] for file in files} == {"loopctl.db"}
    assert not any(word in x.read_bytes() for x in files for word in (b"said-aloud", b"in-a-file"))
    [row] = project.json("runs", env={"LOOPCTL_HOME": str(files[0].parent)})
    assert (row["status"], row["round_count"]) == ("verified", 1)


def test_an_export_keeps_what_a_loop_remembers(project):
    spec = project.spec(agent="echo news", verify='cp "$LOOPCTL_PREVIOUS" previous', remember=True)
    project.json("run", spec)
    project.loopctl("schedule", "export", project.root / "kept")
    assert "not an empty folder" in project.loopctl("schedule", "export", ".", code=2).stderr
    project.json("run", spec, env={"LOOPCTL_HOME": str(project.root / "kept")})
    assert project.read("previous").strip() == "news"


def test_a_gitlab_job_that_runs_out_of_time_does_not_pay_for_its_slot_again(project):
    # The agent ends the job as `timeout` would, so that the test waits for no clock.
    agent = f"echo once >> {project.root}/ran; kill -ALRM $(cat {project.root}/timer); sleep 600"
    ci = hosted(GitLab, project, agent, schedule=DAILY)
    noted = f"echo $$ > {project.root}/timer; echo $1 > {project.root}/allowed"
    ci.script(ci.tools / "timeout", f'#!/bin/sh\n{noted}\nexec {need("timeout")} "$@"\n')
    codes = [ci.workflow("gitlab-schedule.yml") for _ in range(2)]
    assert codes == [{"tick": 124}, {"tick": 0}], ci.log
    assert (project.root / "ran").read_text() == "once\n"
    assert int((project.root / "allowed").read_text()) < ci.timeout


def test_the_action_runs_where_python_misses_its_library_and_without_a_sandbox(project):
    github = hosted(GitHub, project, FIXES)
    needs_library = f'[[ $LD_LIBRARY_PATH == {project.root}/lib ]] || exit 127\ncase "$*"'
    github.script(github.tools / "python", PYTHON.replace('case "$*"', needs_library))
    github.start_job()
    code, outputs = github.action({"loop": "job", "sandbox": "off"})
    assert (code, outputs["verified"]) == (0, "true"), github.log
    assert "sandbox: off" in github.log
