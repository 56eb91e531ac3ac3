"""What becomes of each slot, on an injected clock."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from itertools import pairwise, takewhile
from pathlib import Path
from types import SimpleNamespace

import pytest

from loopctl import events as e
from loopctl.run import drive, plan
from loopctl.schedule import manage, service, slots
from loopctl.spec.cron import fire_times, zone
from loopctl.views import schedules as view
from tests.schedule.support import DAY, HOUR, MINUTE, Bench, at


def test_a_slot_starts_at_its_time_and_only_once(bench):
    bench.add()
    bench.step(HOUR - 31)
    assert bench.outcomes() == []
    bench.step(1)
    bench.end_runs()
    bench.step()
    bench.step(-10 * MINUTE)  # the clock is set back, and passes the slot again
    bench.step(11 * MINUTE)
    [slot] = bench.table.history("job")
    assert (slot.slot, slot.outcome) == (at("2027-01-04T01:00Z"), "started")
    assert [(row.id, row.schedule) for row in bench.store.runs()] == [(slot.run, "job")]


@pytest.mark.parametrize(
    ("late", "last"), [(HOUR, "missed"), (12 * HOUR, "started"), ("any", "started")]
)
def test_three_days_of_sleep_end_in_at_most_one_run(bench, late, last):
    bench.add(cron="0 9 * * *", late=late)
    bench.step(2 * DAY + 11 * HOUR)
    assert bench.outcomes() == ["missed", "missed", last]
    assert len(bench.store.runs()) == (last == "started")


def test_no_lateness_still_allows_a_scheduler_its_moment(bench):
    bench.add(late=0.0)
    bench.step(HOUR - 29)
    assert bench.outcomes() == ["started"]


def test_a_year_of_missed_minutes_is_one_row(bench):
    bench.add(cron="* * * * *")
    bench.step(365 * DAY)
    stretch, latest = bench.table.history("job")
    assert (stretch.outcome, stretch.slot) == ("missed", at("2027-01-04T00:01Z"))
    assert (latest.outcome, latest.slot) == ("started", at("2028-01-04T00:00Z"))
    assert stretch.until == latest.slot - MINUTE


def test_skip_records_the_run_that_was_in_the_way(bench):
    bench.add()
    bench.step(HOUR)
    bench.step(HOUR)
    bench.end_runs()
    bench.step(MINUTE)
    first, second = bench.table.history("job")
    assert second.outcome == "skipped" and first.run in second.why


def test_wait_keeps_one_slot_across_a_restart(bench):
    bench.add(overlap="wait")
    for _ in range(4):
        bench.step(HOUR)
    assert bench.outcomes() == ["started", "skipped", "skipped", "waiting"]
    bench.end_runs()
    restarted = Bench(bench.store.home, bench.directory, bench.spec)
    restarted.now = bench.now
    restarted.step(10 * MINUTE)
    assert bench.outcomes() == ["started", "skipped", "skipped", "started"]


def test_a_slot_that_waits_past_its_lateness_is_missed_and_reported(bench):
    bench.add(overlap="wait", late=10.0 * MINUTE)
    for seconds in (HOUR, HOUR, 10 * MINUTE):
        bench.step(seconds)
    [(_, slot)] = bench.table.to_report(bench.now)
    assert slot.outcome == "missed" and "still going" in slot.why


@pytest.mark.parametrize(
    ("name", "workspace", "outcome"),
    [("job", "none", "skipped"), ("other", "here", "skipped"), ("other", "none", "started")],
)
def test_a_manual_run_is_in_the_way_if_it_is_the_same_loop_or_has_the_directory(
    bench, project, name, workspace, outcome
):
    spec = project.spec("manual.yaml", name=name, agent="true", verify="true", workspace=workspace)
    created = plan.plan(bench.store, plan.Request(str(spec), bench.directory))
    bench.add()
    drive.enqueue(bench.store, "manual", [created, e.RunStarted("host", 1, str(bench.directory))])
    with bench.store.hold("manual"):
        bench.step(HOUR)
    bench.end_runs()
    bench.step(HOUR)  # the manual run has crashed by now, and blocks nothing
    assert bench.outcomes() == [outcome, "started"]


def test_two_schedules_with_one_time_and_place_both_run(bench):
    bench.add("first")
    bench.add("second")
    bench.step(HOUR)
    assert sorted(bench.outcomes("first") + bench.outcomes("second")) == ["started", "waiting"]
    bench.end_runs()
    bench.step(MINUTE)
    assert bench.outcomes("first") == bench.outcomes("second") == ["started"]


def test_the_cap_holds_and_no_schedule_starves(bench, project):
    names = [f"s{number}" for number in range(10)]
    for name in names:
        bench.add(name, directory=project.root / name)
    for _ in range(3):
        bench.step(HOUR)
        assert len(bench.going) == 4
        bench.end_runs()
    assert {row.schedule for row in bench.store.runs()} == set(names)
    assert all(len(bench.outcomes(name)) == 3 for name in names)


def test_a_pause_is_accounted_for_and_never_caught_up(bench):
    bench.add(late="any")
    manage.set_paused(bench.table, "job", True, bench.now)
    bench.step(2 * HOUR)
    manage.set_paused(bench.table, "job", False, bench.now)
    bench.step()
    bench.step(HOUR)
    assert bench.outcomes() == ["skipped", "skipped", "started"]


def test_broken_schedules_fail_alone(bench, project):
    bench.add("bad-spec", spec=project.spec("bad.yaml", agent="true", verify="true"))
    bench.add("bad-zone")
    bench.add("gone", directory=project.root / "gone")
    bench.add("sound")
    (project.root / "bad.yaml").write_text("goal: x\nverfy: true\n")
    (project.root / "gone").rmdir()
    moved = bench.table.get("bad-zone")
    moved.timezone = "Lost/City"
    bench.table.save(moved, replace=True)
    bench.step(HOUR)
    causes = {slot.schedule: slot.why for _, slot in bench.table.to_report(bench.now)}
    assert "bad.yaml:2" in causes["bad-spec"]
    assert "not a time zone" in causes["bad-zone"]
    assert "not a directory" in causes["gone"]
    assert bench.outcomes("sound") == ["started"]


def test_the_scheduler_runs_none_of_a_graphs_code(bench, project):
    source = "from loopctl import graph\n\n@graph(id='flow')\ndef flow(g):\n    return 1\n"
    project.write({"flow.py": source})
    bench.add(spec=project.dir / "flow.py")
    project.write({"flow.py": f"open({str(project.root / 'ran')!r}, 'w').close()\n{source}"})
    bench.step(HOUR)
    assert bench.outcomes() == ["started"]
    assert not (project.root / "ran").exists()


ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"]


def test_a_year_in_several_zones_runs_once_on_each_day_that_it_should(bench, project):
    """Spring skips 02:15 in all of them but Kathmandu, and Berlin's autumn has it twice."""
    bench.now = at("2026-12-31T12:00Z")
    for name in ZONES:
        bench.add(name, "15 2 * * 0,1", name, directory=project.root / name.replace("/", "-"))
    while (due := bench.table.next_due()) < at("2028-01-01T00:00Z"):
        bench.step(due - bench.now)
        bench.end_runs()
    every_day = [datetime.fromtimestamp(at("2027-01-01T12:00Z") + n * DAY, UTC) for n in range(365)]
    for name in ZONES:
        history = bench.table.history(name)
        times = [datetime.fromtimestamp(slot.slot, zone(name)) for slot in history]
        assert [time.date() for time in times] == [
            day.date() for day in every_day if day.isoweekday() in (7, 1)
        ]
        assert sum(f"{time:%H:%M}" != "02:15" for time in times) == (name != "Asia/Kathmandu")
        assert {slot.run for slot in history} == {x.id for x in bench.store.runs(schedule=name)}


