"""The `schedule` commands, with real processes and a scripted agent."""

import json
import os
import signal
import time

import psutil
import pytest

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.run import drive, plan, workspaces
from loopctl.store.sqlite import SqliteStore
from tests.schedule.support import daily
from tests.support.project import is_alive, wait_for

COUNT = "echo $LOOPCTL_RUN >> ../worked"
# Says which process drives it, then waits to be let go.
BLOCK = "echo $PPID >> ../drivers; while [ ! -e ../go ] && [ -d $TMPDIR ]; do sleep 0.05; done"


def lines(project, name):
    path = project.root / name
    return path.read_text().split() if path.exists() else []


def history(project, name="job"):
    return project.json("schedule", "history", name)


def test_add_shows_the_times_and_the_overview_says_that_nothing_keeps_them(project):
    timing = {"cron": "weekdays 09:00", "timezone": "Europe/Berlin", "overlap": "wait"}
    spec = project.spec(agent="true", verify="true", schedule=timing)
    added = project.loopctl("schedule", "add", spec, "--late", "12h").stdout
    assert "0 9 * * 1-5 (Europe/Berlin)" in added and added.count(" 09:00 +0") == 3
    assert "No scheduler is running" in project.loopctl("schedule").stdout
    assert "--replace" in project.loopctl("schedule", "add", spec, code=2).stderr
    assert project.json("schedule", "next", "job", "--after", "2027-03-26T08:30") == [
        "2027-03-26T09:00:00+01:00",
        "2027-03-29T09:00:00+02:00",
        "2027-03-30T09:00:00+02:00",
    ]
    paused = project.json("schedule", "pause", "job")
    assert (paused["paused"], paused["next"], paused["late"]) == (True, [], 12 * 3600)
    assert len(project.json("schedule", "resume", "job")["next"]) == 3
    project.loopctl("schedule", "remove", "job")
    assert "No schedule is named" in project.loopctl("schedule", "history", "job", code=2).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Say when"),
        (["--cron", "0 0 30 2 *"], "never fires"),
        (["--cron", "hourly", "--timezone", "Berlin"], "Europe/Berlin"),
        (["--cron", "hourly", "--overlap", "queue"], "--overlap: 'queue'"),
        (["--cron", "hourly", "--since", "yesterday"], "--since takes a time"),
        (["--cron", "hourly", "--repo", "https://example.invalid/a.git"], "shared store"),
    ],
)
def test_add_refuses_with_the_cause(project, flags, cause):
    spec = project.spec(agent="true", verify="true")
    assert cause in project.loopctl("schedule", "add", spec, *flags, code=2).stderr


def test_a_tick_runs_todays_spec_with_the_inputs_from_any_directory(project):
    keys = {"verify": "true", "inputs": {"word": {"help": "A word"}}}
    project.spec(agent="echo old > out", **keys)
    timetable = daily(3)  # a second call could fall in the next minute
    project.loopctl("schedule", "add", "../job.yaml", "-i", "word=a $b;", *timetable)
    project.spec(agent='echo "$LOOPCTL_INPUT_WORD" > out', **keys)
    ticked = project.json("schedule", "tick", cwd=project.home)
    assert [(run["status"], run["schedule"]) for run in ticked["runs"]] == [("verified", "job")]
    assert project.read("out") == "a $b;\n"
    assert [(row["outcome"], row["run"]) for row in history(project)] == [
        ("missed", None),
        ("missed", None),
        ("started", ticked["runs"][0]["run"]),
    ]
    project.loopctl("schedule", "add", "../job.yaml", "-i", "word=c", "--replace", *timetable)
    assert project.json("schedule", "tick") == {"slots": [], "runs": []}


def test_the_overview_gives_the_last_outcome_and_its_cause_within_80_columns(project):
    spec = project.spec(agent="true", verify="true")
    project.loopctl("schedule", "add", spec, *daily(), "--late", "1m")
    project.loopctl("schedule", "tick")
    _, row, cause, *_ = project.loopctl("schedule", "list").stdout.splitlines()
    assert "missed" in row[:80] and "late: no scheduler was running" in cause


