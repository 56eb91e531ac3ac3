"""The openai back end, through the real command and the real SDK. The model is scripted."""

import threading

import pytest

from loopctl.agents.models.base import UsageMeter
from loopctl.agents.models.openai import OpenAI, _StreamedReply
from tests.support.chat_server import ChatServer
from tests.support.model_server import (
    call,
    calls,
    cut_connection,
    early_end,
    http_error,
    say,
    stream_error,
    truncated_call,
)

FIX = call("write", path="done", content="yes")
JOB = {"verify": "test -f done", "agents": [{"backend": "openai"}]}


@pytest.fixture
def chat(project):
    with ChatServer() as server:
        project.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "dummy-key-123"}
        yield server
    assert not server.violations


def test_a_repair_is_confined_and_its_reasoning_goes_back(project, chat):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
    }
    look = call("shell", command="echo key=$OPENAI_API_KEY; touch ~/file")
    chat.script = [
        calls(say("Looking."), look, call("read", path="nothing"), thinking="Hm: “é”", usage=usage),
        FIX.but(usage=usage),
        say("Done.", usage=usage),
    ]
    chat.review = lambda _: say('{"objections": []}', usage=usage)
    run = project.run(**JOB | {"agents": [{"backend": "openai", "effort": "xhigh"}]})

    assert (run["status"], run["result"], run["usage"]["tokens"]) == ("verified", "Done.", 4400)
    assert run["usage"]["usd"] == pytest.approx(4 * (100 * 2 + 600 * 0.1 + 300 * 2.5 + 1000) / 1e6)
    assert chat.reviews[0].body["response_format"]["type"] == "json_schema"
    shell, read = chat.requests[1].results
    assert shell.startswith("key=\n") and "[exit code 1]" in shell and read.startswith("Error: ")
    first = chat.requests[0]
    assert first.body["reasoning_effort"] == "xhigh" and first.size < 3000
    assert first.headers["authorization"] == "Bearer dummy-key-123"
    assert chat.requests[2].body["messages"][2]["reasoning_content"] == "Hm: “é”"


def test_broken_replies_run_no_tool_and_are_paid_for(project, chat):
    harm = call("write", path="harm", content="x")
    chat.script = [
        stream_error("server_error"),
        cut_connection(harm),
        truncated_call("write", path="harm", content="x"),
        early_end(harm),
        http_error(429, headers={"retry-after-ms": "50"}),
        FIX,
        "Done.",
    ]
    run = project.run(**JOB)
    assert len(run["rounds"]) == 1 and not (project.dir / "harm").exists()
    assert run["usage"]["tokens"] > chat.tokens + 3 * chat.requests[0].size // 4


def test_a_small_server_gets_shorter_replies_and_then_a_fresh_conversation(project, chat):
    def picky(reply):
        refusal = http_error(400, message="max_tokens is too large: at most 16384")
        return lambda request: refusal if request.body["max_completion_tokens"] > 16384 else reply

    full = http_error(400, details={"code": "context_length_exceeded"})
    chat.script = [picky(None), picky(call("shell", command="true")), picky(full), FIX, "Done."]
    assert len(project.run(**JOB)["rounds"]) == 1
    assert "shell true" in chat.requests[3].body["messages"][-1]["content"]


def test_the_budget_is_hard(project, chat):
    chat.script = lambda _: call("read", path=".").but(usage={"completion_tokens": 30_000})
    run = project.run(3, **JOB, budget={"usd": 0.5})
    assert run["reason"] == "usd" and 0.4 < run["usage"]["usd"] <= 0.5


def test_a_crash_and_an_empty_account_lose_no_turn(project, chat):
    held = threading.Event()
    count = call("shell", command="echo x >> count").but(thinking="Once.")
    no_money = http_error(429, "insufficient_quota")
    chat.script = [count, say("Lost.", hold=held), no_money, FIX, "Done."]
    process = project.start("run", project.spec(**JOB))
    chat.wait_for_requests(2)
    process.kill()
    process.wait()
    assert project.json("resume", code=5)["reason"] == "agent_unavailable"
    assert project.json("resume")["status"] == "verified"
    assert project.read("count") == "x\n" and chat.requests[3].body == chat.requests[1].body


def test_what_it_lacks_is_said_before_the_run(project):
    assert "OPENAI_API_KEY" in project.loopctl("run", project.spec(**JOB), code=2).stderr
    spec = project.spec(verify="true", agents=[{"backend": "openai", "tools": "web_search"}])
    assert "no web_search" in project.loopctl("run", spec, code=2).stderr


def turn_of(*deltas):
    reply = _StreamedReply(UsageMeter(lambda: None))
    for delta in deltas:
        reply.add({"choices": [{"delta": delta}], "usage": None})
    reply.add({"choices": [{"delta": None, "finish_reason": "stop"}]})
    return reply.turn()


def test_whole_calls_with_one_index_no_id_or_a_signature():
    def whole(**fields):
        function = {"name": "read", "arguments": '{"path": "a"}'}
        return {"tool_calls": [{"index": 0, "function": function, **fields}]}

    signed = {"google": {"thought_signature": "abc"}}
    turn = turn_of(whole(id="1", extra_content=signed), whole(id="2"), whole(index=1))
    assert [each.arguments for each in turn.calls] == [{"path": "a"}] * 3
    assert len({each.id for each in turn.calls if each.id}) == 3
    assert b'"thought_signature":"abc"' in bytes(OpenAI().encode(turn)[0])


def test_a_refusal_keeps_its_reason():
    turn = turn_of({"refusal": "I will "}, {"refusal": "not."})
    assert (turn.stop, turn.refusal) == ("refused", "I will not.")