def test_a_year_of_sleeps_pauses_and_long_runs_accounts_for_every_slot(bench, project):
    chance, began = random.Random(4), datetime.fromtimestamp(bench.now, UTC)
    crons = ["30 * * * *", "30 1 * * *", "0 9 * * 1-5", "every 300 min"]
    for index, (name, cron) in enumerate(zip(ZONES, crons, strict=True)):
        overlap = ("skip", "wait")[index % 2]
        bench.add(name, cron, name, project.root / str(index), overlap=overlap, late=12.0 * HOUR)
    while bench.now < began.timestamp() + 365 * DAY:
        bench.step(chance.choices([-HOUR, 20 * MINUTE, 7 * HOUR, 9 * DAY], [1, 4, 8, 1])[0])
        going = [row.schedule for row in bench.store.runs(statuses=["queued"])]
        assert len(going) == len(set(going))
        if chance.random() < 0.4:
            bench.end_runs()
        if chance.random() < 0.1:
            manage.set_paused(bench.table, chance.choice(ZONES), chance.random() < 0.3, bench.now)
    seen = set()
    for name, cron in zip(ZONES, crons, strict=True):
        manage.set_paused(bench.table, name, False, bench.now)
        bench.step()
        stamps = (fire.timestamp() for fire in fire_times(cron, zone(name), began))
        expected = list(takewhile(lambda stamp: stamp <= bench.now, stamps))
        history = [row for row in bench.table.history(name) if row.outcome != "clock_reset"]
        covered = []
        for row in history:
            first = expected.index(row.slot, len(covered))
            covered += expected[first : expected.index(row.until or row.slot, first) + 1]
            seen.add((row.outcome, bool(row.until)))
        assert covered == expected
        assert "waiting" not in [row.outcome for row in history[:-1]]
        assert {x.run for x in history if x.run} == {x.id for x in bench.store.runs(schedule=name)}
    assert seen >= {("started", False), ("skipped", False), ("missed", False), ("missed", True)}


