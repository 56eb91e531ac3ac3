"""A metric loop's figures, in words, for every view and for pull requests."""

from loopctl.engine.state import State
from loopctl.events import Round
from loopctl.spec.quantity import Quantity


def format_value(state: State, value: float, digits: int = 14) -> str:
    first = state.first_measured
    return str(Quantity(value, first.unit if first else "").rounded(digits))


def baseline_and_best(state: State) -> tuple[float, float] | None:
    """The baseline and the best: from the final measurements, if there are any."""
    first, final = state.first_measured, state.confirmed
    if final and final.value is not None and final.rival is not None:
        return final.rival, final.value
    if not first or first.value is None:
        return None
    kept = [ended.metric for ended in state.rounds if ended.kept and ended.metric is not None]
    return first.value, kept[-1] if kept else first.value


def baseline(state: State) -> str:
    first = state.first_measured
    if not first or first.value is None:
        return ""
    noise = f"noise ±{format_value(state, first.noise, 2)}" if first.noise else "no noise"
    return f"{format_value(state, first.value)}, {noise}"


def round_result(state: State, ended: Round) -> str:
    if ended.kept is None:
        return ""
    word = "kept" if ended.kept else "reverted" if ended.changed else "no change"
    return word if ended.metric is None else f"{format_value(state, ended.metric)}, {word}"


def gain(state: State) -> str:
    """A sentence on how far the metric moved, and how sure that is. Empty if no round was kept."""
    found, final = baseline_and_best(state), state.confirmed
    if not (found and any(ended.kept for ended in state.rounds)):
        return ""
    before, after = found
    change = f" ({(after - before) / abs(before):+.1%})" if before else ""
    text = f"The metric: {format_value(state, before)} → {format_value(state, after)}{change}"
    if not (final and final.gain):
        return f"{text}, not confirmed by new measurements."
    least, most = (format_value(state, end, 3) for end in final.gain)
    if least == most:
        return f"{text}, in new measurements."
    return f"{text}. The gain in new measurements is {least} to {most} (95% interval)."
