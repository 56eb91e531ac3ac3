"""Reading the errors of the vendors' SDKs, which have one shape."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from loopctl.agents.models.base import BrokenReply, CallFault
from loopctl.text import one_line

_TOO_LONG = re.compile(r"exceed_context_size|prompt is too long|context (window|limit|length)")
_OUT_OF_MONEY = re.compile(r"enforced_spend_limit_reached")
# What an SDK raises for a stream that is malformed or out of order.
_GARBLED = (ValueError, RuntimeError, AssertionError, AttributeError, IndexError)


def diagnose(error: Exception, connection_error: type[Exception]) -> CallFault:
    status, kind = getattr(error, "status_code", None), getattr(error, "type", None)
    headers = getattr(getattr(error, "response", None), "headers", {})
    message = _describe(error)
    if status == 413 or (status == 400 and _TOO_LONG.search(str(error))):
        return CallFault("overflow", message)
    if _OUT_OF_MONEY.search(str(error)):
        return CallFault("final", message)
    if status == 429 or kind == "rate_limit_error":
        return CallFault("rate_limit", message, _retry_after(headers))
    if status in (503, 529) or kind == "overloaded_error":
        return CallFault("overloaded", message, _retry_after(headers))
    if status is not None:  # 200 is an error event inside a stream
        may_pass = status in (200, 408, 409) or status >= 500
        return CallFault("outage" if may_pass else "final", message)
    if isinstance(error, connection_error | BrokenReply):
        return CallFault("outage", message)
    return CallFault("garbled" if isinstance(error, _GARBLED) else "final", message)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.05, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(1.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _describe(error: Exception) -> str:
    body = getattr(error, "body", None)
    details = body.get("error") if isinstance(body, dict) else None
    if isinstance(details, dict):
        return one_line(f"{details.get('type')}: {details.get('message')}", 300)
    if isinstance(error, _GARBLED):
        return one_line(f"the request or its reply is malformed: {error!r}", 300)
    request = getattr(error, "request", None)
    host = request.url.host if request else ""
    return one_line(str(error) if host in str(error) else f"{error} ({host})", 300)
