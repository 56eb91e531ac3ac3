"""The Messages API, from Anthropic itself or from a server that imitates it.

The SDK takes most of a second to import, so it is imported only when a call is near.
"""

import os
import threading
from contextlib import suppress
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.agents.messages import (
    Json,
    Message,
    Opaque,
    Part,
    ServerCall,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    UserText,
)
from loopctl.agents.models import faults
from loopctl.agents.models.base import BrokenReply, CallFault, ModelRequest, UsageMeter, WorstCase
from loopctl.agents.models.schemas import is_enforceable
from loopctl.agents.prices import context_window

MAX_WEB_USES = 8  # of each web tool in one call
WEB_RESULT_TOKENS = 10_000  # what one use may add to the input
# These versions run on their own, not inside a server-side code sandbox.
WEB_TOOLS: dict[str, Json] = {
    "web_search": {"type": "web_search_20250305"},
    "web_fetch": {"type": "web_fetch_20250910", "max_content_tokens": WEB_RESULT_TOKENS},
}
STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "pause_turn": "paused",
    "refusal": "refused",
    "schema_enforcement_failed": "invalid",
    "model_context_window_exceeded": "overflow",
}
CACHE = {"type": "ephemeral"}
NO_CREDENTIALS = """\
The built-in agent has no credentials. Any one of these gets you going:
  - set ANTHROPIC_API_KEY (for a local server at ANTHROPIC_BASE_URL, any value will do)
  - use an agent program that you are logged in to: --backend claude, codex, gemini or opencode
  - use a program of your own: --agent-command CMD
  - watch a run that needs no key: loopctl demo"""


class Anthropic:
    default_model = "claude-sonnet-5-6"
    client_class = "Anthropic"
    web_tools: tuple[str, ...] = tuple(WEB_TOOLS)

    def __init__(self) -> None:
        self._client: Any = None
        self._connecting = threading.Lock()

    def problem(self) -> str | None:
        if os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN"):
            return None
        try:
            self.connect()
        except Exception as error:
            return f"The anthropic back end cannot start: {error}"
        return NO_CREDENTIALS if self._client.credentials is None else None

    def connect(self) -> None:
        with self._connecting:
            if self._client is None:
                import anthropic

                # The SDK's own retries sleep where no cancel or deadline can reach them.
                self._client = getattr(anthropic, self.client_class)(max_retries=0)

    def encode(self, message: Message) -> list[Any]:
        return [msgspec.Raw(e.encode(_message(message)))]

    def worst_case(self, request: ModelRequest) -> WorstCase:
        uses = MAX_WEB_USES * len(request.web_tools)
        window = max(context_window(request.model), request.max_input)
        # After each use the model reads the request again. Nothing bounds a fetched PDF.
        input = request.max_input + uses * (request.max_input + WEB_RESULT_TOKENS)
        input = window if "web_fetch" in request.web_tools else min(input, window)
        return WorstCase(input, uses + 1, MAX_WEB_USES if "web_search" in request.web_tools else 0)

    def open_stream(self, body: Json) -> Any:
        import anthropic

        # Not messages.stream, which walks every message of every request in Python.
        events = self._client.post(
            "/v1/messages",
            content=e.encode(body | {"cache_control": CACHE, "stream": True}),
            cast_to=anthropic.types.Message,
            stream=True,
            stream_cls=anthropic.Stream[anthropic.types.RawMessageStreamEvent],
        )
        return anthropic.MessageStream(events, anthropic.NOT_GIVEN)

    def send(self, request: ModelRequest, max_output: int, meter: UsageMeter) -> Turn:
        with self.open_stream(_body(request) | {"max_tokens": max_output}) as events:
            for event in events:
                message = events.current_message_snapshot
                _measure(meter, event, message)
                meter.check()
                if event.type == "message_stop":
                    for _ in events:  # read to the end, so that the connection is used again
                        pass
                    return _turn(message, meter)
        raise BrokenReply("the reply broke off")

    def diagnose(self, error: Exception) -> CallFault:
        import anthropic

        return faults.diagnose(error, anthropic.APIError)


