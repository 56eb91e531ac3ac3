"""Model calls on any API, with their cost reserved first, and retries where those can help."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec

from loopctl import events as e
from loopctl.agents.messages import Turn
from loopctl.agents.models.base import CallFault, Model, ModelRequest, UsageMeter
from loopctl.agents.prices import priced
from loopctl.engine.budget import MIN_REPLY_TOKENS
from loopctl.engine.context import Context
from loopctl.errors import Halt, NeedsNewRun

MAX_OUTPUT_TOKENS = 32_000
MIN_OUTPUT_TOKENS = 1_000  # down to which it is halved for a server that refuses it
BYTES_PER_TOKEN = 3  # for usage that the API did not report; low, so as not to undercount

MAX_BACKOFF_SECONDS = 60
BUSY_TIMEOUT_SECONDS = 24 * 3600
OUTAGE_TIMEOUT_SECONDS = 2 * 3600
MAX_BROKEN_REPLIES = 8  # each one is paid for


class Retries:
    """How long to wait after each fault of one call. Each series of faults has its own limits."""

    def __init__(self) -> None:
        self.tries: Counter[str] = Counter()
        self.waited: defaultdict[str, float] = defaultdict(float)

    def pause(self, fault: CallFault, was_billed: bool) -> float | None:
        """The seconds to wait before the next try, or None to give up."""
        if fault.kind == "final":
            return None
        is_busy = fault.kind in ("rate_limit", "overloaded")
        is_broken = not is_busy and (was_billed or fault.kind == "garbled")
        series = "busy" if is_busy else "broken" if is_broken else "outage"
        backoff = (1 if is_busy else 0.5) * 2.0 ** min(self.tries[series], 10)
        self.tries[series] += 1
        # Even if the server says to retry at once, wait a little longer each time.
        pause = max(fault.retry_after or min(backoff, MAX_BACKOFF_SECONDS), backoff / 20)
        self.waited[series] += pause
        timeout = BUSY_TIMEOUT_SECONDS if is_busy else OUTAGE_TIMEOUT_SECONDS
        is_hopeless = self.waited[series] > timeout or self.tries["broken"] >= MAX_BROKEN_REPLIES
        return None if is_hopeless else pause


class ModelCaller:
    """Makes the calls of one conversation."""

    def __init__(self, api: Model) -> None:
        self.api = api
        self.max_output = MAX_OUTPUT_TOKENS

    def call(self, context: Context, prepare: Callable[[], ModelRequest]) -> Turn:
        """Get one reply, with retries.

        `prepare` builds the request anew for each attempt, as `tell` may have added a message.
        """
        retries = Retries()
        while True:
            meter = UsageMeter(context.scope.check)
            try:
                context.interruptibly(self.api.connect)
                return self._attempt(context, prepare(), meter)
            except Exception as error:
                fault = self.api.diagnose(error)
            if fault.blames_output_limit and self.max_output > MIN_OUTPUT_TOKENS:
                self.max_output //= 2
            elif fault.kind == "overflow":
                self.max_output = MAX_OUTPUT_TOKENS
                return Turn("overflow")
            elif pause := retries.pause(fault, meter.received_bytes > 0):
                names = {"rate_limit": "rate limit", "overloaded": "overloaded API"}
                why = names.get(fault.kind) or f"trying again after {fault.message}"
                context.wait(pause, why)
            elif fault.blames_model:
                advice = f"The model call failed: {fault.message}\nName a model that the API has."
                raise NeedsNewRun("agent_unavailable", advice, context.key)
            else:
                message = f"The model call failed: {fault.message}"
                raise Halt("error", "agent_unavailable", message, context.key)

    def _attempt(self, context: Context, request: ModelRequest, meter: UsageMeter) -> Turn:
        budget, model, worst = context.run.budget, request.model, self.api.worst_case(request)

        def cost(input: int, output: int) -> float:
            return priced(model, e.Usage(cache_write=input, output=output), worst.searches).usd

        # The many replies around web tools are short, and each is reserved in full.
        wanted = self.max_output * max(1, worst.replies // 2)
        least = MIN_REPLY_TOKENS * worst.replies
        try:
            with budget.reserve(
                context.key, context.scope, worst.input_tokens, wanted, cost
            ) as room:
                if room < least:
                    has_tokens = budget.left()[0] >= worst.input_tokens + least
                    raise budget.exhausted("usd" if has_tokens else "tokens", context.key)
                try:
                    max_output = room // worst.replies
                    turn = context.interruptibly(lambda: self.api.send(request, max_output, meter))
                finally:
                    usage = _billed(request, meter, room)
                    if meter.has_begun:
                        context.spend(model, priced(model, usage, meter.searches))
                    if (billed_input := usage.tokens - usage.output) > worst.input_tokens:
                        budget.underestimated(billed_input)
        except Halt as halt:
            if request.web_tools and halt.reason in ("usd", "tokens"):
                halt.message += (
                    f" With {' and '.join(request.web_tools)}, a call needs room for "
                    f"{worst.input_tokens + least:,} tokens, or "
                    f"${cost(worst.input_tokens, least):.2f}."
                )
            raise
        context.run.journal.buffer(*(e.Searched(context.key, *found) for found in meter.found))
        turn.tokens = usage.tokens
        return turn


def _billed(request: ModelRequest, meter: UsageMeter, max_output: int) -> e.Usage:
    """What a call is billed. The API reports that last, so it is estimated for a broken reply."""
    guess = e.Usage(input=request.counted_tokens + request.new_bytes // BYTES_PER_TOKEN)
    usage = meter.usage or guess
    if meter.is_final:
        return usage
    output = min(meter.received_bytes // BYTES_PER_TOKEN, max_output)
    return msgspec.structs.replace(usage, output=max(usage.output, output))
