"""Retries, the budget and the Messages API's rules. The model is scripted."""

import threading

import pytest
from pydantic import BaseModel

from loopctl.agents.models.anthropic import _format
from loopctl.agents.models.base import CallFault
from loopctl.agents.models.call import Retries
from tests.support.cloud_models import BedrockServer
from tests.support.model_server import call, calls, cut_connection, http_error, say, web_search
from tests.support.project import wait_for

FIX = call("write", path="done", content="yes")
CHECK = "test -f done"


def pauses(kind, was_billed=False):
    retries = Retries()
    return list(iter(lambda: retries.pause(CallFault(kind, ""), was_billed), None))


def test_an_outage_is_outlasted_but_a_reply_that_keeps_breaking_is_not_paid_for_ever():
    assert 3600 < sum(pauses("outage")) <= 7200 and max(pauses("outage")) == 60
    assert sum(pauses("rate_limit")) > 23 * 3600
    assert len(pauses("outage", was_billed=True)) == len(pauses("garbled")) == 7
    assert pauses("final") == []


def test_hours_at_a_rate_limit_leave_an_outage_its_own_time():
    retries = Retries()
    assert retries.pause(CallFault("rate_limit", "", 3 * 3600), False) == 3 * 3600
    assert retries.pause(CallFault("outage", ""), False) == 0.5


def test_a_failing_api_is_waited_for(project, model):
    model.script = [*[http_error(500, headers={"retry-after-ms": "1"})] * 7, FIX, "Done."]
    assert len(project.run(verify=CHECK)["rounds"]) == 1


def test_the_wait_for_a_network_is_visible_and_can_be_cancelled(project):
    with BedrockServer() as closed:
        project.env |= {"ANTHROPIC_BASE_URL": closed.url, "ANTHROPIC_API_KEY": "dummy-key"}
    process = project.start("run", project.spec(verify=CHECK))
    wait_for(lambda: b"Connection refused" in project.peek(process))
    project.loopctl("cancel")
    assert "127.0.0.1" in project.finish(process, 130).stdout


def test_tell_reaches_the_request_after_a_wait(project, model):
    told = threading.Event()
    model.script = [http_error(500, hold=told), FIX, "Done."]
    process = project.start("run", project.spec(verify=CHECK))
    model.wait_for_requests(1)
    project.loopctl("tell", project.json("runs")[0]["run"], "Use tabs.")
    told.set()
    project.finish(process, 0)
    assert [str(request.body).count("Use tabs.") for request in model.requests] == [0, 1, 1]


@pytest.mark.parametrize(
    "fault",
    [
        http_error(429, details={"details": {"error_code": "contract_spend_limit_reached"}}),
        http_error(429, headers={"x-should-retry": "false"}),
    ],
)
def test_a_final_refusal_is_not_waited_out(project, model, fault):
    model.script = [fault]
    assert project.run(5, verify=CHECK)["reason"] == "agent_unavailable"


def test_a_reply_that_breaks_off_is_not_undercounted(project, model):
    model.script = [cut_connection(say("word " * 12_000)), FIX, "Done."]
    assert project.run(verify=CHECK)["usage"]["tokens"] >= model.tokens + 60_000 // 4


def test_the_budget_holds_when_every_search_brings_a_whole_reply(project, model):
    def costly(request):
        uses = request.body["tools"][0]["max_uses"]
        searches = [web_search("news", ["https://news.example"])] * uses
        usage = {"input_tokens": uses * 10_000, "output_tokens": 10**9}
        return calls(*searches, say("News."), usage=usage)

    model.script = costly
    agents = [{"tools": "web_search"}]
    run = project.run(3, verify="false", agents=agents, workspace="none", budget={"usd": 1})
    assert run["reason"] == "usd" and 0.9 < run["usage"]["usd"] <= 1


def test_web_fetch_needs_room_for_a_pdf_that_fills_the_context(project, model):
    agents = [{"tools": "web_fetch"}]
    run = project.run(3, verify="false", agents=agents, workspace="none", budget={"usd": 1})
    assert "With web_fetch, a call needs" in run["message"] and not model.requests


@pytest.mark.parametrize(("backend", "tool"), [("bedrock", "web_search"), ("vertex", "web_fetch")])
def test_a_web_tool_that_a_cloud_lacks_is_refused(project, backend, tool):
    with BedrockServer() as server:
        project.env |= server.environment()
        spec = project.spec(verify="false", agents=[{"backend": backend, "tools": tool}])
        assert f"has no {tool}" in project.loopctl("run", spec, code=2).stderr


def test_bedrock_is_cached_by_a_block_and_hands_over_in_its_own_words(project):
    pytest.importorskip("botocore")
    too_long = http_error(400, message="Input is too long for requested model.")
    with BedrockServer([call("shell", command="true"), too_long, FIX, "Done."]) as server:
        project.env |= server.environment() | server.credentials(project.root)
        run = project.run(agents=[{"backend": "bedrock"}], verify=CHECK)
    assert (len(run["rounds"]), server.violations, server.requests[2].turn) == (1, [], 0)
    for body in (request.body for request in server.requests):
        assert "cache_control" in body["messages"][-1]["content"][-1]
        assert str(body).count("cache_control") == 1


class Flat(BaseModel):
    name: str | None


class Nested(BaseModel):
    first: Flat
    rest: list[Flat]


class Counts(BaseModel):
    counts: list[dict[str, int]]


class Tree(BaseModel):
    children: list["Tree"]


class Forest(BaseModel):
    tree: Tree | None


@pytest.mark.parametrize(
    ("kind", "is_sent"),
    [(Flat, True), (Nested, True), (Counts, False), (Tree, False), (Forest, False)],
)
def test_only_a_schema_that_the_api_keeps_whole_is_sent(kind, is_sent):
    assert bool(_format(kind.model_json_schema())) == is_sent
