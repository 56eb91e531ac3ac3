"""MCP tools, with a real server. The model is scripted."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import types

from loopctl.agents.tools.mcp import _definition, _unique_name
from tests.support.model_server import call, calls
from tests.support.project import is_alive, wait_for

SERVER = Path(__file__).parents[2] / "support" / "mcp_server.py"
FIX = call("write", path="done", content="yes")
CHECK = "test -f done"


def agents(project, **settings):
    return [{"mcp": {"shop": {"command": f"python {SERVER} {project.tmp}", **settings}}}]


def test_a_local_server_is_confined_and_ends_with_the_task(project, model):
    project.env["SHOP_TOKEN"] = "dummy-shop-token-1"
    items = [{"price": 1.5, "tags": ["a"]}, {"price": 2}]
    model.script = [
        calls(
            call("shop__cart_total", items=items, discount=0.5),
            call("shop__cart_total", items="many"),
            call("shop__look_around"),
            call("shop__write_home"),
            call("shop__long"),
            call("shell", command="echo token=$SHOP_TOKEN"),
        ),
        FIX,
        "Done.",
    ]
    project.run(verify=CHECK, agents=agents(project, pass_env=["SHOP_TOKEN"]))

    total, misfit, seen, home, long, shell = model.requests[1].results
    assert total == "total 3.0" and misfit.is_error and "items" in misfit
    pid, variables = seen.split(" ", 1)
    assert variables == "[secret SHOP_TOKEN] None" and shell == "token="
    assert home.is_error and "read-only" in home
    assert len(long) < 25_000 and "[full output: " in long
    assert not is_alive(pid)
    offered = {tool["name"]: tool for tool in model.requests[0].body["tools"]}
    assert "Item" in offered["shop__cart_total"]["input_schema"]["$defs"]


def test_a_server_that_dies_gives_errors_and_the_work_goes_on(project, model):
    model.script = [call("shop__die"), calls(call("shop__long"), FIX), "Done."]
    done = project.loopctl("run", project.spec(verify=CHECK, agents=agents(project)))
    assert model.requests[1].results[0].is_error and model.requests[2].results[0].is_error
    assert "Traceback" not in done.text


def test_a_racers_server_works_in_the_racers_copy(project, model):
    def script(request):
        if request.turn:
            return "Done."
        return calls(call("shop__write_here", name="made"), call("read", path="made"))

    model.script = script
    loser = {"name": "loser", "tools": "read"} | agents(project)[0]
    winner = {"name": "winner", "command": "touch done"}
    project.run(verify=CHECK, team="race", agents=[loser, winner], max_agents=1)
    assert model.requests[1].results == ["written", "[0 lines in all]"]
    assert not (project.dir / "made").exists()


def test_a_members_server_works_in_a_copy_that_is_merged(project, model):
    model.script = [call("shop__write_here", name="made"), "Done."]
    first = {"name": "first", "tools": "read"} | agents(project)[0]
    second = {"name": "second", "command": "ls > seen"}
    project.run(verify="cat made seen", team="parallel", agents=[first, second], max_agents=1)
    assert "made" not in project.read("seen")


def test_a_server_over_http(project, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    project.env["TEAM"] = "blue"
    shop = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Team": "team $TEAM"}}
    run = project.run(5, verify=CHECK, agents=[{"mcp": {"shop": shop}}])
    assert "MCP server shop cannot start" in run["message"] and not model.requests

    model.script = [calls(call("shop__header", name="x-team"), FIX), "Done."]
    argv = [sys.executable, SERVER, project.tmp, str(port)]
    with subprocess.Popen(argv, env=project.env) as server:
        try:
            wait_for(is_listening)
            project.json("resume")
        finally:
            server.kill()
    assert model.requests[1].results[0] == "team blue"


def test_any_agents_broken_server_stops_the_run_before_a_paid_call(project, model):
    broken = {"db": {"command": "echo 'no such database: shop' >&2; exit 3"}}
    run = project.run(5, verify=CHECK, agents=[{"name": "a"}, {"name": "b", "mcp": broken}])
    assert run["reason"] == "agent_unavailable" and not model.requests
    assert "MCP server db cannot start: no such database: shop" in run["message"]


@pytest.mark.parametrize(("tool", "times"), [("charge", 1), ("lookup", 2)])
def test_a_call_cut_off_by_a_crash_is_repeated_only_if_it_is_safe(project, model, tool, times):
    model.script = [call(f"shop__{tool}"), FIX, "Done."]
    process = project.start("run", project.spec(verify=CHECK, agents=agents(project)))
    wait_for((project.tmp / "calls").exists)
    process.kill()
    process.wait()
    (project.tmp / "go").touch()
    assert project.json("resume")["status"] == "verified"

    assert (project.tmp / "calls").read_text().split() == [tool] * times
    assert ("not repeated" in model.requests[1].results[0]) == (times == 1)


def test_names_and_schemas_that_an_api_would_refuse_are_adapted():
    taken = {"s__a_b": None}
    names = [_unique_name("s", name, taken) for name in ("a.b", "a/b", "é" * 99, "é" * 98)]
    assert len({*names, *taken}) == 5 and all(n.isascii() and len(n) <= 64 for n in names)

    by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
    tool = types.Tool(name="find", input_schema={"type": "object", "oneOf": [by_id, True]})
    definition = _definition("s__find", tool)
    assert definition.schema == {"type": "object", "properties": by_id["properties"]}
    assert '"required":["id"]' in definition.description


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        ({"mcp": {"a": {"command": "x", "url": "http://127.0.0.1"}}}, "needs one of"),
        ({"mcp": {"a": {"command": "x", "args": ["y"]}}}, "has no key args"),
        ({"mcp": {"a": {"command": "x"}}, "backend": "codex"}, "codex has its own settings"),
    ],
)
def test_a_bad_server_setting_is_named(project, agent, complaint):
    spec = project.spec(verify="true", agents=[agent])
    assert complaint in project.loopctl("validate", spec, code=2).text
