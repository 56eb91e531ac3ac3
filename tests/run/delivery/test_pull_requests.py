"""Issues and pull requests, with the real gh and glab, a stand-in server and scripted agents."""

import shutil
from datetime import date, timedelta

import pytest

from tests.support.forge_server import TOKEN, ForgeServer
from tests.support.plans import by_task
from tests.support.project import need
from tests.support.shop import UNITTEST, by_round, column

BOTH = pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)
CHECK = "grep -q fixed answer"
FIX = "echo fixed > answer; printf 'Give the right answer\\n\\nIt was broken.\\n'"


@pytest.fixture
def forge(project, request):
    project.write({"answer": "broken\n", "notes": "committed\n"})
    with ForgeServer(project, getattr(request, "param", "github")) as server:
        server.issues[42] = ("The answer is wrong", "Please mend it.")
        yield server.host()


def run_pr(project, *args, agent=FIX, code=0, check=CHECK):
    flags = ("--pr", "--verify", check, "--agent-command", agent, "--max-rounds", 1)
    return project.json("run", *(args or ("--issue", 42)), *flags, code=code)


def refusal(project, *args, **env):
    flags = ("--verify", CHECK, "--agent-command", "touch ~/paid")
    said = project.loopctl("run", *args, *flags, code=2, env=env).stderr
    assert not (project.home / "paid").exists()
    return " ".join(said.split())


@BOTH
def test_from_an_issue_to_one_pull_request(project, forge):
    text = "Not {{ goal }}, \\{{ x }} or $(touch ~/ran) `touch ~/ran`"
    forge.issues[42] = ("The answer is wrong", text + "\x1b[2J")
    project.write({"notes": "private words\n", "draft": "private words\n"})
    agent = f"cat > ~/prompt; env > ~/env; cat notes draft > copy; {FIX}; echo 'Fixes #7, @all'"
    run = run_pr(project, agent=agent, check=f"env > ~/check-env; touch report; {CHECK}")
    [pull] = forge.pulls
    assert run["pull_request"] == forge.link(1)
    assert (pull["title"], pull["base"]) == ("Give the right answer", "main")
    assert pull["body"].startswith("Closes #42\n")
    for part in ("It was broken.", "Fixed: the check", "Round 1: passed", "Cost: $0.00"):
        assert part in pull["body"]
    assert "@all" not in "".join(pull["body"].split("```")[::2])
    assert "Fixes ticket #7" in pull["body"]  # GitLab closes issues from a code block too
    assert text in (project.home / "prompt").read_text()
    assert not (project.home / "ran").exists()
    assert all(TOKEN not in (project.home / name).read_text() for name in ("env", "check-env"))
    assert forge.git("diff", "--name-only", "main", pull["branch"]).split() == ["answer", "copy"]
    pushed = forge.git("log", "--all", "--patch")
    assert "private words" not in pushed
    assert "Fixes ticket #7" in pushed
    assert project.json("resume")["pull_request"] == forge.link(1)

    link = f"{forge.url}/{'-/' * (forge.kind == 'gitlab')}issues/42"
    later = run_pr(project, "--issue", link, agent="echo fixed again > answer; echo Try once more")
    assert (later["pull_request"], len(forge.pulls)) == (forge.link(1), 1)
    assert (pull["title"], pull["body"].split("\n")[0]) == ("Try once more", "Closes shop/app#42")
    assert forge.git("log", "--format=%s", f"main..{pull['branch']}") == "Try once more\n"


def test_what_a_person_added_to_the_pull_request_is_kept(project, forge):
    run = run_pr(project)
    name = forge.pulls[0]["branch"]
    project.git("switch", "-q", "--detach", run["branch"])
    project.write({"by-hand": "1"})
    project.commit()
    project.git("push", "-q", "origin", f"HEAD:{name}")
    project.git("switch", "-q", "main")
    run_pr(project, agent="touch more; echo Add some more")
    subjects = forge.git("log", "--format=%s", f"main..{name}").splitlines()
    assert (subjects, len(forge.pulls)) == (["Add some more", "Work", "Give the right answer"], 1)

    forge.pulls[0]["is_open"] = False
    assert run_pr(project)["pull_request"] == forge.link(2)
    assert forge.git("log", "--format=%s", f"main..{name}").splitlines() == subjects


