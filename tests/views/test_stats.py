"""`stats`: what is counted, and what is left out."""

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.store.sqlite import SqliteStore
from loopctl.views import stats
from tests.support.plans import by_task, run_plan
from tests.support.postgres import fresh_database
from tests.support.replies import call, say

GRAPH = """
    from loopctl import graph

    @graph(id="each")
    def each(g):
        g.approve("go", plan="Go?")
        g.map("try", ["a", "b"], lambda g, item: g.sh("build", "false"))
"""


def test_only_runs_that_worked_to_an_outcome_are_counted(project):
    keys = {"agent": "test -f able && touch done", "verify": "test -f done", "max_rounds": 2}
    keys["if_passing"] = "skip"
    project.run(code=1, **keys)
    project.write({"able": ""})
    project.run(**keys)
    run = project.run(**keys)["run"]  # skipped
    store = SqliteStore(project.state)
    unfinished = State("queued", store.events(run, upto=1))
    store.append("queued", [e.encode(unfinished.created)], summary=unfinished.summary())

    [found] = project.json("stats", "job")
    assert (found["runs"], found["counted"], found["verified_rate"]) == (4, 2, 0.5)
    assert found["left_out"] == {"unfinished": 1, "cancelled": 0, "skipped": 1}
    assert (found["mean_rounds"], found["stop_reasons"]) == (1.5, {"max_rounds": 1})
    assert (found["cost_known"], found["usd_per_verified"]) == (False, None)
    failing = {step["key"]: step["runs"] for step in found["journals"]["failing_steps"]}
    assert failing.pop("round/*/verify") == 1
    assert [key.startswith("round/*/work") for key in failing] == [True]  # the agent exited 1
    text = project.loopctl("stats").stdout
    assert "1/2 (50%)" in text and "unknown" in text and "$0.00" not in text


def test_cost_includes_failures_and_tool_errors_are_counted(project, model):
    keys = {"verify": "test -f done", "max_rounds": 1, "sandbox": "off"}
    model.script = [call("read", path="no"), say("No."), call("shell", command=">done"), say("Ok")]
    usd = project.run(code=1, **keys)["usage"]["usd"] + project.run(**keys)["usage"]["usd"]
    [found] = project.json("stats")
    assert usd > 0 and abs(found["usd_per_verified"] - usd) < 1e-5
    assert (found["journals"]["tool_calls"], found["journals"]["tool_errors"]) == (2, 1)


def test_a_check_that_passed_before_any_work_is_pointed_out(project):
    project.run(agent="true", verify="true")
    assert "passed before any work in 1 of" in project.loopctl("stats", "job").stdout


def test_a_graphs_failing_steps_add_up_over_items(project):
    project.write({"each.py": GRAPH})
    project.loopctl("approve", project.json("run", "each.py", code=4)["run"], code=1)
    [found] = project.json("stats", "each.py")
    assert found["journals"]["interventions"] == 1
    assert found["journals"]["failing_steps"] == [{"key": "try/*/build", "runs": 1}]


def test_reading_journals_is_bounded_shared_and_stated(project, monkeypatch):
    store = SqliteStore(project.state)
    for goal in ("One.", "Two."):
        events = store.events(project.run(agent="true", verify="true", goal=goal)["run"])
        for number in range(9):
            row = State(f"{goal}{number}", events).summary()
            store.append(row.id, [*map(e.encode, events)], summary=row)
    monkeypatch.setattr(stats, "MAX_EVENTS", 5 * len(events) + len(events) // 2)
    versions = stats.by_version(store)
    stats.read_journals(store, versions)
    assert [(version.runs, version.journals) for version in versions] == [(10, 3), (10, 3)]
    assert "the latest 3 of 10 runs" in stats.notes(versions[0])["Journals"]
    assert "left out" in project.loopctl("stats", "-n", "1").stdout


def test_an_empty_store_and_an_unknown_loop(project):
    assert project.json("stats") == []
    assert "nonesuch" in project.loopctl("stats", "nonesuch", code=2).stderr


def test_a_rate_is_never_rounded_to_all_or_none():
    assert [*map(stats.percent, (0, 0.001, 0.999, 1))] == ["0%", "1%", "99%", "100%"]


def test_trials_and_their_figures_on_postgresql(project):
    spec = project.spec(agent="touch done", verify="test -f done")
    with fresh_database() as url:
        project.env["LOOPCTL_DATABASE_URL"] = url
        project.loopctl("compare", spec, spec, "--trials", 1)
        [found] = project.json("stats", "trial:job")
    assert (found["verified"], found["mean_rounds"], found["journals"]["runs"]) == (2, 1, 2)


def test_a_verified_plan_counts_though_only_its_tasks_have_rounds(project):
    run_plan(project, "- [ ] one\n", by_task(one="touch a"))

    [found] = project.json("stats", "job")
    assert (found["counted"], found["verified_rate"], found["left_out"]["skipped"]) == (1, 1, 0)
