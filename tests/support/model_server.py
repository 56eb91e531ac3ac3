"""A scripted model behind the Messages API on 127.0.0.1, for the real SDK.

    with ModelServer([call("shell", command="make"), say("Done.")]) as server:
        ...  # ANTHROPIC_BASE_URL=server.url, and any ANTHROPIC_API_KEY
    assert not server.violations

The builders and their options are in replies.py, the rules in api_rules.py.
"""

import itertools
import json

from tests.support import api_rules, loopback
from tests.support.api_rules import as_blocks
from tests.support.replies import (
    Reply,
    blocks,
    call,
    calls,
    cut_connection,
    early_end,
    http_error,
    say,
    stream_error,
    truncated_call,
    web_fetch,
    web_search,
)

__all__ = [
    "ModelServer", "Reply", "Request", "blocks", "call", "calls", "cut_connection", "early_end",
    "http_error", "say", "stream_error", "truncated_call", "web_fetch", "web_search",
]  # fmt: skip

BYTES_PER_TOKEN = 4
INPUT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def text_of(content):
    return "\n".join(block["text"] for block in as_blocks(content) if block["type"] == "text")


class ToolResult(str):
    """The text of a tool result, with `.is_error`."""

    def __new__(cls, block):
        result = super().__new__(cls, text_of(block.get("content")))
        result.is_error = bool(block.get("is_error"))
        return result


class Request(loopback.Request):
    @property
    def system(self):
        return text_of(self.body.get("system"))

    @property
    def prompt(self):
        return text_of(self.body["messages"][0]["content"])

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        _, last = api_rules.turns(self.body["messages"])[-1]
        return [ToolResult(block) for block in last if block["type"] == "tool_result"]


class ModelServer(loopback.LoopbackServer):
    """`strict=False` checks only the key and the pairing of tool results, for agent programs."""

    request_type = Request

    def __init__(self, script=(), strict=True):
        super().__init__(script)
        self.strict = strict
        self._history = api_rules.History()
        self._cache = {}
        self._serial = itertools.count(1)

    def answer(self, connection, request):
        if "/count_tokens" in request.path:
            connection.send_json(200, {"input_tokens": request.size // BYTES_PER_TOKEN})
        else:
            super().answer(connection, request)

    def objection(self, request):
        if not (request.headers.get("x-api-key") or request.headers.get("authorization")):
            return self.violation("a key is required", 401)
        rules = [api_rules.pairing_faults]
        if self.strict:
            rules += [api_rules.parameter_faults, api_rules.content_faults, self._history.faults]
        faults = [fault for rule in rules for fault in rule(request.body)]
        return self.violation("; ".join(faults)) if faults else None

    def send(self, connection, request, reply):
        with self._lock:
            message = self._message(request, reply)
            self.tokens += sum(message["usage"][name] for name in (*INPUT_FIELDS, "output_tokens"))
            self._history.add(request.body, message["content"], message["stop_reason"])
        self.deliver(connection, request, reply, message)

    def deliver(self, connection, request, reply, message):
        if request.body.get("stream"):
            chunks = map(loopback.server_sent, stream(message, reply))
            connection.send_stream(chunks, cut=reply.fault == "cut")
        else:
            connection.send_json(200, message)

    def _message(self, request, reply):
        content = self._content(reply)
        has_calls = any(block["type"] == "tool_use" for block in content)
        return {
            "id": f"msg_{next(self._serial):04}",
            "type": "message",
            "role": "assistant",
            "model": request.body.get("model", "claude-sonnet-5-6"),
            "content": content,
            "stop_reason": reply.stop_reason or ("tool_use" if has_calls else "end_turn"),
            "stop_sequence": None,
            "usage": self._usage(request, reply),
        }

    def _content(self, reply):
        thought = (
            [] if reply.thinking is None else [{"type": "thinking", "thinking": reply.thinking}]
        )
        content = [dict(block) for block in [*thought, *reply.content]]
        server_call = None
        for block in content:
            if block["type"] == "thinking":
                block.setdefault("signature", f"signed{next(self._serial):04}")
            elif block["type"] == "tool_use":
                block.setdefault("id", f"toolu_{next(self._serial):04}")
            elif block["type"] == "server_tool_use":
                server_call = block.setdefault("id", f"srvtoolu_{next(self._serial):04}")
            elif block["type"].endswith("_tool_result"):
                block.setdefault("tool_use_id", server_call)
        if reply.fault == "truncated":
            content[-1]["input"] = {}
        return content

    def _usage(self, request, reply):
        usage = dict.fromkeys((*INPUT_FIELDS, "output_tokens"), 0)
        if reply.usage is not None:
            usage |= reply.usage
        else:
            usage |= self._input_usage(request)
            usage["output_tokens"] = len(json.dumps(reply.content)) // BYTES_PER_TOKEN + 1
        if searches := sum(block["type"] == "web_search_tool_result" for block in reply.content):
            usage.setdefault(
                "server_tool_use", {"web_search_requests": searches, "web_fetch_requests": 0}
            )
        # A broken stream never reports its output, so only its first token is billed.
        most = 1 if reply.fault in ("cut", "end", "error") else request.body["max_tokens"]
        # The limit applies afresh after each use of a server's tool.
        most *= 1 + sum(block["type"] == "server_tool_use" for block in reply.content)
        return usage | {"output_tokens": min(usage["output_tokens"], most)}

    def _input_usage(self, request):
        total = request.size // BYTES_PER_TOKEN
        if '"cache_control":' not in json.dumps(request.body):
            return {"input_tokens": total}
        marks = api_rules.fingerprints(request.body)
        read = min(total, max(self._cache.get(mark, 0) for mark in marks))
        self._cache[marks[-1]] = total
        return {"cache_read_input_tokens": read, "cache_creation_input_tokens": total - read}


def stream(message, reply):
    """The events in which the API streams a message."""
    usage = message["usage"]
    so_far = usage | {"output_tokens": min(1, usage["output_tokens"])}
    opening = message | {"content": [], "stop_reason": None, "usage": so_far}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        start, deltas = split(block)
        if reply.fault == "truncated" and block is message["content"][-1]:
            half = json.dumps(reply.content[-1]["input"]).partition(":")[0]
            deltas = [{"type": "input_json_delta", "partial_json": half}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if reply.fault == "error":
        yield {"type": "error", "error": reply.error}
    elif reply.fault not in ("cut", "end"):
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        ending |= {"stop_details": reply.stop_details} if reply.stop_details else {}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}


def split(block):
    """A block as it starts, and the deltas that complete it."""

    def halves(kind, field, text):
        middle = len(text) // 2
        return [{"type": kind, field: part} for part in (text[:middle], text[middle:]) if part]

    match block["type"]:
        case "text":
            return block | {"text": ""}, halves("text_delta", "text", block["text"])
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            deltas = [*halves("thinking_delta", "thinking", block["thinking"]), signature]
            return block | {"thinking": "", "signature": ""}, deltas
        case "tool_use" | "server_tool_use":
            arguments = json.dumps(block["input"])
            return block | {"input": {}}, halves("input_json_delta", "partial_json", arguments)
    return block, []