def test_eight_racing_ticks_run_a_slot_once(project):
    # It ends as an error, which a second `resume` would run again.
    spec = project.spec(agent="true", verify=f"{COUNT}; no-such-program", sandbox="off")
    project.loopctl("schedule", "add", spec, *daily())
    for tick in [project.start("schedule", "tick") for _ in range(8)]:
        project.finish(tick, 0)
    [row] = history(project)
    assert (row["outcome"], row["status"]) == ("started", "error")
    assert lines(project, "worked") == [row["run"]]


def test_one_tick_works_through_more_slots_than_its_cap(project):
    spec = project.spec(
        agent="mkdir ../only && sleep 0.1 && rmdir ../only && touch ok", verify="test -e ok"
    )
    for name in "ab":
        (project.root / name).mkdir()
        project.loopctl("schedule", "add", spec, "--name", name, "-C", f"../{name}", *daily())
    runs = project.json("schedule", "tick", "--max-runs", "1")["runs"]
    assert [(run["status"], run["round_count"]) for run in runs] == [("verified", 1)] * 2


def test_the_next_tick_resumes_a_run_that_was_killed_with_its_scheduler(project):
    project.loopctl("schedule", "add", project.spec(agent=BLOCK, verify="true"), *daily())
    tick = project.start("schedule", "tick")
    [driver] = wait_for(lambda: lines(project, "drivers"))
    tick.kill()
    tick.wait()
    os.kill(int(driver), signal.SIGKILL)
    wait_for(lambda: not is_alive(driver))
    assert history(project)[0]["status"] == "crashed"
    (project.root / "go").touch()
    assert "crashed, and is resumed" in project.loopctl("schedule", "tick").stdout
    assert [row["status"] for row in history(project)] == ["verified"]


def test_a_run_that_keeps_crashing_ends_as_a_reported_error(project):
    spec = project.spec(agent=f"{COUNT}; kill -9 $PPID", verify="true", notify="cat > ../news")
    project.loopctl("schedule", "add", spec, *daily())
    project.loopctl("schedule", "tick")
    news = json.loads((project.root / "news").read_text())
    assert news["status"] == "error" and "died 4 times" in news["message"]
    assert lines(project, "worked") == [news["run"]] * 4


def test_a_run_without_credentials_is_an_error_and_not_left_queued(project):
    added = project.loopctl("schedule", "add", project.spec(verify="true"), *daily())
    assert "ANTHROPIC_API_KEY" in added.stdout
    [run] = project.json("schedule", "tick")["runs"]
    assert (run["status"], run["reason"]) == ("error", "agent_unavailable")
    assert "ANTHROPIC_API_KEY" in project.json("show", run["run"], code=None)["message"]


def test_an_invalid_spec_and_missed_slots_reach_the_last_valid_notify(project):
    spec = project.spec(agent="true", verify="true", notify="cat >> ../news; exit 7")
    project.loopctl("schedule", "add", spec, *daily(3))
    spec.write_text("goal: [")
    for _ in range(2):
        project.loopctl("schedule", "tick")
    sent = [json.loads(line) for line in (project.root / "news").read_text().splitlines()]
    messages = {news["status"]: news["message"] for news in sent}
    assert len(sent) == 2
    assert "missed 2 slots" in messages["missed"] and "job.yaml:1" in messages["error"]
    last = history(project)[-1]
    assert (last["outcome"], last["run"]) == ("missed", None)
    assert "job.yaml:1" in last["why"] and last["notify_error"] == "the command exited with 7"


def test_a_report_that_a_killed_run_owes_is_sent(bench, project):
    bench.now = 1e9
    bench.add(spec=project.spec(agent="true", verify="true", notify="cat > ../news"))
    bench.step(3600)
    bench.table.set_paused("job", True)
    [run] = bench.going
    state = State.load(bench.store, run)
    events = [state.created, e.RunStopped("failed", "max_rounds")]
    for event in events:
        event.at = bench.now
    bench.store.delete(run)
    drive.enqueue(bench.store, run, events)
    project.loopctl("schedule", "tick")
    assert json.loads((project.root / "news").read_text())["reason"] == "max_rounds"


def test_a_tick_wakes_a_manual_run_whose_approval_has_expired(project):
    source = """
        from loopctl import graph

        @graph(id="flow")
        def flow(g):
            g.approve("ask", plan="Ship it", expires="1s")
    """
    project.write({"flow.py": source})
    project.loopctl("run", "flow.py", code=None)
    store = SqliteStore(project.state)

    def has_ended():
        project.loopctl("schedule", "tick")
        return store.runs()[0].status != "waiting"

    wait_for(has_ended)
    assert (store.runs()[0].status, store.runs()[0].reason) == ("failed", "expired")


