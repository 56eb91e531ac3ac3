"""`for_each`: one run for each new item. Agents are scripted, and so is what lists the items."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from loopctl import events as e
from loopctl.engine.journal import append_to_idle_run
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.schedule import manage, poll, triggers
from loopctl.store.items import Items
from loopctl.views import schedules as view
from loopctl.workspace.locked import locked_files
from tests.schedule.support import DAY, HOUR, daily

LIST = "cat ../items"
SIGN = 'echo "$LOOPCTL_INPUT_TITLE" >> ../worked'


def offer(project, *items):
    """Make `LIST` print these objects. A bare id stands for an object."""
    objects = (x if isinstance(x, dict) else {"id": x, "title": f"Ticket {x}"} for x in items)
    (project.root / "items").write_text("".join(f"{json.dumps(x)}\n" for x in objects))


def ticket_spec(project, schedule=(), **keys):
    keys = {"agent": SIGN, "verify": "true", "inputs": {"title": {}}} | keys
    return project.spec(schedule={"cron": "hourly", "for_each": LIST, **dict(schedule)}, **keys)


def watch(bench, project, workspace="none", at_once=4, daily_usd=None, **keys):
    spec = ticket_spec(project, workspace=workspace, **keys)
    bench.add(spec=spec, for_each=LIST, at_once=at_once, daily_usd=daily_usd)


def items(bench):
    return [(item.id, item.outcome) for item in Items(bench.table, "job").history()]


def created(bench):
    """The first event of each item's latest run."""
    rows = Items(bench.table, "job").history()
    return {x.id: State.load(bench.store, x.run).created for x in rows if x.run}


