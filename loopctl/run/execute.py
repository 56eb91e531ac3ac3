"""Running a frozen definition: a loop, a graph, or a graph in rounds.

Each kind is imported only when it runs, for the sake of start-up.
"""

from typing import TYPE_CHECKING, Any

from loopctl.agents.orientation import survey
from loopctl.engine.context import Context
from loopctl.engine.steps import Waiting
from loopctl.errors import Halt, StepFailed
from loopctl.spec.inputs import as_text

if TYPE_CHECKING:
    from loopctl.graphs.branch import BranchState
    from loopctl.run.execute_graph import Callers


def execute(context: Context) -> Any:
    steps = context.state.steps.values()
    if any(step.kind == "undo" and step.status != "pending" for step in steps):
        # It replays only to learn what is left to undo, even if its code no longer fails.
        context.run.closing = Halt("failed", "step_failed", "The run failed, and was being undone.")
    if not context.run.closing:
        survey(context)
    try:
        result = _execute(context, (context.plan,))
    except (Waiting, StepFailed):
        context.scope.check()  # a cancel outranks both
        raise
    if context.run.closing and context.run.closing.status == "failed":
        raise context.run.closing
    return result


def _execute(context: Context, callers: "Callers", branch: "BranchState | None" = None) -> Any:
    spec = context.plan.spec
    if not spec.verify:
        if spec.setup:
            from loopctl.loop.setup import set_up

            set_up(context)
        from loopctl.run.execute_graph import run_graph

        return run_graph(_execute, context, callers, branch)
    if spec.tasks:
        from loopctl.loop.tasks import run_tasks

        return run_tasks(context)
    from loopctl.agents import team
    from loopctl.loop import run_loop

    if not spec.graph:
        return run_loop(context, team.work)
    from loopctl.run.execute_graph import run_graph

    result = None

    def graph_work(context: Context, briefing: str) -> team.Report:
        nonlocal result
        result = run_graph(_execute, context, callers, None, briefing)
        return team.Report("" if result is None else as_text(result), [])

    run_loop(context, graph_work)
    return result
