"""A task as a loop: its spec, its place, and how it ended."""

from dataclasses import replace
from typing import Any, NamedTuple

from loopctl import events as e
from loopctl.engine.context import Branch, Context, TaskPlace
from loopctl.engine.steps import Waiting, group
from loopctl.engine.tasks import PlannedTask
from loopctl.errors import Halt, StepFailed
from loopctl.loop import Work, run_loop
from loopctl.loop.checker import Checker
from loopctl.loop.history import History
from loopctl.loop.objectives import Objective
from loopctl.loop.tasks.objective import FinishTheTask
from loopctl.spec.inputs import escape, fill
from loopctl.spec.model import Check, Review
from loopctl.workspace.base import Workspace

TITLE_VARIABLE = "LOOPCTL_TASK"


class Passed(NamedTuple):
    words: str
    evidence: e.Evidence | None


def loop_of(context: Context, task: PlannedTask, workspace: Workspace) -> Context:
    """The context of the task's latest loop. `context` is the whole plan's."""
    spec, listed = context.plan.spec, task.listed
    changes: dict[str, Any] = {
        "goal": escape(f"{listed.title}\n{listed.text}"),
        "verify": [*spec.verify, *(Check(run=command) for command in listed.checks)],
        "setup": None,
        "if_passing": "prove" if spec.if_passing == "prove" and not listed.parts else "run",
        "max_rounds": context.state.limits.rounds or spec.max_rounds,
    }
    if task.progress.is_landing:  # one round, in which no model has a part
        changes |= {
            "if_passing": "run",
            "max_rounds": 1,
            "team": "sequence",
            "review": Review(enabled=False),
        }
    goal = fill(spec.goal, context.plan.inputs).strip()
    return replace(
        context,
        key=task.loop,
        plan=replace(context.plan, spec=spec.replace(**changes)),
        workspace=replace(
            workspace, variables=workspace.variables | {TITLE_VARIABLE: listed.title}
        ),
        branch=Branch(),  # a task that waits must not halt the others
        is_called=True,
        task=TaskPlace(task.key, workspace.directory, goal, must_change=not listed.parts),
    )


def run_task_loop(loop: Context, task: PlannedTask, work: Work) -> Passed | StepFailed | Waiting:
    """Run a task's loop and return how it ended. What stops the whole run is raised."""
    histories: list[History] = []

    def objective(context: Context, checker: Checker, history: History) -> Objective:
        histories.append(history)
        return FinishTheTask(context, checker, history)

    try:
        with group(loop, "task", task.listed.title):
            words = run_loop(loop, work, objective)
    except (StepFailed, Waiting) as ending:
        return ending
    except Halt as halt:
        if halt.reason != "check_unrunnable" or not task.listed.checks:
            raise
        loop.snapshot("check")
        return StepFailed(loop.key, halt.message)  # the spec's checks ran at the run's baseline
    return Passed(words or "", histories[0].latest.evidence)
