"""Checking and describing a plan of tasks before a run starts."""

import os
from collections.abc import Collection
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.spec import checklist
from loopctl.spec.model import Spec
from loopctl.text import count
from loopctl.workspace.repository import worktree


def with_plan_resolved(spec: Spec, given: Collection[str], directory: Path) -> Spec:
    """The spec with its plan's path resolved, and `max_agents` raised to fit `at_once`."""
    assert spec.tasks
    file = Path(os.path.realpath(directory / spec.tasks.file))
    if not file.is_relative_to(directory):
        raise UsageError(
            f"The plan {spec.tasks.file} lies outside {directory}. Move it there, so that its "
            "ticks stay with the work that they stand for."
        )
    tasks = spec.tasks.replace(file=str(file.relative_to(directory)))
    max_agents = spec.max_agents if "max_agents" in given else max(spec.max_agents, tasks.at_once)
    return spec.replace(tasks=tasks, max_agents=max_agents)


def require_readable(spec: Spec, directory: Path) -> None:
    """Raise UsageError unless the plan can be read, or can be drafted."""
    assert spec.tasks
    name = spec.tasks.file
    if not spec.tasks.draft:
        checklist.read_boxes(directory, name)
    elif not spec.goal:
        cause = f"{spec.name} drafts its tasks from a goal:"
        raise UsageError(f"{cause} add --goal TEXT.", without_flags=f"{cause} give its spec one.")
    elif (directory / name).exists():
        checklist.parse(checklist.read_plan(directory, name), name)
    if spec.workspace == "worktree" and worktree.is_ignored(directory, name):
        raise UsageError(f"git ignores the plan {name}, so a branch could not hold its ticks.")


def describe(spec: Spec, directory: Path) -> str:
    """The launch card's line on the tasks."""
    assert spec.tasks
    name, at_once = spec.tasks.file, spec.tasks.at_once
    pace = f"{at_once} at once, each in a copy" if at_once > 1 else "one at a time"
    if spec.tasks.draft:
        return f"to be drafted in {name} for your approval; {pace}"
    boxes = checklist.read_boxes(directory, name)
    own = sum(len(box.checks) for box in boxes)
    checks = f", with {count(own, 'check')} of their own" if own else ""
    return f"{sum(box.is_open for box in boxes):,} open of {len(boxes):,} in {name}{checks}; {pace}"
