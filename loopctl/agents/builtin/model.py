"""One model call: paid for in advance, streamed, and tried again where that can help."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.agents.builtin.client import client
from loopctl.agents.prices import priced
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.spec.units import format_duration
from loopctl.text import one_line

MOST_OUTPUT = 32_000  # tokens
WEB_USES = 8  # of each web tool in one call
WEB_TOKENS = 10_000  # what one use may add to the input
RETRIES = 5  # for faults that may not pass
LONGEST_BACKOFF = 60
PATIENCE = 24 * 3600  # for rate limits and overload, in seconds
OVERFLOW = "model_context_window_exceeded"
_TOO_LONG = re.compile(r"exceed_context_size|prompt is too long|context (window|limit|length)")

# What the SDK raises for a stream that is malformed or out of order.
_GARBLED = (ValueError, RuntimeError, AssertionError, AttributeError, IndexError)


class Turn(msgspec.Struct):
    stop_reason: str
    content: list[dict[str, Any]] = []
    tokens: int = 0  # the conversation's size, with this reply

    @property
    def text(self) -> str:
        """What it says after its last use of a server tool."""
        parts: list[str] = []
        for block in self.content:
            if block["type"] == "text":
                parts.append(block["text"])
            elif block["type"].endswith("_tool_result"):
                parts = []
        return "".join(parts)


class _Unfinished(Exception):
    """The stream ended before the reply did."""


def output_format(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The API enforces only some schemas. The prompt and our own validation cover the rest."""
    import anthropic

    with suppress(ValueError, AssertionError):
        if schema.get("type") == "object" and schema.get("properties"):
            return {"type": "json_schema", "schema": anthropic.transform_schema(schema)}
    return None


def call(context: Context, backend: str, request: dict[str, Any], most_input: int) -> Turn:
    """`most_input` is an upper bound on the request's tokens."""
    faults = waits = 0
    waited = 0.0
    while True:
        try:
            return _attempt(context, backend, request, most_input)
        except Exception as error:
            fault = error
        status, text = getattr(fault, "status_code", None), _describe(fault)
        kind = getattr(fault, "type", None)
        if status == 413 or (status == 400 and _TOO_LONG.search(str(fault))):
            return Turn(OVERFLOW)
        is_busy = status in (429, 503, 529) or kind in ("overloaded_error", "rate_limit_error")
        if is_busy and "enforced_spend_limit_reached" not in str(fault):
            backoff = 2.0**waits
            # A server that keeps saying "at once" is not asked twenty times a second.
            pause = max(_reset(fault) or min(backoff, LONGEST_BACKOFF), backoff / 20)
            waits, waited = min(waits + 1, 10), waited + pause
            why = "rate limit" if status == 429 or kind == "rate_limit_error" else "overloaded API"
            if waited <= PATIENCE:
                context.wait(pause, f"waiting {format_duration(pause)}: {why}")
                continue
        elif _may_pass(fault, status) and faults < RETRIES:
            context.wait(0.5 * 2**faults, f"trying again: {text}")
            faults += 1
            continue
        raise Halt("error", "agent_unavailable", f"The model call failed: {text}", context.key)


def _attempt(context: Context, backend: str, request: dict[str, Any], most_input: int) -> Turn:
    model = request["model"]
    web_uses = sum(tool.get("max_uses", 0) for tool in request.get("tools", ()))
    most_input += web_uses * WEB_TOKENS
    messages = context.interruptibly(lambda: client(backend)).messages
    seen: list[Any] = []  # the message so far

    def cost(input: int, output: int) -> float:
        return priced(model, e.Usage(cache_write=input, output=output), web_uses).usd

    def stream(max_tokens: int) -> Any:
        with messages.stream(**request, max_tokens=max_tokens) as events:
            for event in events:
                seen[:] = [events.current_message_snapshot]
                context.scope.check()  # hang up, so that an abandoned call stops costing
                if event.type == "message_stop":
                    for _ in events:  # read to the end, so that the connection is used again
                        pass
                    return seen[0]
        raise _Unfinished("the reply broke off")

    budget = context.run.budget
    with budget.reserve(context.key, context.scope, most_input, MOST_OUTPUT, cost) as room:
        try:
            message = context.interruptibly(lambda: stream(room))
        finally:
            usage = _usage(model, seen[0]) if seen else e.Usage()
            if seen:  # a reply that broke off is billed too
                context.spend(model, usage)
            if (billed := usage.tokens - usage.output) > most_input:
                budget.underestimated(billed)
    content = [block.to_dict(warnings=False) for block in message.content]
    for block in content:
        block.pop("parsed_output", None)  # the SDK's addition, which the API refuses
        _note_search(context, block)
    return Turn(message.stop_reason or "end_turn", content, usage.tokens)


def _usage(model: str, message: Any) -> e.Usage:
    used = message.usage
    output = used.output_tokens or 0
    if message.stop_reason is None:  # the count comes last, so estimate it from what arrived
        output = max(
            output, sum(len(block.to_json(warnings=False)) for block in message.content) // 8
        )
    usage = e.Usage(
        input=used.input_tokens or 0,
        cache_read=used.cache_read_input_tokens or 0,
        cache_write=used.cache_creation_input_tokens or 0,
        output=output,
    )
    searches = used.server_tool_use.web_search_requests if used.server_tool_use else 0
    return priced(model, usage, searches or 0)


def _note_search(context: Context, block: dict[str, Any]) -> None:
    if block["type"] in ("web_search_tool_result", "web_fetch_tool_result"):
        content = block["content"]
        results = content if isinstance(content, list) else [content]
        urls = [result["url"] for result in results if "url" in result]
        error = None if isinstance(content, list) else content.get("error_code")
        context.run.journal.buffer(e.Searched(context.key, urls, error))


def _may_pass(fault: Exception, status: int | None) -> bool:
    import anthropic

    if status is not None:  # 200 is an error event inside a stream
        return status in (200, 408, 409) or status >= 500
    return isinstance(fault, (anthropic.APIConnectionError, _Unfinished, *_GARBLED))


def _reset(fault: Exception) -> float | None:
    """How long the server asks us to wait."""
    headers = getattr(getattr(fault, "response", None), "headers", {})
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.05, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(1.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _describe(fault: Exception) -> str:
    body = getattr(fault, "body", None)
    error = body.get("error") if isinstance(body, dict) else None
    if isinstance(error, dict):
        return one_line(f"{error.get('type')}: {error.get('message')}", 300)
    if isinstance(fault, _GARBLED):
        return one_line(f"the request or its reply is malformed: {fault!r}", 300)
    request = getattr(fault, "request", None)
    host = request.url.host if request else ""
    return one_line(str(fault) if host in str(fault) else f"{fault} ({host})", 300)
