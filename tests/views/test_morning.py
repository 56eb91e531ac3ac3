"""`loopctl status`, and the page's first screen. Agents are scripted commands."""

import time

import pytest
from msgspec.structs import replace

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.run import drive
from loopctl.store import SqliteStore
from loopctl.views import morning
from tests.schedule.support import DAY, daily
from tests.support.project import Project
from tests.views.web.support import Ui


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """One run that delivered, one that is blocked, and a schedule whose command fails."""
    with Project(tmp_path_factory.mktemp("night")) as project:
        project.commit()
        keys = {"verify": "test -e list", "workspace": "worktree"}
        done = project.run(name="lister", goal="Write <b>it</b>.", agent="seq 3 > list", **keys)
        blocked = project.run(4, name="stuck", agent="echo 'BLOCKED: Which port?'", verify="false")
        spec = project.spec(agent="true", schedule={"cron": "daily", "for_each": "exit 7"}, **keys)
        project.loopctl("schedule", "add", spec, *daily())
        project.loopctl("schedule", "tick")
        yield project, done, blocked


def test_the_terminal_and_the_page_say_the_same(night):
    project, done, blocked = night
    printed, page = project.loopctl("status").stdout, Ui(project).get()
    for text in (printed, page.text):
        needs, delivered = text.split("Needs you")[1].split("Delivered")
        assert "Which port?" in needs and "for_each exited with 7" in needs
        assert all(x in delivered for x in ("Write <b>it</b>.", "1 file, +3 -0", done["branch"]))
        assert "$0.00 and 0 tokens in 2 runs" in text
    assert f'loopctl tell {blocked["run"]} "WHAT IT NEEDS"' in printed
    assert f"git merge {done['branch']}" in printed and f"Directory    {project.dir}" in printed
    assert "<b>it" not in page.html


def test_it_says_when_a_run_changed_nothing_or_was_undone(project):
    project.run(verify="true", agent="true")
    project.run(verify="true", agent="touch new")
    project.loopctl("undo")
    undone, idle = (entry["facts"] for entry in project.json("status")["delivered"])
    assert undone["Undone"] == "the whole run" and "Undone" not in idle
    assert idle["Changed"] == "no file"


def test_an_answer_is_awaited_at_any_age_and_the_rest_only_in_the_window(night):
    project, _, blocked = night
    document = project.json("status", "--since", "0s")
    assert [entry["run"] for entry in document["needs_you"]] == [blocked["run"]]
    assert (document["delivered"], document["schedules"], document["cost"]["runs"]) == ([], [], 0)


def test_counts_and_costs_cover_what_the_lists_leave_out(night, tmp_path):
    created = State.load(SqliteStore(night[0].state), night[1]["run"]).created
    store, now = SqliteStore(tmp_path), time.time()
    spent = e.Spent("", "", e.Usage(output=10, usd=0.5))
    endings = [e.RunStopped("verified")] * 22 + [
        e.RunStopped("error", "agent_unavailable", "No key."),
        e.RunStopped("waiting", "sleep"),
        e.RunStopped("cancelled"),
        e.RunStarted("host", 1, "/"),
    ]
    for number, ending in enumerate(endings):
        drive.enqueue(store, f"run{number}", [created, spent, ending])
    drive.enqueue(store, "future", [replace(created, at=now + 365 * DAY), spent, endings[0]])
    document = morning.document(store, now - DAY, now)
    assert [entry["status"] for entry in document["needs_you"]] == ["crashed", "error"]
    assert (len(document["delivered"]), document["delivered_count"]) == (20, 22)
    assert document["cost"] == {"runs": 26, "tokens": 260, "usd": 13, "by_loop": {"lister": 13}}