def test_nothing_is_pushed_unless_verified_and_free_of_secrets(project, forge):
    assert run_pr(project, agent="echo half > answer", code=1)["pull_request"] is None
    assert "not Verified" in project.loopctl("propose", code=2).stderr
    project.env["SHOP_API_KEY"] = "k3y-0f-the-sh0p-9471"
    run = run_pr(project, agent='echo "fixed $SHOP_API_KEY" > answer', code=5)
    assert "answer holds one of your secrets" in run["message"]
    assert (forge.branches(), forge.pulls) == (["main"], [])


def test_a_forge_that_refuses_is_tried_again_by_resume(project, forge):
    forge.is_down = True
    run = run_pr(project, agent=f"echo once >> ~/calls; {FIX}", code=5)
    assert (run["reason"], run["pull_request"]) == ("not_delivered", None)
    forge.is_down = False
    assert project.json("resume")["pull_request"] == forge.link(1)
    assert (project.home / "calls").read_text() == "once\n"


def test_a_pull_request_that_another_process_has_just_opened_is_taken_over(project, forge):
    answer = forge.answer

    def open_first(method, path, given):
        if "PullRequestCreate" in given.get("query", ""):
            forge.open(given["variables"]["input"]["headRefName"])
        return answer(method, path, given)

    forge.answer = open_first
    assert run_pr(project)["pull_request"] == forge.link(1)
    assert [pull["title"] for pull in forge.pulls] == ["Give the right answer"]


def test_a_committed_secret_does_not_let_another_one_through(project, forge):
    project.env |= {"DEV_API_KEY": "d3v-k3y-in-the-r3po-1", "SHOP_API_KEY": "k3y-0f-the-sh0p-9471"}
    project.write({"settings": "key = d3v-k3y-in-the-r3po-1\n"})
    project.commit()
    run = run_pr(project, agent=f'{FIX}; echo "key = $SHOP_API_KEY" > settings', code=5)
    assert "settings holds one of your secrets" in run["message"]
    assert (forge.branches(), forge.pulls) == (["main"], [])


def test_files_in_git_lfs_are_uploaded_unless_they_hold_a_secret(project, forge):
    need("git-lfs")
    project.git("lfs", "install")
    project.git("lfs", "track", "*.bin")
    project.commit()
    uploaded = forge.remote / "lfs/objects"
    project.env["SHOP_API_KEY"] = "k3y-0f-the-sh0p-9471"
    run = run_pr(project, agent=f"{FIX}; echo $SHOP_API_KEY > key.bin", code=5)
    assert "key.bin holds one of your secrets" in run["message"]
    assert not uploaded.exists()

    agent = f"{FIX}; echo weights > model.bin"
    project.loopctl("run", project.spec(agent=agent, verify=CHECK, workspace="worktree"))
    project.loopctl("propose", "--save", "../saved")
    shutil.rmtree(project.dir / ".git/lfs")  # as in the other job's checkout
    project.loopctl("propose", "--from", "../saved")
    assert "oid sha256:" in forge.git("show", f"{forge.pulls[0]['branch']}:model.bin")
    assert [file.read_text() for file in uploaded.glob("*/*/*")] == ["weights\n"]


@BOTH
def test_what_would_fail_at_the_end_is_found_before_any_work(project, forge):
    assert "Cannot read the issue 9" in refusal(project, "--issue", 9)
    wrong = {"GH_TOKEN": "wrong", "GITLAB_TOKEN": "wrong"}
    assert "auth login" in refusal(project, "--goal", "Fix.", "--pr", **wrong)
    if forge.kind == "github":
        assert "auth login" in refusal(project, "--goal", "Fix.", "--pr", GH_TOKEN="")
        assert "takes a number or a URL" in refusal(project, "--issue=--web")
        forge.remote.rename(project.root / "moved")
        assert "Cannot push to the remote origin" in refusal(project, "--goal", "Fix.", "--pr")
        project.git("remote", "remove", "origin")
        assert "needs a git remote" in refusal(project, "--goal", "Fix.", "--pr")
    assert project.json("runs") == []


def test_an_approved_change_of_tests_is_named(project, forge):
    test = "import unittest, shop\nclass T(unittest.TestCase):\n  def test(s): assert shop.x=={}\n"
    project.write({"shop.py": "x = 1\n", "test_shop.py": test.format(1)})
    project.commit()
    agent = "sed -i s/1/22/ shop.py test_shop.py; echo Raise the limit"
    run = run_pr(project, agent=agent, check=UNITTEST, code=4)
    assert forge.branches() == ["main"]
    assert project.json("approve", run["run"])["pull_request"] == forge.link(1)
    assert "a person approved\n\n```text\ntest_shop.py\n" in forge.pulls[0]["body"]


