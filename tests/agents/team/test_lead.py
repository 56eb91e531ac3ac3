"""A lead that hands out tasks: the built-in agent by its tool, any other by a plan."""

import json
import threading

from tests.support.model_server import call, calls, say
from tests.support.project import wait_for

LEAD = {"name": "boss", "role": "You lead."}


def leads(request):
    return "delegate" in request.tools


def plan(*tasks):
    return json.dumps({"tasks": [{"agent": agent, "task": task} for agent, task in tasks]})


def planner(project, *replies):
    """A scripted lead that gives these replies in turn, and keeps its prompts."""
    for number, reply in enumerate(replies):
        (project.root / f"reply{number}").write_text(reply)
    command = f"cd {project.root}; n=$(ls | grep -c ^prompt); cat > prompt$n; cat reply$n"
    return {"name": "boss", "command": command}


def test_tasks_in_one_reply_run_at_once_and_are_reported(project, model):
    both = threading.Barrier(2, timeout=60)
    reports = []

    def script(request):
        if leads(request) and request.turn:
            reports.extend(request.results)
            return "All done."
        if leads(request):
            assert "- unit: Small things." in request.prompt
            tasks = [("unit", "make x"), ("ghost", "haunt"), ("unit", "make y")]
            return calls(*(call("delegate", agent=agent, task=task) for agent, task in tasks))
        name = request.prompt.partition("make ")[2][0]
        assert "The goal." in request.prompt and "SAID-BY-CHECK" in request.prompt
        assert request.body["model"] == "claude-haiku-5-5" and request.tools == ["write"]
        if request.turn:
            return f"Made {name}."
        both.wait()
        return calls(*(call("write", path=path, content=name) for path in (name, "shared")))

    model.script = script
    unit = {"name": "unit", "role": "Small things.", "model": "claude-haiku-5-5", "tools": "write"}
    verify = "echo said-by-check | tr a-z A-Z; cat x y"
    run = project.run(goal="The goal.", agents=[LEAD, unit], verify=verify, max_agents=2)
    assert run["result"] == "All done." and run["usage"]["tokens"] == model.tokens
    first, invented, second = reports
    assert "Made x." in first and "Changed: shared, x" in first
    assert invented.is_error and "one of: unit" in invented
    assert "were not applied: shared" in second and "\n+y" in second
    shown = project.loopctl("rounds", "--round", "1").stdout
    assert shown.count("unit: ") == 2 and "boss: " in shown and "not applied: shared" in shown


def test_a_waiting_lead_holds_no_seat_and_spends_none_of_its_timeout(project, model):
    def script(request):
        if request.turn:
            assert "timed out" in request.results[0]
            return "Heard."
        return call("delegate", agent="slow", task="Take long.")

    model.script = script
    slow = {"name": "slow", "command": "sleep 600", "timeout": "2s"}
    # On a slow machine the lead's own calls may use up its time, so it has rounds to spare.
    spare = dict.fromkeys(("max_rounds", "max_consecutive_failures", "max_stalled_rounds"), 15)
    agents = [LEAD | {"timeout": "2s"}, slow]
    project.run(agents=agents, verify='grep Heard "$LOOPCTL_REPLY"', max_agents=1, **spare)
    assert "slow timed out" in project.loopctl("rounds").stdout


def test_a_resumed_lead_repeats_nothing(project, model):
    model.script = [calls(*(call("delegate", agent=name, task="Go.") for name in "ab")), say("Ok")]
    log, go = project.root / "log", project.root / "go"
    agents = [
        LEAD,
        {"name": "a", "command": f"echo a >> {log}; touch a; exit 9"},
        {"name": "b", "command": f"echo b >> {log}; touch b; [ -f {go} ] || sleep 600"},
    ]
    process = project.start("run", project.spec(agents=agents, verify="cat a b", max_agents=1))
    wait_for(lambda: log.exists() and "b" in log.read_text())
    process.kill()
    process.wait()
    go.touch()
    assert "a exited with code 9" in project.loopctl("resume").stdout
    assert log.read_text().split() == ["a", "b", "b"] and len(model.requests) == 2


def test_a_member_that_cannot_start_stops_the_run(project, model):
    model.script = [calls(*(call("delegate", agent="a", task=task) for task in "12"))]
    agents = [LEAD, {"name": "a", "command": "no-such-agent-program"}]
    assert project.run(5, agents=agents, verify="false")["reason"] == "agent_unavailable"


def test_another_back_end_leads_by_plan_and_follows_up(project):
    boss = planner(
        project,
        plan(("ghost", "haunt")),
        f"Here is the plan.\n```json\n{plan(('a', 'first-task'), ('b', 'other'))}\n```",
        plan(("a", "second-task")),
        "Finished.",
    )
    members = [{"name": n, "command": f"cat >> {n}.txt; echo report-of-{n}"} for n in "ab"]
    run = project.run(agents=[boss, *members], verify="cat a.txt b.txt", max_agents=1)
    assert run["result"] == "Finished."
    assert "'ghost' is not one of" in (project.root / "prompt1").read_text()
    assert all(f"report-of-{name}" in (project.root / "prompt2").read_text() for name in "ab")
    assert "first-task" in project.read("a.txt") and "second-task" in project.read("a.txt")
    assert "first-task" not in project.read("b.txt")
    assert "A plan by boss was refused" in project.loopctl("rounds").stdout


def test_a_lead_cannot_plan_for_ever(project):
    boss = planner(project, *(plan(("a", f"task {number}")) for number in range(9)))
    project.run(agents=[boss, {"name": "a", "command": "echo x >> log"}], verify="cat log")
    assert project.read("log") == "x\n" * 4
    assert "No more tasks" in (project.root / "prompt4").read_text()
    assert "not carried out" in project.loopctl("rounds").stdout


def test_a_lead_may_do_the_work_itself(project):
    agents = [{"name": "boss", "command": "echo x >> log"}, {"name": "a", "command": "touch a"}]
    run = project.run(agents=agents, verify="cat log")
    assert run["rounds"][0]["changed"] == ["log"] and project.read("log") == "x\n"
