"""The scripted model accepts what the API accepts, and refuses what it refuses."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from tests.support import model_server as scripted
from tests.support.model_server import ModelServer, call, calls, say

TOOLS = [{"name": "shell", "input_schema": {"type": "object"}}]
START = [{"role": "user", "content": "Fix it."}]


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def ask(server):
    client = anthropic.Anthropic(base_url=server.url, api_key="dummy", max_retries=0)

    def ask(messages=START, **changes):
        request = {"model": "claude-sonnet-5-6", "max_tokens": 500, "system": "Be brief."}
        request |= {"tools": TOOLS, "cache_control": {"type": "ephemeral"}, **changes}
        with client.messages.stream(messages=messages, **request) as stream:
            return stream.get_final_message()

    with client:
        yield ask


def continued(reply):
    content = [block.to_dict() for block in reply.content]
    result = {"type": "tool_result", "tool_use_id": content[-1].get("id"), "content": "ok"}
    return [
        dict(START[0]),
        {"role": "assistant", "content": content},
        {"role": "user", "content": [result]},
    ]


def test_a_conversation_is_served_billed_and_cached(server, ask):
    server.script = [calls(say("Looking."), call("shell", command="ls"), thinking=""), "Done."]
    first = ask()
    second = ask(continued(first))
    assert first.content[-1].input == {"command": "ls"}
    assert second.content[0].text == "Done."
    assert second.usage.cache_read_input_tokens == first.usage.cache_creation_input_tokens > 0
    last = server.requests[-1]
    assert (last.system, last.prompt, last.turn) == ("Be brief.", "Fix it.", 1)
    assert (last.tools, last.results) == (["shell"], ["ok"])
    sent = sum(request.size // 4 for request in server.requests)
    assert server.tokens == sent + first.usage.output_tokens + second.usage.output_tokens
    assert not server.violations


@pytest.mark.parametrize(
    ("spoil", "changes", "cause"),
    [
        (lambda m: m[1]["content"].pop(0), {}, "append-only"),
        (lambda m: m[0].update(content="Other."), {}, "append-only"),
        (lambda m: m[2].update(content="No result."), {}, "do not pair"),
        (lambda m: m[2]["content"].append({"type": "text", "text": ""}), {}, "empty"),
        (lambda m: m.append({"role": "assistant", "content": "{"}), {}, "prefill"),
        (len, {"system": "Other."}, "append-only"),
        (len, {"tools": []}, "append-only"),
        (len, {"tool_choice": {"type": "any"}}, "tool_choice"),
        (len, {"extra_body": {"temperature": 0}}, "temperature"),
    ],
)
def test_a_broken_rule_is_refused(server, ask, spoil, changes, cause):
    server.script = [call("shell", command="ls").but(thinking=""), "Done."]
    messages = continued(ask())
    spoil(messages)
    with pytest.raises(anthropic.BadRequestError, match=cause):
        ask(messages, **changes)
    assert cause in server.violations[0]


def test_a_paused_turn_may_be_sent_back(server, ask):
    search = scripted.web_search("news", ["https://example.com/a"])
    server.script = [calls(search, scripted.web_fetch("https://example.com/a", "A"))]
    server.script = [server.script[0].but(stop_reason="pause_turn"), "Done."]
    assert ask(continued(ask())[:2]).stop_reason == "end_turn"


def test_faults_reach_the_sdk_as_the_real_ones_do(server, ask):
    server.script = [
        scripted.http_error(429, headers={"retry-after": "7"}),
        scripted.stream_error(),
        scripted.cut_connection(),
        scripted.early_end(),
        scripted.truncated_call("shell", command="ls"),
    ]
    with pytest.raises(anthropic.RateLimitError) as limited:
        ask()
    assert limited.value.response.headers["retry-after"] == "7"
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask()
    with pytest.raises(anthropic.APIConnectionError):
        ask()
    assert ask().stop_reason is None
    truncated = ask()
    assert (truncated.stop_reason, truncated.content[0].input) == ("max_tokens", {})


def test_held_replies_overlap_and_keep_to_max_tokens(server, ask):
    release = threading.Event()
    server.script = lambda request: say("Done.", hold=release, usage={"output_tokens": 9000})
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(ask) for _ in range(3)]
        server.wait_for_requests(3)
        release.set()
    assert [reply.result().usage.output_tokens for reply in replies] == [500] * 3
    assert server.most_at_once == 3
