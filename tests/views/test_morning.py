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
from tests.support.plans import run_plan
from tests.support.project import Project, wait_for
from tests.support.replies import http_error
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


def test_an_error_leaves_the_list_once_a_later_run_has_the_same_job(night, tmp_path):
    created = State.load(SqliteStore(night[0].state), night[1]["run"]).created
    store, now = SqliteStore(tmp_path), time.time()
    error = e.RunStopped("error", "check_unrunnable", "No pytest.")
    spec = created.definition.spec | {"goal": "Another job."}
    runs = {
        "superseded": (created, error),
        "unpushed": (created, e.RunStopped("error", "not_delivered")),
        "item": (replace(created, item="7"), error),
        "inputs": (replace(created, inputs={"a": "1"}), error),
        "elsewhere": (replace(created, directory="/other"), error),
        "goal": (replace(created, definition=replace(created.definition, spec=spec)), error),
        "later": (created, e.RunStopped("verified")),
        "latest": (created, error),
        "cancelled": (created, e.RunStopped("cancelled")),
    }
    for number, (run, (first, ending)) in enumerate(runs.items()):
        drive.enqueue(store, run, [replace(first, at=now - 100 + number), ending])
    document = morning.document(store, now - DAY, now)
    listed = [entry["run"] for entry in document["needs_you"]]
    assert listed == ["latest", "goal", "elsewhere", "inputs", "item", "unpushed"]
    assert document["needs_you_count"] == 6


def test_resume_is_not_offered_for_an_error_that_is_in_the_spec(project, model):
    model.script = [http_error(404, message="model: claude-nosuch")]
    run = project.json("run", project.spec(verify="false", goal="Mend it.", sandbox="off"), code=5)
    assert run["next"] is None and run["message"].endswith("Then start a new run.")
    assert "loopctl resume" not in project.loopctl("show").stdout
    page = Ui(project).get(f"runs/{run['run']}").html
    assert 'id="cancel"' in page and 'id="resume"' not in page
    shown = project.loopctl("run", project.spec(verify="pytset", agent="true"), code=5).stdout
    assert "If the mistake is there, start a new run." in shown and "loopctl resume" in shown


def test_the_page_skips_a_blocked_task(project):
    run = run_plan(project, "- [ ] a\n", "echo BLOCKED: why?", 4)["run"]
    ui = Ui(project)
    assert "skip-task" in ui.get(f"runs/{run}").html
    ui.post(f"runs/{run}/skip-task", key="task/1")
    wait_for(lambda: State.load(SqliteStore(project.state), run).reason == "tasks_left")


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
