"""Submitted runs, seen from machines that share no folder. Agents are scripted."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from loopctl.errors import UsageError
from loopctl.workers.delivery import push_once
from loopctl.workspace.repository import clones
from tests.support.postgres import PASSWORD, everything_stored, query
from tests.support.project import wait_for

FIX = {"agent": "echo fixed > value", "verify": "grep fixed value"}


def test_a_run_is_verified_on_a_worker_and_read_from_anywhere(fleet, project):
    secret = "a-worker's-own-t0ken"
    project.write({"loops/check.sh": "#!/bin/sh\necho looking; grep fixed value\n"})
    agent = """
        env; echo fixed > value; rm src/kept.txt; printf 'a\\0b' > new.bin
        echo > loops/fix.yaml
    """
    project.spec("work/loops/fix.yaml", agent, verify='"$LOOPCTL_LOOP_DIR/check.sh"')
    project.commit()
    pinned = project.git("rev-parse", "HEAD").strip()
    elsewhere = fleet.machine()  # has no copy of the loop
    queued = elsewhere.json("submit", "fix", "--repo", project.dir, "--ref", "main", "--push")
    run = queued["run"]
    assert queued["status"] == "queued"
    project.write({"later": "not in the pinned commit"})
    project.commit()

    worker = fleet.worker(SERVICE_TOKEN=secret)
    done = elsewhere.json("resume", run)
    assert done["status"] == "verified"
    assert done["rounds"][0]["restored"] == ["loops/fix.yaml"]
    assert project.git("rev-parse", f"{done['branch']}^").strip() == pinned
    changed = project.git("diff", "--name-status", pinned, done["branch"]).split()
    assert changed == ["A", "new.bin", "D", "src/kept.txt", "M", "value"]

    logs = elsewhere.loopctl("logs", run).stdout
    assert "looking" in logs and "SERVICE_TOKEN=[secret" in logs and "DATABASE_URL" not in logs
    stored = everything_stored(fleet.url)
    assert not any(word.encode() in stored for word in (secret, PASSWORD))
    (project.root / "patch").write_text(elsewhere.loopctl("diff", run).stdout)
    project.git("apply", project.root / "patch")
    assert project.read("value") == "fixed\n" and project.read("new.bin") == "a\0b"
    assert "in a clone on a worker" in elsewhere.loopctl("undo", run, code=2).stderr

    [alive] = elsewhere.json("worker", "--list")
    assert (alive["pid"], alive["queues"]) == (worker.worker.pid, ["default"])
    worker.stop()
    assert not query(fleet.url, "SELECT * FROM workers")
    assert not [*(worker.state / "clones").iterdir(), *worker.tmp.iterdir()]


def test_a_local_loop_takes_its_scripts_along_and_a_failure_is_not_pushed(fleet, project):
    beside = project.root
    (beside / "judge.py").write_text("import rules\nprint('judged', rules.LIMIT)\nexit(1)\n")
    (beside / "rules.py").write_text("LIMIT = 7  # see .env\n")
    (beside / ".env").write_text("private")
    (beside / "diary.txt").write_text("private")
    spec = project.spec(
        agent='echo other > value; echo "exit(0)" > "$LOOPCTL_LOOP_DIR/judge.py"',
        verify='python "$LOOPCTL_LOOP_DIR/judge.py"',
        max_rounds=1,
    )
    fleet.worker("--queue", "night")
    done = fleet.submit(spec, "--queue", "night", "--wait", "--push", code=1)
    assert (done["status"], done["reason"]) == ("failed", "max_rounds")
    sent = fleet.events(done["run"])[0]["repo"]["files"]
    assert sorted(sent) == ["loops/0/judge.py", "loops/0/rules.py"]
    assert "judged 7" in project.loopctl("logs", done["run"]).stdout
    assert project.git("branch").split() == ["*", "main"]


def test_a_pass_that_needs_an_ignored_file_is_not_pushed(fleet, project):
    spec = project.spec(agent="touch installed", verify="test -e installed", max_rounds=1)
    fleet.worker()
    done = fleet.submit(spec, "--wait", "--push", code=1)
    assert "would not be delivered (installed)" in done["rounds"][0]["notes"][0]
    assert project.git("branch").split() == ["*", "main"]


def test_a_waiting_run_holds_no_worker_and_an_answer_or_a_timer_queues_it(fleet, project):
    project.write({
        "ask.py": """
            from loopctl import graph

            @graph(id="ask")
            def ask(g, expires: str = "1d"):
                g.sh("draft", "echo draft > plan; echo x >> $MARKS/drafts")
                g.approve("ok", plan="Publish", files=["plan"], expires=expires)
                return g.sh("read", "cat plan").stdout
        """
    })  # fmt: skip
    worker = fleet.worker()
    asked = fleet.submit("ask.py", "--wait", code=4)["run"]
    expiring = fleet.submit("ask.py", "-i", "expires=1s")["run"]
    fleet.reaches(expiring, "failed")  # on the one seat, with no scheduler and nobody watching
    assert fleet.events(expiring, "run_stopped")[-1]["reason"] == "expired"
    done = fleet.machine().json("approve", asked)
    assert (done["status"], done["result"]) == ("completed", "draft\n")
    assert len(fleet.mark("drafts")) == 2
    assert str(worker.state) in fleet.events(asked, "run_started")[-1]["directory"]
    forked = project.json("fork", asked, "--from", "ok", code=4)["run"]
    assert project.json("approve", forked)["result"] == "draft\n"
    wait_for(lambda: not query(fleet.url, "SELECT * FROM procrastinate_jobs"))


def test_pause_resume_and_cancel_from_another_machine(fleet, project):
    agent = """
        echo "in round $LOOPCTL_ROUND"; echo $$ > $MARKS/round-$LOOPCTL_ROUND
        until [ -e $MARKS/go ]; do sleep 0.05; done; echo x >> value
    """
    spec = project.spec(agent=agent, verify="false", max_rounds=99, max_consecutive_failures=99)
    never = fleet.submit(spec)["run"]
    assert project.json("cancel", never)["status"] == "cancelled"  # with no worker alive
    run = fleet.submit(spec)["run"]
    fleet.worker()
    fleet.mark("round-1")
    wait_for(lambda: query(fleet.url, "SELECT 1 FROM files WHERE data = 'in round 1\n'"))
    project.loopctl("pause", run)
    (fleet.marks / "go").touch()
    fleet.reaches(run, "paused")
    (fleet.marks / "go").unlink()
    resuming = project.start("resume", run)
    wait_for(lambda: fleet.status(run) == "running")
    assert project.json("cancel", run)["status"] == "cancelled"
    project.finish(resuming, 130)
    assert not fleet.events(never, "run_started")


def test_a_secret_that_an_agent_writes_to_a_file_is_neither_stored_nor_pushed(fleet, project):
    secret = "a-worker's-own-t0ken"
    fleet.worker(SERVICE_TOKEN=secret)
    spec = project.spec(agent='echo "key=$SERVICE_TOKEN" > value', verify="grep -q key value")
    run = fleet.submit(spec, "--push", "--wait", code=5)["run"]
    assert "value holds one of your secrets" in fleet.events(run)[-1]["message"]
    assert project.git("branch").split() == ["*", "main"]
    patch = project.loopctl("diff", run, "--unmasked").stdout
    assert "+key=[secret SERVICE_TOKEN]" in patch and "cannot be applied" in patch
    archive = f"--git-dir={project.state}/snapshots.git"
    fetched = subprocess.check_output(
        ["git", archive, "cat-file", "--batch-all-objects", "--batch"]
    )
    assert b"key=" in fetched and secret.encode() not in fetched
    project.loopctl("resume", run, code=5)  # a worker with the same secret restores the file
    assert "holds one of your secrets" in fleet.events(run)[-1]["message"]


def test_a_schedule_fires_once_however_many_schedulers_tick(fleet, project):
    since = (datetime.now(UTC) - timedelta(days=400)).isoformat()
    when = ["--cron", "0 0 1 1 *", "--timezone", "UTC", "--late", "any", "--since", since]
    project.loopctl("schedule", "add", project.spec(**FIX), "--repo", project.dir, *when)
    ticks = [(each, each.start("schedule", "tick")) for each in (project, fleet.machine())]
    for machine, tick in ticks:
        machine.finish(tick, 0)
    [(run,)] = query(fleet.url, "SELECT id FROM runs")
    fleet.worker()
    fleet.reaches(run, "verified")


def test_a_worker_that_cannot_start_a_run_says_why(fleet, project):
    fleet.worker()  # with no key for the built-in agent
    done = project.loopctl(
        "submit", project.spec(verify="true"), "--repo", project.dir, "--wait", code=5
    )
    assert "ANTHROPIC_API_KEY" in done.stdout


def test_a_plain_run_uses_the_shared_store_but_stays_on_its_machine(fleet, project):
    spec = project.spec(agent="env; echo fixed > value", verify="grep fixed value")
    run = project.json("run", spec)["run"]
    elsewhere = fleet.machine()
    assert "+fixed" in elsewhere.loopctl("diff", run).stdout
    assert "DATABASE_URL" not in elsewhere.loopctl("logs", run).stdout
    assert not (project.state / "loopctl.db").exists()
    stuck = project.run(agent="true", verify="no-such-program", code=5)["run"]
    assert "Resume it there" in elsewhere.loopctl("resume", stuck, code=2).stderr


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@example.invalid/a.git",
        "https://hunter2@example.invalid/a.git",
        "https://example.invalid/a.git?token=hunter2",
        "ssh://me:hunter2@example.invalid/a.git",
        "me:hunter2@example.invalid:a.git",
        "--upload-pack=hunter2",
        "ext::hunter2",
        "odd://hunter2",
        "a\nb",
        "",
    ],
)
def test_an_address_that_is_unsafe_to_store_or_to_pass_is_refused(url):
    with pytest.raises(UsageError) as refusal:
        clones.checked_url(url)
    assert "hunter2" not in str(refusal.value)


def test_usual_addresses_are_kept(tmp_path, monkeypatch):
    for url in ("git@example.invalid:a.git", "ssh://git@example.invalid:22/a", "file:///a"):
        assert clones.checked_url(url) == url
    monkeypatch.chdir(tmp_path)
    assert clones.checked_url("a.git") == str(tmp_path / "a.git")


def test_a_ref_is_pinned_to_its_commit(project, tmp_path_factory):
    project.commit()
    first = project.git("rev-parse", "HEAD").strip()
    project.git("tag", "-am", "One", "v1")
    project.commit()

    def pin(ref):
        return clones.pin(str(project.dir), ref, tmp_path_factory.mktemp("clone"))

    assert pin("v1") == pin(first) == pin(first[:8]) == first != pin(None) == pin("main")
    for ref in ("--upload-pack=true", "main:other", "+main", "", "missing"):
        with pytest.raises(UsageError, match=r"--ref takes|has no branch"):
            pin(ref)


def test_a_branch_is_pushed_once(project, tmp_path):
    project.commit()

    def attempt(name, content):
        clone = tmp_path / name
        clones.make(str(project.dir), clone)
        (clone / "file").write_text(content)
        for command in (("add", "."), ("commit", "-m", name)):
            project.git("-C", clone, *command)
        return push_once(clone, project.git("-C", clone, "rev-parse", "HEAD").strip(), "result")

    assert attempt("first", "same") == attempt("second", "same")
    with pytest.raises(UsageError):
        attempt("third", "other")
    assert project.git("log", "-1", "--format=%s", "result") == "first\n"


def test_without_the_variable_nothing_of_the_fleet_is_imported(project):
    spec = project.spec(**FIX)
    for args, code in ((["run", spec], 0), (["--help"], 0), (["submit", spec, "--repo", "."], 2)):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "loopctl", *args],
            cwd=project.dir,
            env=project.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code and "loopctl.store.sqlite" in done.stderr
        for module in ("psycopg", "procrastinate", "loopctl.store.postgres"):
            assert module not in done.stderr
    assert "LOOPCTL_DATABASE_URL" in done.stderr


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("git -C src describe --tags", "waiting"),
        ("PATH=/usr/bin:/bin git describe --tags", "waiting"),
        ("test -e .git/refs/tags/v1", "waiting"),
        ("test -e notes && git log -1", "verified"),
    ],
)
def test_a_pushed_branch_may_not_need_a_tag_of_the_clones(fleet, project, check, status):
    spec = project.spec(agent="git tag v1; touch notes", verify=check)
    run = fleet.submit(spec, "--push")["run"]
    fleet.worker()
    fleet.reaches(run, status)
