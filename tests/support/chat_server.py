"""The scripted model behind Chat Completions, for the real SDK. Scripts are as in replies.py."""

import itertools
import json
import re

from tests.support import loopback
from tests.support.model_server import BYTES_PER_TOKEN

FINISH_REASONS = {"max_tokens": "length", "refusal": "content_filter"}


class ChatRequest(loopback.Request):
    @property
    def results(self):
        """The tool results since the model's last reply."""
        messages = reversed(self.body["messages"])
        recent = itertools.takewhile(lambda message: message["role"] != "assistant", messages)
        return [message["content"] for message in recent if message["role"] == "tool"][::-1]


def parameter_faults(body):
    if "max_tokens" in body or body.get("max_completion_tokens", 1) < 1:
        yield "give a positive max_completion_tokens"
    for name in ("tools", "reasoning_effort", "response_format"):
        if name in body and not body[name]:
            yield f"{name} must not be empty"
    for function in (tool["function"] for tool in body.get("tools", [])):
        if not re.fullmatch(r"[\w-]{1,64}", function["name"], re.ASCII):
            yield f"{function['name']} is not a function's name"
        schema = function["parameters"]
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "not"}:
            yield f"the parameters of {function['name']} must be a plain object"


def message_faults(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "a tool message must answer a tool call"
            waiting = [id for id in waiting if id != message["tool_call_id"]]
            continue
        if waiting:
            yield f"the tool calls {waiting} have no answer"
        if message.get("content") is None and not message.get("tool_calls"):
            yield "a message needs content or tool calls"
        waiting = [call["id"] for call in message.get("tool_calls", [])]
        for call in message.get("tool_calls", []):
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                yield "the arguments of a tool call must be JSON"
    if waiting or messages[-1]["role"] == "assistant":
        yield "the last message must be the user's or a tool's"


class ChatServer(loopback.LoopbackServer):
    request_type = ChatRequest

    def __init__(self, script=()):
        super().__init__(script)
        self._serial = itertools.count(1)
        self._exchanges = []  # each request's tools and messages, with its reply

    def objection(self, request):
        body = request.body
        if request.path != "/v1/chat/completions" or not request.headers.get("authorization"):
            return self.violation("no such path, or no key", 401)
        faults = [*parameter_faults(body), *message_faults(body["messages"])]
        replies = [n for n, each in enumerate(body["messages"]) if each["role"] == "assistant"]
        if (
            replies
            and (body.get("tools"), body["messages"][: replies[-1] + 1]) not in self._exchanges
        ):
            faults.append("the request does not extend an earlier exchange")
        return self.violation("; ".join(faults)) if faults else None

    def error_document(self, reply):
        return {"error": reply.error}

    def send(self, connection, request, reply):
        with self._lock:
            message = self._message(reply)
            self._exchanges.append(
                (request.body.get("tools"), [*request.body["messages"], message])
            )
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas(message, reply)]
        if reply.fault == "error":
            events.append({"error": reply.error})
        elif reply.fault not in ("cut", "end"):
            usual = "tool_calls" if "tool_calls" in message else "stop"
            reason = FINISH_REASONS.get(reply.stop_reason, usual)
            events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
            if request.body.get("stream_options", {}).get("include_usage"):
                events.append({"choices": [], "usage": self._usage(request, reply)})
        chunks = [*map(loopback.server_sent, events), *[b"data: [DONE]\n\n"] * (not reply.fault)]
        connection.send_stream(chunks, cut=reply.fault == "cut")

    def _message(self, reply):
        """The reply as a client should send it back."""
        text = "".join(block["text"] for block in reply.content if block["type"] == "text")
        message = {"role": "assistant", "content": text}
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        for block in (block for block in reply.content if block["type"] == "tool_use"):
            arguments = "{}" if reply.fault == "truncated" else json.dumps(block["input"], indent=1)
            function = {"name": block["name"], "arguments": arguments}
            call = {"id": f"call_{next(self._serial)}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
            message["content"] = text or None
        return message

    def _usage(self, request, reply):
        usage = {
            "prompt_tokens": request.size // BYTES_PER_TOKEN,
            "completion_tokens": len(json.dumps(reply.content)) // BYTES_PER_TOKEN,
        } | (reply.usage or {})
        most = request.body["max_completion_tokens"]
        usage["completion_tokens"] = min(usage["completion_tokens"], most)
        with self._lock:
            self.tokens += usage["prompt_tokens"] + usage["completion_tokens"]
        return usage


def deltas(message, reply):
    def halves(text):
        return text[: len(text) // 2], text[len(text) // 2 :]

    yield {"role": "assistant"}
    for field in ("reasoning_content", "content"):
        yield from ({field: half} for half in halves(message.get(field) or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        function = call["function"]
        yield {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
        pieces = ['{"pa'] if reply.fault == "truncated" else halves(function["arguments"])
        for piece in pieces:
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