@pytest.mark.parametrize(
    "output",
    [
        b'{"id": 1}\n{"id": "b"}\n',
        b'\xef\xbb\xbf{"id": 1}\r\n\r\n{"id": "b"}',
        b'[{"id": 1}, {"id": "b"}, {"id": "1"}]',
        b'{\n  "id": 1\n}\n{\n  "id": "b"\n}\n',  # jq without -c
        b'[{"id": 1}][{"id": "b"}]',  # gh api --paginate
    ],
)
def test_items_are_read_in_the_forms_that_tools_print(output):
    assert poll.read_items(output) == {"1": {"id": 1}, "b": {"id": "b"}}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (b'Fetching...\n{"id": 1}', "It began: Fetching"),
        (b'{"id": 1}\n{"id": 2', "only JSON"),
        (b'{"id": "caf\xe9"}', "only JSON"),
        (b"[" * 100_000, "only JSON"),
        (b'{"id": 1}\n{"number": 2}', 'Item 2 is {"number":2}'),
        *((b'{"id": %s}' % id, "Item 1") for id in (b"null", b"true", b"1.5", b'" "', b'"a\\nb"')),
        (b"7\n8", "Item 1 is 7"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_other_output_is_refused_with_its_place(output, cause):
    with pytest.raises(UsageError, match=cause):
        poll.read_items(output)


def random_listing(chance):
    """Items by id, and one of the ways in which a tool might print them."""
    values = [None, -1.5, 10**30, "", "a\n}{", "\u2028é😀\0", ["]"], {"id": "inner"}]
    ids = chance.sample([0, 7, -3, 10**25, "a b", "é/#1", '"}'], chance.randrange(5))
    items = [{"x": chance.choice(values), "id": id} for id in ids]
    cut = chance.randrange(len(items) + 1)
    style = {"indent": chance.choice([None, 2]), "ensure_ascii": chance.random() < 0.5}
    documents = (json.dumps(each, **style) for each in [items[:cut], *items[cut:]])
    output = chance.choice(["", " ", "\n", "\r\n\r\n"]).join(documents).encode()
    return {str(item["id"]): item for item in items}, output


def test_any_listing_is_read_whole_and_a_damaged_one_is_read_or_refused():
    scraps = [b"", b",", b"]", b"{", b'"', b"\\", b"\\ud800", b"\xff", b"\0", b"1e999", b"NaN"]
    for seed in range(2000):
        chance = random.Random(seed)
        items, output = random_listing(chance)
        assert list(poll.read_items(output).items()) == list(items.items()), output
        at = chance.randrange(len(output))
        damaged = output[:at] + chance.choice(scraps) + output[at + chance.randrange(3) :]
        try:
            found = poll.read_items(damaged)
        except UsageError as error:
            assert str(error).startswith("for_each must print"), damaged
        else:
            assert all(id == str(item["id"]) for id, item in found.items()), damaged
            e.encode(found)  # as it is stored


def test_each_id_gets_one_run_ever_with_the_declared_fields(bench, project):
    inputs = {"title": {}, "pull-request": "none", "labels": "", "body": {}}
    watch(bench, project, inputs=inputs)
    offer(project)
    bench.step(HOUR)
    assert (bench.outcomes(), bench.store.runs()) == (["polled"], [])
    first = {"id": 1, "Title": "{{ body }}", "pull_request": 7, "labels": ["a"], "body": None}
    second = {"id": 2, "title": "Two", "body": "Text", "pull-request": None, "undeclared": 1}
    for listed in ([first], [second], [first | {"id": "1"}, second]):
        offer(project, *listed)
        bench.step(HOUR)
        bench.end_runs()
    assert {run.item: run.inputs for run in created(bench).values()} == {
        "1": {"title": "{{ body }}", "pull-request": "7", "labels": '["a"]', "body": ""},
        "2": {"title": "Two", "pull-request": "none", "labels": "", "body": "Text"},
    }
    assert len(bench.store.runs()) == 2


def test_an_item_gets_no_variable_by_writing_its_mask(bench, project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "dummy-0123456789abcdefXYZ")
    watch(bench, project)
    offer(project, {"id": 1, "title": "Post [secret SHOP_API_KEY] here"})
    bench.step(HOUR)
    assert created(bench)["1"].inputs == {"title": "Post [secret SHOP_API_KEY] here"}


def test_an_item_may_have_a_field_called_sealed(bench, project):
    watch(bench, project)
    offer(project, {"sealed": True, "id": 1, "title": "Bid"})
    bench.step(HOUR)
    assert items(bench) == [("1", "started")]
    assert created(bench)["1"].inputs == {"title": "Bid"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{LIST}; echo no token >&2; exit 3", "exited with 3: no token"),
        (f"{LIST}; echo done", "must print only JSON"),
        (f"false | {LIST}", "exited with 1"),
        (f"{LIST}; yes", "printed over"),
        (f"{LIST}; sleep 600", "took over"),
    ],
)
def test_a_poll_that_fails_is_reported_and_marks_nothing_as_seen(
    bench, project, monkeypatch, command, cause
):
    monkeypatch.setattr(poll, "MAX_OUTPUT_BYTES", 1 << 20)
    monkeypatch.setattr(poll, "POLL_TIMEOUT_SECONDS", 0 if "sleep" in command else 300)
    offer(project, 1)
    bench.add(spec=ticket_spec(project), for_each=command)
    bench.step(HOUR)
    [(_, slot)] = bench.table.to_report(bench.now)
    assert (slot.outcome, slot.report, items(bench)) == ("missed", "error", [])
    assert cause in slot.why


@pytest.mark.parametrize(("workspace", "pace"), [("none", 3), ("here", 1)])
def test_a_flood_is_worked_off_in_order_and_a_directory_is_taken_in_turns(
    bench, project, workspace, pace
):
    watch(bench, project, workspace, at_once=3)
    offer(project, *range(9, 3, -1))
    bench.step(HOUR)
    offer(project)  # what was found stays, though it is listed no more
    for done in range(pace, 7, pace):
        assert len(bench.going) == pace
        assert list(created(bench)) == [str(id) for id in range(9, 9 - done, -1)]
        bench.end_runs()
        bench.step(HOUR)
    assert not bench.going


def test_the_daily_budget_counts_what_runs_may_yet_spend(bench, project):
    def spend_all():
        for run in bench.going:
            state = State.load(bench.store, run)
            append_to_idle_run(bench.store, state, e.Spent("", "", e.Usage(usd=state.limits.usd)))
        bench.end_runs()
        bench.step()

    watch(bench, project, daily_usd=5.0, budget={"usd": 2})
    offer(project, *range(4))
    bench.step(HOUR)
    assert len(bench.going) == 2
    spend_all()
    assert [run.limits.usd for run in created(bench).values()] == [2, 2, 1]
    spend_all()
    listed = view.document(bench.table, bench.table.get("job"), bench.now)
    assert view.backlog(listed) == "1 item waiting: $0.00 is left of the daily budget of $5.00"
    bench.step(DAY + 1)
    assert created(bench)["3"].limits.usd == 2


