"""What one run did and what it cost, in a few lines: for notifications and the morning view."""

from contextlib import suppress
from typing import NamedTuple

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.process.secrets import masked_line
from loopctl.run.history import changes
from loopctl.run.summaries import evidence, metric
from loopctl.spec.inputs import as_text, as_texts, fill
from loopctl.spec.units import format_duration
from loopctl.store import Store
from loopctl.text import count, one_line, summarize_names
from loopctl.workspace.archive import Archive

MAX_LINE_CHARS = 240


class ChangeSize(NamedTuple):
    files: list[str]
    added: int  # lines
    removed: int

    def __str__(self) -> str:
        names = summarize_names([one_line(name, 60) for name in self.files], 3)
        return f"{count(len(self.files), 'file')}, +{self.added:,} -{self.removed:,}: {names}"


def change_size(store: Store, state: State) -> ChangeSize | None:
    """How much the run edited. None if nothing, or if its snapshots are gone."""
    with suppress(UsageError, OSError):
        if edited := changes.work_of(store, state).changes:
            return ChangeSize(sorted(edited), *Archive(store.home).count_lines(edited.values()))
    return None


def goal_of(state: State) -> str:
    spec = state.definition.spec
    plan = f"The tasks in {spec['tasks']['file']}" if spec.get("tasks") else ""
    return brief(fill(spec["goal"] or spec["title"] or "", as_texts(state.created.inputs)) or plan)


def facts(state: State, size: ChangeSize | None) -> dict[str, str]:
    """The run's facts by their labels, without those that do not apply."""
    usage = state.usage
    lines = {
        "Item": state.created.item or "",
        "Goal": goal_of(state),
        "Result": "" if state.result is None else brief(as_text(state.result)),
        "Gain": metric.gain(state) if state.status == "verified" else "",
        **evidence.in_words(state),
        "Changed": str(size or ("no file" if _was_idle(state) else "")),
        "Undone": _undone(state),
        "Branch": state.branch or "",
        "Pull request": state.pull_request or "",
        "Cost": f"${usage.usd:,.2f}, {usage.tokens:,} tokens, "
        f"{format_duration(max(round(state.worked()), 1))} of work",
    }
    return {label: text for label, text in lines.items() if text}


def _was_idle(state: State) -> bool:
    """Whether it is Verified, and is known to have left every file as it was."""
    authors = {snapshot.by for snapshot in state.snapshots}
    return state.status == "verified" and bool(authors) and authors <= {"user", "check"}


def _undone(state: State) -> str:
    if any(undo.round is None for undo in state.undone):
        return "the whole run"
    return summarize_names([f"round {undo.round}" for undo in state.undone])


def brief(text: str) -> str:
    return masked_line(text, MAX_LINE_CHARS)
