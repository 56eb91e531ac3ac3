"""Replies and faults for a scripted model."""

import threading
from dataclasses import dataclass, field, replace

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Reply:
    """Every field is an option of every builder below."""

    content: list = field(default_factory=list)
    stop_reason: str | None = None  # default: tool_use if there is a call, else end_turn
    stop_details: dict | None = None
    usage: dict | None = None  # the API's fields; default: a token for every four bytes
    thinking: str | None = None  # a signed thinking block comes first; "" is an empty one
    delay: float = 0
    hold: threading.Event | None = None  # nothing is sent until it is set
    status: int = 200
    error: dict | None = None
    headers: dict | None = None
    fault: str | None = None

    def but(self, **options):
        return replace(self, **options)


def blocks(*content, **options):
    """A reply of raw content blocks."""
    return Reply(list(content), **options)


def say(text, **options):
    return blocks({"type": "text", "text": text}, **options)


def call(tool, /, **input):
    """One tool call. Its options go in `call(...).but(delay=1)` or `calls(call(...), delay=1)`."""
    return blocks({"type": "tool_use", "name": tool, "input": input})


def calls(*replies, **options):
    """Several replies as one: `calls(say("Looking"), call("read", path="a"), call(...))`."""
    return blocks(*(block for reply in replies for block in reply.content), **options)


def web_search(query, results=(), error=None):
    """A search made on the server. A result is a URL, or a dict with at least `url`."""
    found = [
        {"type": "web_search_result", "title": "A page", "encrypted_content": "c2VhbGVk"}
        | ({"url": result} if isinstance(result, str) else result)
        for result in results
    ]
    failure = {"type": "web_search_tool_result_error", "error_code": error}
    return blocks(
        {"type": "server_tool_use", "name": "web_search", "input": {"query": query}},
        {"type": "web_search_tool_result", "content": failure if error else found},
    )


def web_fetch(url, text="", error=None):
    """A page fetched on the server."""
    source = {"type": "text", "media_type": "text/plain", "data": text}
    page = {
        "type": "web_fetch_result",
        "url": url,
        "content": {"type": "document", "source": source},
    }
    failure = {"type": "web_fetch_tool_result_error", "error_code": error}
    return blocks(
        {"type": "server_tool_use", "name": "web_fetch", "input": {"url": url}},
        {"type": "web_fetch_tool_result", "content": failure if error else page},
    )


def http_error(status, type=None, headers=None, message="scripted error", details=None, **options):
    """`details` are further fields of the error object."""
    error = {"type": type or ERROR_TYPES.get(status, "api_error"), "message": message}
    return Reply(status=status, error=error | (details or {}), headers=headers, **options)


def stream_error(type="overloaded_error", **options):
    """Status 200, some text, then an `error` event."""
    return say("Half a", fault="error", error={"type": type, "message": type}, **options)


def cut_connection(reply=None, **options):
    """The connection drops after the reply's blocks, before its stop reason."""
    return (reply or say("Half a")).but(fault="cut", **options)


def early_end(reply=None, **options):
    """The stream ends cleanly after the reply's blocks, before its stop reason."""
    return (reply or say("Half a")).but(fault="end", **options)


def truncated_call(tool, /, **input):
    """`max_tokens` is reached in the middle of the call's arguments."""
    return call(tool, **input).but(fault="truncated", stop_reason="max_tokens")