def test_an_item_that_cannot_start_is_reported_once_and_not_lost(bench, project):
    watch(bench, project)
    offer(project, {"id": "bad"}, "good")
    for reports in (1, 0):
        bench.step(HOUR)
        bench.end_runs()
        assert items(bench) == [("bad", "missed"), ("good", "started")]
        owed = bench.table.to_report(bench.now)
        assert len(owed) == reports
        for _, item in owed:
            assert "needs the input title" in item.why
            bench.table.postpone_report(item, None)
    offer(project, "bad")
    bench.step(HOUR)
    assert created(bench)["bad"].inputs == {"title": "Ticket bad"}


def test_a_pause_holds_items_back_and_a_rerun_keeps_the_first_run(bench, project):
    watch(bench, project)
    offer(project, 1)
    bench.step(HOUR)
    for id, cause in [("1", "is queued"), ("2", "has seen no item")]:
        with pytest.raises(UsageError, match=cause):
            triggers.rerun(bench.table, "job", id, bench.now)
    bench.end_runs()
    manage.set_paused(bench.table, "job", True, bench.now)
    triggers.rerun(bench.table, "job", "1", bench.now)
    bench.step()
    assert items(bench) == [("1", "started"), ("1", "waiting")]
    manage.set_paused(bench.table, "job", False, bench.now)
    bench.step()
    assert items(bench) == [("1", "started")] * 2 and len(bench.store.runs()) == 2


def test_kill_9_before_any_statement_neither_doubles_nor_loses_an_item(project):
    offer(project, 1)
    arguments = [project.root, ticket_spec(project), LIST]
    done = subprocess.run(
        [sys.executable, "-m", "tests.schedule.killed_scheduler", *arguments],
        cwd=Path(__file__).parents[2],
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    trials = [json.loads(line) for line in done.stdout.splitlines()]
    assert sum(trial["killed"] for trial in trials) > 30
    for trial in trials:
        assert trial["outcomes"] == ["missed", "missed", "polled"]
        assert len(trial["stored"]) == 1
        assert trial["claimed"] == trial["stored"] == trial["launched"]


def test_racing_ticks_run_each_item_once_and_history_accounts_for_it(project):
    offer(project, "old")
    spec = ticket_spec(project)
    timetable = daily()
    added = project.loopctl("schedule", "add", spec, *timetable, "--skip-existing")
    assert "1 item, 1 new, skipped: old" in added.stdout
    offer(project, "old", 1, {"id": 2, "title": "$(touch hacked)"})
    found = project.json("schedule", "add", spec, *timetable, "--replace")["found"]
    assert (found["listed"], found["new"]) == (3, ["1", "2"])
    for tick in [project.start("schedule", "tick") for _ in range(3)]:
        project.finish(tick, 0)
    assert (project.root / "worked").read_text().splitlines() == ["Ticket 1", "$(touch hacked)"]
    project.loopctl("schedule", "rerun", "job", "old")
    project.loopctl("schedule", "tick")
    history = project.json("schedule", "history", "job")
    assert [(row["item"], row["status"] or row["outcome"]) for row in history] == [
        (None, "polled"),
        ("1", "verified"),
        ("2", "verified"),
        ("old", "skipped"),
        ("old", "verified"),
    ]
    project.loopctl("schedule", "export", project.root / "cache")
    assert not any(b"Ticket" in x.read_bytes() for x in (project.root / "cache").glob("*.db*"))


def test_a_failing_command_is_shown_by_add_and_notified_by_a_tick(project):
    spec = ticket_spec(project, notify="cat > ../news")
    assert "No such file" in project.loopctl("schedule", "add", spec, *daily()).stdout
    project.loopctl("schedule", "tick")
    news = json.loads((project.root / "news").read_text())
    assert news["status"] == "error" and "for_each exited with 1" in news["message"]


def test_the_script_is_locked_against_confined_agents(project):
    spec = "goal: x\nverify: 'true'\nschedule: {cron: hourly, for_each: ./list.sh}"
    project.write({"list.sh": "#!/bin/sh\n", "loops/job.yaml": spec})
    assert project.dir / "list.sh" in locked_files(project.dir, project.dir, ())