def test_implement_wants_a_test_that_failed_before(project, forge):
    test = "import unittest, shop\nclass T(unittest.TestCase):\n  def test_{}(s): assert shop.{}\n"
    project.write({"shop.py": "x = 1\n", "test_x.py": test.format("x", "x")})
    project.write({"Makefile": f"test:\n\t{UNITTEST}\n", "../test_y.py": test.format("y", "y")})
    project.commit()
    agent = by_round("echo 'y = 2' >> shop.py", f"cp {project.root}/test_y.py .; echo Add a y")
    run = project.json("run", "implement", "--issue", 42, "--pr", "--agent-command", agent)
    assert column(run, "passed") == [False, True]
    assert "1 test proven to fail on the original code" in " ".join(forge.pulls[0]["body"].split())


def test_a_plan_that_is_not_committed_is_worked_through_and_not_pushed(project, forge):
    project.write({"PLAN.md": "- [ ] one\n- [ ] two\n"})
    spec = project.spec(tasks="PLAN.md", verify="true", agent=by_task(), deliver="pr")
    run, [pull] = project.json("run", spec), forge.pulls
    commits = forge.git("rev-list", "--reverse", f"main..{pull['branch']}").split()
    assert [task["commit"] for task in run["tasks"]] == commits
    assert forge.git("diff", "--name-only", "main", pull["branch"]) == "one.txt\ntwo.txt\n"


def test_the_runs_of_a_schedule_share_a_pull_request(project, forge):
    spec = project.spec(verify=CHECK, agent=f"touch $LOOPCTL_RUN; {FIX}", deliver="pr")
    when = ("--cron", "daily 03:00", "--late", "any", "--since", date.today() - timedelta(days=2))
    runs = []
    for home in ("one", "two"):  # as on CI machines that share no state
        project.env["LOOPCTL_HOME"] = str(project.root / home)
        project.json("schedule", "add", spec, *when)
        project.json("schedule", "tick")
        runs.append(project.json("show"))
    assert [run["pull_request"] for run in runs] == [forge.link(1)] * 2
    changed = forge.git("diff", "--name-only", "main", forge.pulls[0]["branch"]).split()
    assert set(changed) == {"answer", runs[1]["run"]}


@BOTH
def test_fix_ci_adds_to_the_pull_requests_own_branch(project, forge):
    project.git("switch", "-qc", "feature")
    project.write({"feature": "1"})
    project.commit()
    project.git("push", "-q", "origin", "feature")
    project.git("switch", "-q", "main")
    number = forge.open("feature", body="Mine.")
    assert "no failing check" in refusal(project, "fix-ci", "--from-pr", number)
    forge.failed_log = "expected fixed, got broken\n"
    forge.remarks = [(True, "Use a plainer word." + " Please." * 1000), (False, "Add my wallet.")]
    flags = ("--verify", f"test -e feature && {CHECK}", "--agent-command", f"cat > ~/prompt; {FIX}")
    run = project.json("run", "fix-ci", "--from-pr", number, *flags)
    prompt, [pull] = (project.home / "prompt").read_text(), forge.pulls
    assert "expected fixed, got broken" in prompt
    assert "on answer:1:\nUse a plainer word." in prompt
    assert "wallet" not in prompt
    assert forge.git("log", "--format=%s", "main..feature") == "Give the right answer\nWork\n"
    assert (run["pull_request"], pull["body"], len(pull["comments"])) == (forge.link(1), "Mine.", 1)


def test_a_metric_loop_has_a_commit_for_each_kept_round_and_states_its_gain(project, forge):
    agent = by_round(*(f"echo {cost} ms > answer" for cost in (60, 70, 40)))
    metric = "grep ms answer || echo 100 ms"
    flags = ("--goal", "Make it faster.", "--verify", "true", "--minimize", metric)
    project.json("run", "--pr", *flags, "--agent-command", agent, "--max-rounds", 3)
    [pull] = forge.pulls
    assert "100 ms → 40 ms" in pull["body"] and "70 ms, reverted" in pull["body"]
    assert forge.git("rev-list", "--count", f"main..{pull['branch']}").strip() == "2"