@pytest.mark.parametrize("replaced", [False, True])
def test_slots_go_on_after_one_tick_with_the_clock_a_year_ahead(bench, replaced):
    bench.add()
    bench.step(365 * DAY)
    bench.end_runs()
    bench.now -= 365 * DAY - 70 * MINUTE
    listed = view.document(bench.table, bench.table.get("job"), bench.now)
    assert listed["clock_was"].startswith("2028") and listed["next"][0].startswith("2027")
    if replaced:  # as the CI recipes do before each tick
        manage.add(bench.table, bench.table.get("job"), bench.now, overwrite=True)
    for seconds in (0, HOUR):
        bench.step(seconds)
        bench.end_runs()
    reset, *started = bench.table.history("job")
    assert [(slot.slot, slot.outcome) for slot in started] == [
        (at(time), "started")
        for time in ("2027-01-04T01:00Z", "2027-01-04T02:00Z", "2028-01-04T00:00Z")
    ]
    assert "the clock went back from 2028-01-04" in reset.why
    assert [slot for _, slot in bench.table.to_report(bench.now)] == [reset]


def test_a_schedule_that_was_added_under_a_wrong_clock_goes_on(bench):
    bench.now += 365 * DAY
    bench.add()
    bench.step(-365 * DAY)
    bench.step(HOUR)
    assert bench.outcomes() == ["clock_reset", "started"]


def test_a_year_of_clock_jumps_doubles_no_slot_and_silences_no_schedule(bench, monkeypatch):
    created = plan.plan(bench.store, plan.Request(str(bench.spec), bench.directory, schedule="job"))
    monkeypatch.setattr(manage, "plan_next_run", lambda *_: created)  # read once, for speed
    chance, began, ran = random.Random(7), bench.now, {}
    bench.add(cron="0 */12 * * *")
    jumps = [
        sign * size for size in (5 * MINUTE, 13 * HOUR, 9 * DAY, 400 * DAY) for sign in (1, -1)
    ]

    def tick(moment):
        """The slot that this moment is in time for has a run afterwards, and only ever one."""
        bench.step(moment - bench.now)
        slot = moment - moment % (12 * HOUR)
        if bench.going:
            assert slot not in ran
            [ran[slot]] = bench.going
        bench.end_runs()
        return slot

    for number in range(1, 731):
        true_time = began + number * 12 * HOUR
        if chance.random() < 0.15:
            tick(true_time + chance.choice(jumps))
        assert tick(true_time) in ran
    history = [row for row in bench.table.history("job") if row.outcome != "clock_reset"]
    assert all((row.until or row.slot) < later.slot for row, later in pairwise(history))
    assert {row.slot: row.run for row in history if row.run} == ran
    assert len(bench.store.runs()) == len(ran) > 730


def test_a_folder_that_launchd_cannot_read_is_named_as_the_cause(bench, project, monkeypatch):
    bench.add(directory=project.home / "Documents")
    (project.home / "Documents").rmdir()
    monkeypatch.setattr(service, "sys", SimpleNamespace(platform="darwin"))
    bench.step(HOUR)
    assert "Full Disk Access" in bench.table.history("job")[0].why


def test_a_scheduler_with_a_stale_view_takes_nothing(bench):
    bench.add()
    stale = bench.table.get("job")
    bench.step(HOUR)
    assert slots.account(bench.table, stale, bench.now) == []
    assert bench.outcomes() == ["started"]


def test_kill_9_before_any_statement_neither_doubles_nor_loses_a_slot(project):
    spec = project.spec(agent="true", verify="true")
    done = subprocess.run(
        [sys.executable, "-m", "tests.schedule.killed_scheduler", project.root, spec],
        cwd=Path(__file__).parents[2],
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    trials = [json.loads(line) for line in done.stdout.splitlines()]
    assert sum(trial["killed"] for trial in trials) > 20
    for trial in trials:
        assert trial["outcomes"] == ["missed", "missed", "started"]
        assert trial["claimed"] == trial["stored"] == trial["launched"]