def test_a_run_whose_directory_is_taken_at_the_last_moment_starts_later(bench, project):
    project.loopctl("schedule", "add", bench.spec, *daily())
    with workspaces.directory_lock(bench.store, project.dir.resolve()):
        assert project.json("schedule", "tick")["slots"][0]["status"] == "queued"
    assert [run["status"] for run in project.json("schedule", "tick")["runs"]] == ["verified"]


def test_a_tick_leaves_manual_runs_that_crashed_or_are_queued(bench, project):
    store = bench.store
    request = plan.Request(str(project.spec(agent=COUNT, verify="true")), project.dir)
    drive.enqueue(store, "queued", [plan.plan(store, request)])
    drive.enqueue(store, "crashed", [plan.plan(store, request), e.RunStarted("host", 1, "/")])
    assert project.json("schedule", "tick")["runs"] == []


def test_sigterm_to_a_tick_pauses_its_run(project):
    project.loopctl("schedule", "add", project.spec(agent=BLOCK, verify="true"), *daily())
    tick = project.start("schedule", "tick")
    wait_for(lambda: lines(project, "drivers"))
    tick.terminate()
    project.finish(tick, 130)
    assert history(project)[0]["status"] == "paused"


def test_serve_takes_up_a_new_schedule_and_its_run_outlives_sigterm(project):
    serve = project.start("schedule", "serve")
    wait_for(lambda: project.json("schedule")["scheduler"]["running"])
    project.loopctl("schedule", "add", project.spec(agent=BLOCK, verify="true"), *daily())
    [driver] = wait_for(lambda: lines(project, "drivers"))
    assert int(driver) != serve.pid
    serve.terminate()
    assert "These runs go on" in project.finish(serve, 0).stdout
    (project.root / "go").touch()
    wait_for(lambda: not is_alive(driver))
    overview = project.json("schedule")
    assert not overview["scheduler"]["running"]
    assert overview["schedules"][0]["last"]["status"] == "verified"


ASKS = """
    from loopctl import graph

    @graph(id="flow")
    def flow(g):
        g.approve("ask", plan="Ship it")
"""


@pytest.mark.parametrize("who", ["itself", "a scheduler"])
def test_an_answer_given_while_the_directory_is_busy_is_taken_up_later_by(project, who):
    project.write({"flow.py": ASKS})
    run = project.json("run", "flow.py", code=4)["run"]
    store = SqliteStore(project.state)
    with workspaces.directory_lock(store, project.dir.resolve()):
        answered = project.json("approve", run, code=4)
        assert (answered["reason"], answered["approvals"]) == ("directory_busy", [])
        assert "goes on by itself" in answered["message"]
        if who == "a scheduler":  # as after a restart of the machine
            [waiter] = [
                each
                for each in psutil.process_iter(["cmdline"])
                if (each.info["cmdline"] or [])[-2:] == [run, "--answered"]
            ]
            waiter.kill()
            wait_for(lambda: not is_alive(waiter.pid))
    if who == "a scheduler":
        project.loopctl("schedule", "tick")
    wait_for(lambda: store.runs()[0].status == "completed")


def test_a_clock_that_was_set_back_is_shown_and_notified(bench, project):
    bench.now = time.time() + 365 * 86400
    bench.add(spec=project.spec(agent="true", verify="true", notify="cat > ../news"))
    assert "The clock has gone back" in project.loopctl("schedule").stdout
    project.loopctl("schedule", "tick")
    assert "the clock went back" in json.loads((project.root / "news").read_text())["message"]


def test_a_success_is_notified_with_what_was_done_and_what_it_cost(project):
    project.commit()
    run = project.run(
        goal="Write the list.",
        agent="seq 3 > list; echo Wrote three lines.",
        verify="test -e list",
        workspace="worktree",
        notify={"command": "cat > ../news", "on": ["verified"]},
    )
    news = json.loads((project.root / "news").read_text())
    assert (news["branch"], news["usd"]) == (run["branch"], 0)
    for fact in (
        "Goal: Write the list.",
        "Result: Wrote three lines.",
        "Changed: 1 file, +3 -0: list",
        f"Branch: {run['branch']}",
        "Cost: $0.00",
    ):
        assert fact in news["message"]
