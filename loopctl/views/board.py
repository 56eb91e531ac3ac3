"""The board of a plan's tasks, for the terminal, the web page and reports."""

from collections import Counter
from typing import NamedTuple

from loopctl.engine.state import FINAL, State
from loopctl.engine.tasks import PlannedTask
from loopctl.process.secrets import masked_line
from loopctl.text import count, one_line, summarize_names


class BoardRow(NamedTuple):
    number: int
    key: str
    status: str
    title: str
    detail: str
    skip_key: str | None  # for `decline`, while it is blocked


def status_of(state: State, task: PlannedTask) -> str:
    """The task's status, or "interrupted" if the run stopped or ended under it."""
    status = task.progress.status
    if status == "running" and state.status != "running":
        return "interrupted"
    return "interrupted" if status == "waiting" and state.status in FINAL else status


def rows(state: State) -> list[BoardRow]:
    return [row(state, task) for task in list(state.tasks.values())]


def row(state: State, task: PlannedTask) -> BoardRow:
    title, detail = (masked_line(text, 400) for text in (task.listed.title, _detail(state, task)))
    status = status_of(state, task)
    skip_key = task.key if task.is_blocked and status == "waiting" else None
    return BoardRow(task.listed.number, task.loop, status, title, detail, skip_key)


def as_lines(state: State) -> list[str]:
    return [f"Task {each.number}: {sentence(each)}" for each in rows(state)]


def sentence(each: BoardRow) -> str:
    return f"{one_line(each.title, 100)}: {each.status}" + f" ({each.detail})" * bool(each.detail)


def totals(state: State) -> str:
    """Such as `3 of 8 tasks verified, 1 failed`."""
    tasks = list(state.tasks.values())
    counts = Counter(status_of(state, task) for task in tasks)
    others = [
        f"{counts[name]:,} {name}" for name in ("running", "waiting", "failed") if counts[name]
    ]
    return ", ".join([f"{counts['verified']:,} of {count(len(tasks), 'task')} verified", *others])


def _detail(state: State, task: PlannedTask) -> str:
    progress = task.progress
    if progress.status == "verified":
        return f"changed {summarize_names(progress.changed, 3) or 'no file'}"
    if progress.status == "running":
        if progress.is_landing or not progress.place:
            return "landing"
        return f"round {task.round}" if task.round else "baseline"
    if progress.status == "open" and task.listed.parts and not progress.note:
        return f"after its {count(len(task.listed.parts), 'part')}"
    return "needs approval" if progress.reason == "approval" else progress.note
