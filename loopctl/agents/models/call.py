"""One model call on any API: paid for in advance, and tried again where that can help."""

from collections.abc import Callable

import msgspec

from loopctl import events as e
from loopctl.agents.messages import Turn
from loopctl.agents.models.base import Meter, Model, ModelRequest
from loopctl.agents.prices import priced
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.spec.units import format_duration

MAX_OUTPUT_TOKENS = 32_000
MAX_RETRIES = 5  # for faults that may never pass
MAX_BACKOFF_SECONDS = 60
BUSY_TIMEOUT_SECONDS = 24 * 3600  # for rate limits and overload
BYTES_PER_TOKEN = 4  # to estimate a reply that broke off


def call(context: Context, api: Model, prepare: Callable[[], ModelRequest]) -> Turn:
    """`prepare` is called for each attempt, as there may be more to say after a wait."""
    retries = waits = 0
    waited = 0.0
    while True:
        try:
            return _attempt(context, api, prepare)
        except Exception as error:
            fault = api.diagnose(error)
        if fault.kind == "overflow":
            return Turn("overflow")
        if fault.kind in ("rate_limit", "overloaded"):
            backoff = 2.0**waits
            # A server that keeps saying "at once" is not asked twenty times a second.
            pause = max(fault.retry_after or min(backoff, MAX_BACKOFF_SECONDS), backoff / 20)
            waits, waited = min(waits + 1, 10), waited + pause
            why = "rate limit" if fault.kind == "rate_limit" else "overloaded API"
            if waited <= BUSY_TIMEOUT_SECONDS:
                context.wait(pause, f"waiting {format_duration(pause)}: {why}")
                continue
        elif fault.kind != "final" and retries < MAX_RETRIES:
            context.wait(0.5 * 2**retries, f"trying again: {fault.message}")
            retries += 1
            continue
        message = f"The model call failed: {fault.message}"
        raise Halt("error", "agent_unavailable", message, context.key)


def _attempt(context: Context, api: Model, prepare: Callable[[], ModelRequest]) -> Turn:
    context.interruptibly(api.connect)
    request = prepare()
    allowance = api.allowance(request)
    max_input = request.max_input + allowance.input_tokens
    meter = Meter(context.scope.check)

    def cost(input: int, output: int) -> float:
        worst = e.Usage(cache_write=input, output=output)
        return priced(request.model, worst, allowance.searches).usd

    budget = context.run.budget
    with budget.reserve(context.key, context.scope, max_input, MAX_OUTPUT_TOKENS, cost) as room:
        try:
            turn = context.interruptibly(lambda: api.send(request, room, meter))
        finally:
            usage = _billed(meter)
            if meter.usage is not None:
                context.spend(request.model, priced(request.model, usage, meter.searches))
            if (billed_input := usage.tokens - usage.output) > max_input:
                budget.underestimated(billed_input)
    context.run.journal.buffer(*(e.Searched(context.key, *found) for found in meter.found))
    turn.tokens = usage.tokens
    return turn


def _billed(meter: Meter) -> e.Usage:
    """The count of output comes last, so for a reply that broke off it is estimated."""
    usage = meter.usage or e.Usage()
    if meter.is_final:
        return usage
    output = max(usage.output, meter.received_bytes // BYTES_PER_TOKEN)
    return msgspec.structs.replace(usage, output=output)
