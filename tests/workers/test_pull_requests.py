"""Pull requests from workers, with the real gh and glab, a stand-in server and scripted agents."""

import signal

import pytest
import yaml

from tests.docs.pages import blocks
from tests.schedule.support import daily
from tests.support.fleet import send
from tests.support.forge_server import TOKEN, ForgeServer

CHECK = "grep -q fixed value"
FIX = 'env >> $MARKS/env; echo "$WHO" >> $MARKS/calls; echo fixed > value; echo Mend the value'


@pytest.fixture
def forge(fleet, project, request):
    with ForgeServer(project, getattr(request, "param", "github")) as server:
        server.issues[42] = ("The value is wrong", "Please mend it.")
        server.address = server.host().over_ssh()
        yield server


def submit(forge, *options, code=0, **keys):
    spec = forge.project.spec(**{"agent": FIX, "verify": CHECK, "max_rounds": 1} | keys)
    flags = ("--repo", forge.address, "--pr", "--wait")
    return forge.project.json("submit", spec, *flags, *options, code=code)


def subjects(forge, branch):
    return forge.git("log", "--format=%s", f"main..{branch}").splitlines()


def add_by_hand(project, start, branch):
    project.git("switch", "-q", "--detach", start)
    project.write({"by-hand": "1"})
    project.commit()
    project.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")


def crash_once(worker):
    """Kill the run's process. The next one commits under another name, so with other ids."""

    def crash():
        if not (settings := worker.home / ".gitconfig").exists():
            settings.write_text("[user]\nname = Another worker\n")
            send(worker.run_processes(), signal.SIGKILL)

    return crash


def test_a_labelled_issue_becomes_a_pull_request_that_later_runs_update(fleet, project, forge):
    [recipe] = (text for *_, text in blocks("triggers.md") if "deliver: pr" in text)
    agent = f"grep -q 'Please mend it' && {{ {FIX}; }}; touch $LOOPCTL_RUN"
    changes = {"verify": f"env >> $MARKS/env; {CHECK}", "agents": [{"command": agent}]}
    project.write({"loops/job.yaml": yaml.safe_dump(yaml.safe_load(recipe) | changes)})
    project.commit()
    project.git("push", "-q", "origin", "main")
    forge.labelled = [42]
    fleet.worker(**forge.env)
    project.loopctl("schedule", "add", "job", "--repo", forge.address, *daily())
    [first] = (run["run"] for run in project.json("schedule", "tick")["slots"] if run["run"])
    fleet.reaches(first, "verified")
    [pull], shown = forge.pulls, project.json("show", first)
    assert (shown["pull_request"], shown["branch"]) == (forge.link(1), pull["branch"])
    assert (pull["title"], pull["base"]) == ("Mend the value", "main")
    assert pull["body"].startswith("Closes #42\n")

    again = submit(forge, "--issue", 42)
    assert forge.git("diff", "--name-only", "main", pull["branch"]) == "value\n"
    project.git("fetch", "-q", forge.remote, pull["branch"])
    add_by_hand(project, "FETCH_HEAD", pull["branch"])
    on_top = submit(forge, "--issue", 42, agent="touch more; echo Add some more")
    assert subjects(forge, pull["branch"]) == ["Add some more", "Work", "Mend the value"]
    assert again["pull_request"] == on_top["pull_request"] == forge.link(1)
    assert len(forge.pulls) == 1 and on_top["run"] in pull["body"]
    fork = project.json("fork", on_top["run"], "--from", "round/1/work")
    assert subjects(forge, pull["branch"]) == ["Add some more", "Work", "Mend the value"]
    assert len(forge.pulls) == 1 and fork["run"] in pull["body"]
    assert TOKEN not in (fleet.marks / "env").read_text()


@pytest.mark.parametrize("is_merged", [False, True], ids=["still open", "merged meanwhile"])
def test_a_crash_just_after_opening_it_opens_no_second_one(fleet, project, forge, is_merged):
    project.write({"PLAN.md": "- [ ] one\n- [ ] two\n"})
    project.commit()
    project.git("push", "-q", "origin", "main:release")
    crash = crash_once(fleet.worker(**forge.env))

    def on_open():
        forge.pulls[-1]["is_open"] = not is_merged
        crash()

    forge.on_open = on_open
    agent = 'echo $LOOPCTL_TASK >> $MARKS/calls; touch $LOOPCTL_TASK; echo "Add $LOOPCTL_TASK"'
    run = submit(forge, "--ref", "release", tasks="PLAN.md", verify="true", agent=agent)
    [pull] = forge.pulls
    assert len(fleet.events(run["run"], "run_started")) == 2
    assert (run["pull_request"], pull["base"]) == (forge.link(1), "release")
    assert fleet.mark("calls") == ["one", "two"]
    pushed = forge.git("rev-list", "--reverse", f"release..{pull['branch']}").split()
    assert [task["commit"] for task in run["tasks"]] == pushed
    assert "Another worker" not in forge.git("log", "--all", "--format=%an")


def test_no_login_costs_nothing_and_only_a_verified_run_is_pushed(fleet, project, forge):
    fleet.worker("--queue", "locked-out", **forge.env | {"GH_TOKEN": "wrong"})
    fleet.worker(**forge.env)
    assert "gh auth login" in submit(forge, "--queue", "locked-out", code=5)["message"]
    assert not (fleet.marks / "calls").exists()
    assert submit(forge, agent="echo half > value", code=1)["pull_request"] is None
    assert forge.branches() == ["main"]

    forge.is_down = True
    run = submit(forge, code=5)
    assert (run["reason"], run["pull_request"]) == ("not_delivered", None)
    forge.is_down = False
    assert project.json("resume", run["run"])["pull_request"] == forge.link(1)
    assert fleet.mark("calls") == ["machine-1"]


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
def test_a_merge_request_is_mended_on_its_own_branch_once(fleet, project, forge):
    add_by_hand(project, "main", "feature")
    number, forge.failed_log = forge.open("feature"), "expected fixed, got broken\n"
    worker = fleet.worker(**forge.env)
    answer, crash = forge.answer, crash_once(worker)

    def crash_after_the_comment(method, path, given):
        reply = answer(method, path, given)
        if method == "POST":
            crash()
        return reply

    forge.answer = crash_after_the_comment
    run = submit(forge, "--from-pr", number, verify=f"test -e by-hand && {CHECK}")
    assert len(fleet.events(run["run"], "run_started")) == 2
    assert subjects(forge, "feature") == ["Mend the value", "Work"]
    assert (run["pull_request"], len(forge.pulls[0]["comments"])) == (forge.link(1), 1)