def _body(request: ModelRequest) -> Json:
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        for tool in request.tools
    ]
    web_tools = [
        {"name": name, **WEB_TOOLS[name], "max_uses": MAX_WEB_USES} for name in request.web_tools
    ]
    config = {"effort": request.effort, "format": request.schema and _format(request.schema)}
    optional = {
        "system": request.system,
        "tools": [*tools, *web_tools],
        "output_config": {name: value for name, value in config.items() if value},
    }
    return {
        "model": request.model,
        "messages": request.messages,
        **{name: value for name, value in optional.items() if value},
    }


def _format(schema: Json) -> Json | None:
    """The request's output format, or None for a schema that the API cannot enforce."""
    import anthropic

    with suppress(ValueError, AssertionError, AttributeError, TypeError):
        if is_enforceable(schema):
            return {"type": "json_schema", "schema": anthropic.transform_schema(schema)}
    return None


def _message(message: Message) -> Json:
    if isinstance(message, UserText):
        return {"role": "user", "content": message.text}
    if isinstance(message, Turn):
        return {"role": "assistant", "content": [_block(part) for part in message.parts]}
    return {"role": "user", "content": [_result(*answer) for answer in message.results]}


def _block(part: Part) -> Json:
    match part:
        case Text(text):
            return {"type": "text", "text": text, **part.vendor}
        case ToolCall(id, name, arguments):
            return {"type": "tool_use", "id": id, "name": name, "input": arguments, **part.vendor}
        case ServerCall(name, arguments):
            return {"type": "server_tool_use", "name": name, "input": arguments, **part.vendor}
    return part.vendor


def _result(call_id: str, result: ToolResult) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": result.text}
    return block | {"is_error": True} if result.is_error else block


def _measure(meter: UsageMeter, event: Any, message: Any) -> None:
    meter.has_begun = True
    if event.type == "content_block_delta":
        for name in ("text", "thinking", "partial_json"):
            meter.received_bytes += len(getattr(event.delta, name, "").encode(errors="replace"))
    elif event.type in ("message_start", "message_delta"):
        used = message.usage
        meter.usage = e.Usage(
            input=used.input_tokens or 0,
            cache_read=used.cache_read_input_tokens or 0,
            cache_write=used.cache_creation_input_tokens or 0,
            output=used.output_tokens or 0,
        )
        meter.is_final = message.stop_reason is not None
        if used.server_tool_use:
            meter.searches = used.server_tool_use.web_search_requests or 0


def _turn(message: Any, meter: UsageMeter) -> Turn:
    blocks = [block.to_dict(warnings=False) for block in message.content]
    for block in blocks:
        block.pop("parsed_output", None)  # the SDK's addition, which the API refuses
        if block["type"] in ("web_search_tool_result", "web_fetch_tool_result"):
            meter.found.append(_found(block["content"]))
    details = message.stop_details
    refusal = ": ".join(filter(None, [details.category, details.explanation])) if details else ""
    parts = [_part(block) for block in blocks]
    return Turn(STOPS.get(message.stop_reason, "done"), parts, refusal=refusal)


def _part(block: Json) -> Part:
    rest = dict(block)
    match rest.pop("type"):
        case "text":
            return Text(rest.pop("text"), vendor=rest)
        case "tool_use":
            return ToolCall(rest.pop("id"), rest.pop("name"), rest.pop("input"), vendor=rest)
        case "server_tool_use":
            return ServerCall(rest.pop("name"), rest.pop("input"), vendor=rest)
    return Opaque(vendor=block)


def _found(content: list[Json] | Json) -> tuple[list[str], str | None]:
    """The addresses in a web tool's result, and its error."""
    if isinstance(content, list):
        return [result["url"] for result in content if "url" in result], None
    return [content["url"]] if "url" in content else [], content.get("error_code")
