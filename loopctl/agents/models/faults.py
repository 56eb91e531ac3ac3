"""Reading the errors of the vendors' SDKs, which have one shape."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress

from loopctl.agents.models.base import BrokenReply, CallFault
from loopctl.text import one_line

_TOO_LONG = re.compile(
    r"exceed_context_size|(prompt|input) is too long|context[ _](window|limit|length|size)", re.I
)
_OUTPUT_LIMIT = re.compile(r"max_(completion_)?tokens|in the (completion|output)")
_OUT_OF_MONEY = re.compile(r"spend_limit_(reached|exceeded)|insufficient_quota|hard_limit_reached")
# What comes of a stream that is malformed or out of order.
_GARBLED = (ValueError, RuntimeError, AssertionError, AttributeError, LookupError, TypeError)


def diagnose(error: Exception, api_error: type[Exception]) -> CallFault:
    """Classify an error. `api_error` is the base of the SDK's connection and server errors."""
    message = _describe(error)
    if not isinstance(error, api_error):
        if isinstance(error, BrokenReply):
            return CallFault("outage", message)
        return CallFault("garbled" if isinstance(error, _GARBLED) else "final", message)
    status, kind = _status(error), getattr(error, "type", None)
    headers = getattr(getattr(error, "response", None), "headers", {})
    said = f"{error} {getattr(error, 'body', '')}"
    if status in (400, 413, 422) or kind == "invalid_request_error":
        is_too_long = status == 413 or _TOO_LONG.search(said)
        blames_output = bool(_OUTPUT_LIMIT.search(said))
        return CallFault("overflow" if is_too_long else "final", message, None, blames_output)
    if status == 404:
        return CallFault("final", message, blames_model="model" in said)
    if _OUT_OF_MONEY.search(said) or headers.get("x-should-retry") == "false":
        return CallFault("final", message)
    if status == 429 or kind == "rate_limit_error":
        return CallFault("rate_limit", message, _retry_after(headers))
    if status in (503, 529) or kind == "overloaded_error":
        return CallFault("overloaded", message, _retry_after(headers))
    # No status is a failed connection, and 200 is an error event inside a stream.
    may_pass = status is None or status in (200, 408, 409) or status >= 500
    if may_pass or headers.get("x-should-retry") == "true":
        return CallFault("outage", message, _retry_after(headers))
    return CallFault("final", message)


def _status(error: Exception) -> int | None:
    """An error's HTTP status. Inside a stream, some servers give it as the error's code."""
    code = str(getattr(error, "code", ""))
    return getattr(error, "status_code", int(code) if re.fullmatch(r"[45]\d\d", code) else None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.05, float(headers[name]) * unit)
    from email.utils import parsedate_to_datetime  # slow to import

    with suppress(KeyError, ValueError):
        return max(1.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _describe(error: Exception) -> str:
    body = getattr(error, "body", None)
    details = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(details, dict) and details.get("message"):
        kind = details.get("type") or details.get("code") or _status(error)
        return one_line(f"{kind}: {details['message']}", 300)
    if isinstance(error, _GARBLED):
        return one_line(f"the request or its reply is malformed: {error!r}", 300)
    request = getattr(error, "request", None)
    host = request.url.host if request else ""
    return one_line(str(error) if host in str(error) else f"{error} ({host})", 300)
