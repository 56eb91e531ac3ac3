"""What a Verified run rests on, in words, for every view and for notifications."""

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.text import count, one_line, summarize_names

MAX_NAMES = 3


def in_words(state: State) -> dict[str, str]:
    """The lines of evidence, by their labels. Empty unless the run is Verified."""
    evidence = state.evidence
    if evidence is None:
        return {}
    was_passing = bool(state.baseline and state.baseline.passed)
    lines = {
        "Fixed": _fixed(evidence, was_passing),
        "Added": _added(evidence),
        "Not shown": _not_shown(
            evidence, was_passing and not state.has_metric, bool(state.rounds or state.tasks)
        ),
    }
    return {label: text for label, text in lines.items() if text}


def as_lines(state: State) -> list[str]:
    return [f"{label}: {text}" for label, text in in_words(state).items()]


def _names(names: list[str]) -> str:
    return summarize_names([one_line(name, 100) for name in names], MAX_NAMES)


def _fixed(evidence: e.Evidence, was_passing: bool) -> str:
    if evidence.fixed:
        return f"{count(len(evidence.fixed), 'test')}: {_names(evidence.fixed)}"
    return "" if was_passing else "the check, which failed before the work"


def _added(evidence: e.Evidence) -> str:
    parts = []
    if number := max(evidence.added_count, len(evidence.added)):
        parts.append(count(number, "test") + (f": {_names(evidence.added)}" * bool(evidence.added)))
    if evidence.proven:
        parts.append(f"{count(len(evidence.proven), 'test')} proven to fail on the original code")
    if evidence.changed_tests:
        approval = ", with a person's approval" if evidence.approved else ""
        parts.append(f"changes to {_names(evidence.changed_tests)}{approval}")
    elif evidence.approved:
        parts.append("a person approved the change")
    return "; ".join(parts)


def _not_shown(evidence: e.Evidence, was_passing: bool, has_worked: bool) -> str:
    parts = ["Anything that the check does not cover."]
    if was_passing and has_worked and not (evidence.proven or evidence.fixed):
        parts.append("That the change does anything: no test was shown to fail without it.")
    if has_worked and not evidence.reviewed:
        why = f": {one_line(evidence.unreviewed, 200).rstrip('.')}" if evidence.unreviewed else ""
        parts.append(f"The change was not reviewed{why}.")
    return " ".join(parts)
