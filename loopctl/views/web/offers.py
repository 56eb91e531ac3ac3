"""Which buttons and forms a run's pages offer."""

from loopctl.engine.state import FINAL, State
from loopctl.run.summaries import advice


def can_cancel(state: State) -> bool:
    return state.status not in FINAL


def can_resume(state: State) -> bool:
    """Whether it can go on with no new limit and no answer, which have forms of their own."""
    match state.status:
        case "error":
            return not advice.needs_new_run(state)
        case "queued":
            return not state.created.repo  # or it is a worker's
        case "waiting":
            return state.reason != "needs_review" and not state.approvals()
    return state.status in ("paused", "crashed")


def can_tell(state: State) -> bool:
    may_go_on = state.status not in FINAL or advice.has_given_up(state)
    has_agents = bool(state.definition.uses_agents or state.spent or state.said)
    return may_go_on and has_agents and not has_question(state)


def has_question(state: State) -> bool:
    """Whether a question waits, which would take any message for its answer."""
    return any(step.kind == "question" for step in state.approvals())
