"""Chat Completions, from OpenAI or a compatible server: Ollama, vLLM, llama.cpp, OpenRouter.

The SDK is an extra, and slow to import, so it is imported only when a call is near.
"""

import importlib.util
import os
import threading
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.agents.messages import (
    Json,
    Message,
    Opaque,
    Part,
    Stop,
    Text,
    ToolCall,
    Turn,
    UserText,
)
from loopctl.agents.models import faults
from loopctl.agents.models.base import BrokenReply, CallFault, ModelRequest, UsageMeter, WorstCase

STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refused"}
# OpenAI shows no reasoning here. Other servers stream it under these names, and want it back.
REASONING_FIELDS = ("reasoning_content", "reasoning")


class OpenAI:
    default_model = "gpt-6.2-sol"
    web_tools: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._client: Any = None
        self._connecting = threading.Lock()

    def problem(self) -> str | None:
        if not importlib.util.find_spec("openai"):
            return "The openai back end needs loopctl's `openai` extra: pip install '.[openai]'"
        if not (os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
            return (
                "The openai back end has no credentials. Set OPENAI_API_KEY, or OPENAI_BASE_URL "
                "for a server that needs no key."
            )
        return None

    def connect(self) -> None:
        with self._connecting:
            if self._client is None:
                import openai

                # The SDK's own retries sleep where no cancel or deadline can reach them.
                key = os.environ.get("OPENAI_API_KEY") or "none"
                self._client = openai.OpenAI(api_key=key, max_retries=0)

    def encode(self, message: Message) -> list[Any]:
        return [msgspec.Raw(e.encode(each)) for each in _messages(message)]

    def worst_case(self, request: ModelRequest) -> WorstCase:
        return WorstCase(request.max_input)

    def send(self, request: ModelRequest, max_output: int, meter: UsageMeter) -> Turn:
        from openai import Stream

        reply = _StreamedReply(meter)
        # Not chat.completions.create, which walks every message of every request in Python.
        with self._client.post(
            "/chat/completions",
            content=e.encode(_body(request, max_output)),
            options={"security": {"bearer_auth": True}},
            cast_to=object,
            stream=True,
            stream_cls=Stream[object],
        ) as chunks:
            for chunk in chunks:
                reply.add(chunk)
                meter.check()
        return reply.turn()

    def diagnose(self, error: Exception) -> CallFault:
        import openai

        return faults.diagnose(error, openai.APIError)


def _body(request: ModelRequest, max_output: int) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: Json = {
        "model": request.model,
        "messages": [*system, *request.messages],
        "max_completion_tokens": max_output,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in request.tools
        ]
    # Servers that enforce a format by a grammar would leave no way to call a tool.
    elif request.schema and request.schema.get("type") == "object":
        json_schema = {"name": "answer", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    if request.effort:
        body["reasoning_effort"] = request.effort
    return body


def _messages(message: Message) -> list[Json]:
    if isinstance(message, UserText):
        return [{"role": "user", "content": message.text}]
    if not isinstance(message, Turn):
        return [
            {
                "role": "tool",
                "tool_call_id": id,
                "content": f"Error: {result.text}" if result.is_error else result.text,
            }
            for id, result in message.results
        ]
    reply: Json = {"role": "assistant", "content": message.text}
    for part in message.parts:
        if isinstance(part, Opaque):
            reply |= part.vendor
    if message.calls:
        reply["content"] = message.text or None
        reply["tool_calls"] = [_tool_call(call) for call in message.calls]
    return [reply]


def _tool_call(call: ToolCall) -> Json:
    extra = dict(call.vendor)
    function = {"name": call.name, "arguments": extra.pop("arguments")}
    return {"id": call.id, "type": "function", "function": function, **extra}


class _StreamedCall(msgspec.Struct):
    index: int | None
    id: str
    name: str = ""
    pieces: list[str] = []  # of the arguments' JSON
    extra: Json = {}  # such as a signature

    def part(self) -> ToolCall:
        written = "".join(self.pieces) or "{}"
        try:
            arguments = msgspec.json.decode(written)
        except msgspec.DecodeError:
            arguments = written
        if not isinstance(arguments, dict):
            written = "{}"  # servers parse what is sent back, and would refuse every later request
        id = self.id or f"call_{os.urandom(6).hex()}"
        return ToolCall(id, self.name, arguments, vendor={"arguments": written, **self.extra})


class _StreamedReply:
    """Puts a reply together from its chunks."""

    def __init__(self, meter: UsageMeter) -> None:
        self.meter = meter
        self.texts: dict[str, list[str]] = {}  # by the field of the delta
        self.reasoning_details: list[Json] = []
        self.calls: list[_StreamedCall] = []
        self.finish_reason: str | None = None

    def add(self, chunk: Json) -> None:
        self.meter.has_begun = True
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *REASONING_FIELDS):
                if isinstance(text := delta.get(name), str) and text:
                    self.texts.setdefault(name, []).append(text)
                    self.meter.received_bytes += len(text.encode(errors="replace"))
            self.reasoning_details += delta.get("reasoning_details") or ()
            for piece in delta.get("tool_calls") or ():
                self.add_to_call(piece)
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if (usage := chunk.get("usage")) and usage.get("prompt_tokens"):
            self.meter.usage, self.meter.is_final = _usage(usage), bool(self.finish_reason)

    def add_to_call(self, piece: Json) -> None:
        index, id = piece.get("index"), piece.get("id") or ""
        call = next((call for call in reversed(self.calls) if call.index == index), None)
        if call is None or (id and call.id and id != call.id):  # some give every call index 0
            self.calls.append(call := _StreamedCall(index, id))
        function = piece.get("function") or {}
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else e.encode(arguments).decode()
        call.name = call.name or function.get("name") or ""
        call.pieces.append(arguments)
        if piece.get("extra_content"):
            call.extra["extra_content"] = piece["extra_content"]
        self.meter.received_bytes += len(arguments.encode(errors="replace"))

    def turn(self) -> Turn:
        if self.finish_reason in (None, "error"):
            raise BrokenReply("the reply broke off")
        texts = {name: "".join(pieces) for name, pieces in self.texts.items()}
        reasoning: Json = {name: texts[name] for name in REASONING_FIELDS if name in texts}
        if self.reasoning_details:
            reasoning["reasoning_details"] = self.reasoning_details
        parts: list[Part] = [Opaque(vendor=reasoning)] if reasoning else []
        parts += [Text(texts["content"])] if "content" in texts else []
        parts += [call.part() for call in self.calls]
        stop = "refused" if "refusal" in texts else STOPS.get(self.finish_reason or "", "done")
        why = texts.get("refusal", self.finish_reason or "") if stop == "refused" else ""
        return Turn(stop, parts, refusal=why)


def _usage(usage: Json) -> e.Usage:
    """Convert OpenAI's usage, whose prompt count includes the cached tokens."""
    details = usage.get("prompt_tokens_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return e.Usage(
        input=max(0, usage["prompt_tokens"] - read - written),
        cache_read=read,
        cache_write=written,
        output=usage.get("completion_tokens") or 0,
    )
