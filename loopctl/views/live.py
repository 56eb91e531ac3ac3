"""The lines of the live view: where a run stands, and which way it is going."""

import textwrap
import time
from collections.abc import Iterator, Sequence

from loopctl.engine.state import State
from loopctl.process.secrets import masked_line
from loopctl.run.summaries import advice
from loopctl.text import count, money
from loopctl.views import board, story, words

MAX_QUOTED_LINES = 2


def lines(state: State, changed: Sequence[str], width: int, height: int) -> list[tuple[str, str]]:
    """Each line with its style. No line is wider than `width`, and there are `height` at most."""
    room = max(width - len("Changed: "), 20)
    top = [(_heading(state), "bold cyan")]
    for task in list(state.tasks.values()):
        if task.progress.status == "running":
            top.append((f"{task.listed.number}. {board.sentence(board.row(state, task))}", "cyan"))
    for failure in story.latest_failures(state)[:2]:
        top.append((_labelled("Failing", failure), "red"))
    if changed:
        top.append((_labelled("Changed", _as_many_as_fit(changed, room)), ""))
    spent = f"{words.spend(state.usage)} of {money(state.limits.usd)}"
    foot = f"{spent} · {words.duration(state.worked(time.time()))} · run {state.run}"
    # With many agents at work, their actions matter more than their words.
    work = list(_work(state, room, MAX_QUOTED_LINES))
    if len(top) + len(work) >= height:
        work = list(_work(state, room, 0))
    shown = [*(top + work)[: max(height - 1, 1)], (foot, "dim")]
    return [
        (text if len(text) <= width else text[: width - 1] + "…", style) for text, style in shown
    ]


def _heading(state: State) -> str:
    spec = state.definition.spec
    if state.tasks:
        return board.totals(state)
    if not state.round:
        return "Baseline" if spec["verify"] else "Running"
    streak = state.rounds[-1].streak if state.rounds else 0
    return (
        f"Round {state.round} of {advice.max_rounds(state)} · "
        f"failures in a row {streak} of {spec['max_consecutive_failures']}"
    )


def _work(state: State, room: int, quoted_lines: int) -> Iterator[tuple[str, str]]:
    for step, name, doing in words.steps_under_way(state):
        yield _labelled(name, doing), ""
        if quoted_lines and (said := state.said.get(step.key)):
            for line in textwrap.wrap(f"“{said}”", room, max_lines=quoted_lines, placeholder="…”"):
                yield f"  {line}", "italic"


def _labelled(label: str, text: str) -> str:
    return f"{masked_line(label, 60)}: {masked_line(text, 400)}"


def _as_many_as_fit(paths: Sequence[str], room: int) -> str:
    for number in range(min(len(paths), 20), 0, -1):
        more = f" and {len(paths) - number:,} more" if number < len(paths) else ""
        if len(text := ", ".join(paths[:number]) + more) <= room:
            return text
    return f"{count(len(paths), 'file')}: {paths[0]}"
