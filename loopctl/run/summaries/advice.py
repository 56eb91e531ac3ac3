"""The limit that stopped a run, and the one command that goes on from there."""

from shlex import quote

from loopctl.engine.state import FINAL, State
from loopctl.spec.units import format_duration

# The spec's key for each reason for which a loop gives up.
ROUND_LIMITS = {
    "max_rounds": "max_rounds",
    "consecutive_failures": "max_consecutive_failures",
    "stalled": "max_stalled_rounds",
}


def max_rounds(state: State) -> int:
    return state.limits.rounds or int(state.definition.spec["max_rounds"])


def has_given_up(state: State) -> bool:
    """Whether the run's own loop reached one of its limits, so that more rounds could help."""
    reasons = (*ROUND_LIMITS, "no_improvement")
    return state.status == "failed" and state.reason in reasons and bool(state.rounds)


def needs_new_run(state: State) -> bool:
    return bool(state.stopped and state.stopped.needs_new_run)


def suggested_rounds(state: State) -> int:
    """The rounds so far, and as many again as the spec allows."""
    return len(state.rounds) + int(state.definition.spec["max_rounds"])


def limit_hit(state: State) -> str | None:
    """The limit as a spec would state it, such as `budget.usd: 10`."""
    limits = state.limits
    if has_given_up(state) and state.reason in ROUND_LIMITS:
        key = ROUND_LIMITS[state.reason or ""]
        return f"{key}: {max_rounds(state) if key == 'max_rounds' else state.definition.spec[key]}"
    if state.status != "stopped":
        return None
    budgets = {
        "usd": f"{limits.usd:g}",
        "tokens": str(limits.tokens),
        "time": format_duration(limits.time),
    }
    return f"budget.{state.reason}: {budgets[state.reason]}" if state.reason in budgets else None


def steps_to_retry(state: State) -> list[str]:
    """The keys that one retry needs, so that the run does not stop again on a second failure."""
    key = state.stopped.key if state.stopped else None
    if state.status in ("failed", "cancelled"):
        steps = state.listed_steps()
        if undos := [x.key for x in steps if (x.kind, x.status) == ("undo", "failed")]:
            return undos  # the run must not go on over what it could not take back
    if key not in state.steps or state.reason not in ("needs_review", "step_failed", "expired"):
        return []
    if state.reason == "needs_review":  # a person must judge each of those
        return [key]
    fan_outs = [step.key for step in state.around(key) if step.kind in ("map", "parallel")]
    return fan_outs[-1:] or [key]


def way_forward(state: State) -> str | None:
    """The arguments of the command that goes on with a run. None if no command can."""
    run, limits = state.run, state.limits
    key = state.stopped.key if state.stopped else None
    match state.status, state.reason:
        case "running" | "queued", _:
            return None
        case "error", _ if needs_new_run(state):
            return None
        case "stopped", "usd":
            return f"resume {run} --usd {max(limits.usd * 2, state.usage.usd * 2, 1):g}"
        case "stopped", "tokens":
            return f"resume {run} --tokens {max((limits.tokens or 0) * 2, 20_000)}"
        case "stopped", _:
            return f"resume {run} --time {int(limits.time * 2 // 60) + 1}m"
        case "waiting", "blocked":
            return f'tell {run} "WHAT IT NEEDS"'
        case "waiting", "needs_review":
            return f"resume {run} --retry {quote(key or '')}"
        case "waiting", _ if state.approvals():
            return _answer(state, key)
        case "failed", "step_failed" | "expired" if key in state.steps:
            return f"resume {run} --retry {quote(key or '')}"
        case "failed", "declined" if key in state.steps:  # a no is final for this run
            return f"fork {run} --from {quote(key or '')}"
        case "failed", _ if has_given_up(state):
            return f"resume {run} --max-rounds {suggested_rounds(state)}"
    return None if state.status in FINAL else f"resume {run}"


def _answer(state: State, key: str | None) -> str:
    waiting = state.approvals()
    step = next((each for each in waiting if each.key == key), waiting[0])
    if step.kind != "question":
        return f"approve {state.run} {quote(step.key)}"
    which = f" --step {quote(step.key)}" if len(waiting) > 1 else ""
    return f'tell {state.run} "YOUR ANSWER"{which}'
