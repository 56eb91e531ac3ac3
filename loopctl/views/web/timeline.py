"""A run's steps as a tree, with parallel branches side by side, cut down to what a page holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from loopctl.engine.keys import parents
from loopctl.engine.state import State
from loopctl.engine.step_state import Step
from loopctl.views import documents, transcript

MAX_STEPS = 300  # in all
MAX_IN_A_ROW = 40
MAX_BRANCHES = 12
MAX_DEPTH = 8

T = TypeVar("T")


class Gap(NamedTuple):
    """Steps or branches that are left out."""

    left_out: int
    noun: str
    under: str  # the key that holds them


class TimelineBranch(NamedTuple):
    name: str
    items: list["TimelineItem"]


class Fork(NamedTuple):
    branches: list[TimelineBranch]
    gap: Gap | None = None


class TimelineNode(NamedTuple):
    step: Step
    name: str
    status: str
    start: float  # percentages of the time that the whole timeline covers
    length: float
    items: list["TimelineItem"]


TimelineItem = TimelineNode | Fork | Gap


def timeline(state: State, under: str = "") -> list[TimelineItem]:
    """The steps inside the one with the key `under`, or all."""
    return _Builder(state, under).inside(under, 0)


class _Builder:
    def __init__(self, state: State, under: str) -> None:
        self.state, self.room = state, MAX_STEPS
        self.children: dict[str, list[Step]] = {}
        listed = {step.key: step for step in state.listed_steps() if step.kind != "round"}
        for key, step in listed.items():
            parent = next((outer for outer in parents(key) if outer in listed), "")
            self.children.setdefault(parent, []).append(step)
        top = self.children.get(under, [])
        self.begin = min((step.started for step in top), default=0.0)
        end = max((step.ended or state.updated for step in top), default=0.0)
        self.span = max(end - self.begin, 0.001)

    def inside(self, key: str, depth: int) -> list[TimelineItem]:
        steps = self.children.get(key, [])
        if not steps:
            return []
        if depth > MAX_DEPTH:
            return [Gap(len(steps), "step", key)]
        kind = self.state.steps[key].kind if key else ""
        if kind in ("map", "parallel"):
            return [self.fork(key, steps, depth)]
        if kind in ("work", "agent") and len(steps) <= MAX_IN_A_ROW:
            return self.team(key, steps, depth)
        return self.row(key, key, steps, depth)

    def row(
        self, parent: str, prefix: str, steps: Sequence[Step], depth: int
    ) -> list[TimelineItem]:
        items: list[TimelineItem] = []
        position = 0
        for index in self.choose(steps, MAX_IN_A_ROW, _rank):
            if index > position:
                items.append(Gap(index - position, "step", parent))
            items.append(self.node(prefix, steps[index], depth))
            position = index + 1
        if position < len(steps):
            items.append(Gap(len(steps) - position, "step", parent))
        return items

    def fork(self, key: str, steps: Sequence[Step], depth: int) -> Fork:
        by_name: dict[str, list[Step]] = {}
        for step in steps:
            by_name.setdefault(step.key[len(key) + 1 :].partition("/")[0], []).append(step)
        names = list(by_name)
        chosen = self.choose(names, MAX_BRANCHES, lambda n: min(map(_rank, by_name[n])))
        branches = [
            TimelineBranch(unquote(name), self.row(key, f"{key}/{name}", by_name[name], depth))
            for name in (names[index] for index in chosen)
        ]
        left_out = len(names) - len(branches)
        return Fork(branches, Gap(left_out, "branch", key) if left_out else None)

    def team(self, key: str, steps: Sequence[Step], depth: int) -> list[TimelineItem]:
        """A team's steps as timeline items. Agents whose times overlapped go side by side."""
        if self.room <= 0:
            return [Gap(len(steps), "step", key)]
        self.room -= len(steps)
        together: list[list[TimelineNode]] = []
        busy_until = 0
        for step in steps:
            if step.began > busy_until:
                together.append([])
            together[-1].append(self.node(key, step, depth))
            busy_until = max(busy_until, self.state.length if step.ended is None else step.finished)
        return [
            nodes[0] if len(nodes) == 1 else Fork([TimelineBranch("", [node]) for node in nodes])
            for nodes in together
        ]

    def choose(self, things: Sequence[T], most: int, rank: Callable[[T], int]) -> list[int]:
        """The positions to show: what needs attention comes first, then both ends."""
        most, last = max(min(most, self.room), 0), len(things) - 1
        ranked = sorted(range(len(things)), key=lambda i: (rank(things[i]), min(i, last - i)))
        self.room -= min(most, len(things))
        return sorted(ranked[:most])

    def node(self, prefix: str, step: Step, depth: int) -> TimelineNode:
        start = min(max(100 * (step.started - self.begin) / self.span, 0), 98.5)
        length = 100 * ((step.ended or self.state.updated) - step.started) / self.span
        name = step.key.removeprefix(f"{prefix}/")
        length = min(max(length, 1.5), 100 - start)
        status = status_of(self.state, step)
        inside = self.inside(step.key, depth + 1)
        return TimelineNode(step, name, status, round(start, 1), round(length, 1), inside)


def status_of(state: State, step: Step) -> str:
    if step.skipped:
        return "skipped"
    return transcript.setback(step) or documents.step_status(state, step)


def _rank(step: Step) -> int:
    """Lower for a step that needs the reader more. Rounds list their own setbacks."""
    if step.status != "done":
        return 0
    return 1 if not step.round and transcript.setback(step) else 2
