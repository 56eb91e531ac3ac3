"""Stores that earlier versions wrote open whole, and their runs go on to the right ending.

scripts/record_store.py says what each run is. Never record a fixture again: if this fails, add a
migration in engine/upgrades.py, or give a field a default.
"""

import json
from pathlib import Path

import pytest

from tests.support import stored
from tests.support.fleet import Fleet
from tests.views.web.support import Ui

STORES = sorted((Path(__file__).parent.parent / "data/stores").iterdir())
REPAIRED = "def total(prices):\n    return sum(prices)\n"


def holding(*cases):
    """Run a test on each fixture that has a run of all these cases."""
    folders = [
        folder
        for folder in STORES
        if json.loads((folder / "seen.json").read_text())["runs"].keys() >= set(cases)
    ]
    return pytest.mark.parametrize("seen", folders, ids=lambda folder: folder.name, indirect=True)


@pytest.fixture
def seen(request, project, model):
    """Restore a fixture. The model refuses a request that does not extend what was exchanged."""
    if request.param.name.endswith("postgres"):
        project.env["LOOPCTL_DATABASE_URL"] = request.getfixturevalue("url")
    seen = stored.restore(project, request.param)
    for exchange in seen["exchanges"]:
        model._history.add(*exchange)
    model.script = lambda request: "Done." if is_work(request) else '{"objections": []}'
    return seen


def is_work(request):
    """Whether an agent sent it, and not the reviewer."""
    return "write" in request.tools


def go_on(project, seen, case, command, *options):
    """Prune all that can be pruned, then continue a run. No finished step may run again."""
    before = seen["runs"][case]["show"]
    assert before["run"] not in project.json("prune", "--older-than", "0")["runs"]
    after = project.json(command, before["run"], *options)
    assert stored.holds(after["rounds"][: len(before["rounds"])], before["rounds"])
    attempts = {step["key"]: step["attempts"] for step in after["steps"]}
    done = {step["key"]: step["attempts"] for step in before["steps"] if step["status"] == "done"}
    assert done.items() <= attempts.items()
    assert not (project.home / "calls").exists(), "a command agent was called again"
    return after


def turns_asked(model):
    return [request.turn for request in model.requests if is_work(request)]


@holding()
def test_every_run_is_shown_as_it_was(project, seen):
    ui = Ui(project)
    runs = [run["show"]["run"] for run in seen["runs"].values()]
    assert [row["run"] for row in project.json("runs")] == runs[::-1]
    for run, was in zip(runs, seen["runs"].values(), strict=True):
        assert stored.holds(project.json("show", run), was["show"])
        assert set(was["logs"].split("\n")) <= set(project.loopctl("logs", run).stdout.split("\n"))
        assert project.loopctl("diff", run).stdout == was["diff"]
        assert run in ui.get().html
        for tab in ("", "/steps", "/changes", "/history"):
            assert ui.get(f"runs/{run}{tab}").status == 200
        for step in was["show"]["steps"]:
            assert ui.get(f"runs/{run}/step", key=step["key"]).status == 200
    assert ui.get("approvals").status == 200


@holding("conversation")
def test_a_conversation_goes_on_from_its_last_reply(project, model, seen):
    run = go_on(project, seen, "conversation", "resume")
    assert (run["status"], len(run["rounds"])) == ("verified", 2)
    assert turns_asked(model) == [2]
    assert project.read("../conversation/shop.py") == REPAIRED
    assert project.read("../conversation/ran") == "x\n"
    paid_before = seen["runs"]["conversation"]["show"]["usage"]["tokens"]
    assert run["usage"]["tokens"] == paid_before + model.tokens
    project.loopctl("undo", run["run"])
    assert "return 0" in project.read("../conversation/shop.py")


@holding("worktree")
def test_a_worktree_goes_on_with_a_higher_budget_and_leaves_a_branch(project, model, seen):
    run = go_on(project, seen, "worktree", "resume", "--tokens", "1M")
    assert run["status"] == "verified"
    assert turns_asked(model) == [1]
    assert project.git("-C", "../worktree", "show", f"{run['branch']}:shop.py") == REPAIRED
    assert project.git("-C", "../worktree", "status", "--porcelain") == "?? notes.txt\n"


@holding("team")
def test_a_team_merges_the_work_that_its_copies_held(project, model, seen):
    run = go_on(project, seen, "team", "resume")
    assert run["status"] == "verified"
    assert turns_asked(model) == [1]
    assert project.read("../team/shop.py") == REPAIRED
    assert project.read("../team/README") == "Adds up.\n"
    assert not list(project.state.glob("runs/*/copies-*"))


@holding("graph")
def test_a_waiting_graph_keeps_the_result_of_the_loop_that_it_called(project, model, seen):
    run = go_on(project, seen, "graph", "approve")
    assert (run["status"], run["result"]) == ("completed", ["Repaired.", "5\n"])
    assert not model.requests


@holding("card")
def test_a_change_to_the_tests_is_verified_once_its_card_is_approved(project, seen):
    [card] = seen["runs"]["card"]["show"]["approvals"]
    assert "test_sum" in card["plan"]
    run = go_on(project, seen, "card", "approve")
    assert run["status"] == "verified"
    assert run["evidence"]["changed_tests"] == ["tests/test_shop.py"]
    assert "import price" in project.read("../card/tests/test_shop.py")


@holding("tasks")
def test_a_blocked_task_comes_back_and_joins_the_one_that_was_committed(project, seen):
    before = seen["runs"]["tasks"]["show"]
    run = project.json("tell", before["run"], "Use port 5.")
    assert (run["status"], run["tasks"][1]) == ("verified", before["tasks"][1])
    files = (f"{run['branch']}:{name}.txt" for name in ("free", "stuck"))
    assert project.git("-C", "../tasks", "show", *files) == "work\n" * 3


@holding("metric")
def test_a_metric_loop_goes_on_from_its_best_round(project, seen):
    run = project.json("tell", seen["runs"]["metric"]["show"]["run"], "Use port 5.")
    assert (run["status"], run["metric"]) == ("verified", {"baseline": 100, "best": 40})
    assert [each["kept"] for each in run["rounds"][:2]] == [True, False]


@holding("loud")
def test_a_run_with_deflated_logs_and_results_goes_on(project, seen):
    run = go_on(project, seen, "loud", "tell", "Use port 5.")
    assert run["status"] == "verified"


@holding("submitted")
def test_a_submitted_run_goes_on_with_a_new_worker(project, seen):
    with Fleet(project, project.env["LOOPCTL_DATABASE_URL"]) as fleet:
        worker = fleet.worker()
        run = go_on(project, seen, "submitted", "approve")
        assert (run["status"], run["result"]) == ("completed", "draft\n")
        assert not (worker.home / "calls").exists()


@holding("failed", "schedule")
def test_finished_runs_can_be_undone_and_pruned_and_the_schedule_goes_on(project, seen):
    failed, scheduled = (seen["runs"][case]["show"]["run"] for case in ("failed", "schedule"))
    assert project.json("undo", failed)["reverted"] == ["shop.py"]
    assert "Tried" not in project.read("../failed/shop.py")
    assert project.json("prune", "--older-than", "0")["runs"] == [scheduled, failed]
    assert project.json("show", failed)["rounds"][0]["restored"] == ["tests/test_shop.py"]
    project.loopctl("schedule", "tick")  # adds the slots since the recording, however many
    slots = project.json("schedule", "history", "schedule")
    assert stored.holds(slots[: len(seen["slots"])], seen["slots"])
    assert len(project.json("schedule", "resume", "schedule")["next"]) == 3
