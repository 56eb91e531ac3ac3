"""Running a frozen definition: a loop, a graph, or a graph in rounds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, Waiting, step
from loopctl.errors import Halt, StepFailed, UsageError
from loopctl.graphs import source
from loopctl.graphs.actions import running
from loopctl.graphs.api import Graph, Host
from loopctl.graphs.branch import BranchState
from loopctl.graphs.values import explain, to_json
from loopctl.run import plan
from loopctl.scope import Interrupted

Callers = tuple[e.Definition, ...]  # from the run's own definition to the one that is running


def execute(context: Context, definition: e.Definition, inputs: Mapping[str, Any]) -> Any:
    steps = context.state.steps.values()
    if any(step.kind == "undo" and step.status != "pending" for step in steps):
        # It replays only to learn what is left to undo, even if its code no longer fails.
        context.run.closing = Halt("failed", "step_failed", "The run failed, and was being undone.")
    try:
        result = _execute(context, (definition,), inputs, BranchState())
    except (Waiting, StepFailed):
        context.scope.check()  # a cancel outranks both
        raise
    if context.run.closing and context.run.closing.status == "failed":
        raise context.run.closing
    return result


def _execute(
    context: Context, callers: Callers, inputs: Mapping[str, Any], line: BranchState
) -> Any:
    spec = context.plan.spec
    if not spec.verify:
        if spec.setup:
            from loopctl.loop.verify import set_up

            set_up(context)
        return _run_graph(context, callers, inputs, line)
    from loopctl.agents import team
    from loopctl.loop import run_loop

    if not callers[-1].graph:
        return run_loop(context, team.work)
    result = None

    def graph_work(context: Context, briefing: str) -> team.Report:
        nonlocal result
        result = _run_graph(context, callers, inputs, BranchState(), briefing)
        return team.Report("" if result is None else plan.as_text(result), [])

    run_loop(context, graph_work)
    return result


def _run_graph(
    context: Context,
    callers: Callers,
    inputs: Mapping[str, Any],
    line: BranchState,
    briefing: str = "",
) -> Any:
    definition = callers[-1]
    try:  # a scheduled run is the first to import its graph
        function = source.load(definition)
        arguments = source.arguments(function, definition.name, inputs)
    except UsageError as error:
        raise StepFailed(context.key or definition.name, str(error)) from None
    g = Graph(context, Host(partial(_call, callers), briefing), line)
    try:
        result = to_json(function(g, **arguments))
        for approval in line.approvals:
            if approval.is_open and len(callers) == 1:
                approval.confirm(context)
        return result
    except (StepFailed, Halt, Interrupted):
        raise
    except BaseException as error:
        raise StepFailed(context.key or definition.name, explain(error, function)) from None
    finally:
        if halt := context.branch.halt:  # whatever the graph's code made of it
            raise halt


def _call(
    callers: Callers, context: Context, line: BranchState, name: str, given: dict[str, Any]
) -> Any:
    if len(callers) > plan.DEEPEST_CALL:
        raise StepFailed(context.key, f"calls are nested over {plan.DEEPEST_CALL} deep")
    try:
        child = _frozen(callers, name) or _freeze_now(context, callers[-1], name)
        inputs = plan.inputs_for(child, given)
    except UsageError as error:
        cause = explain(error).replace(": add -i ", ": pass ")  # g.call has keywords, not flags
        raise StepFailed(context.key, cause) from None
    called = plan.resolve(child, inputs)
    called = replace(called, confines_checks=called.confines_checks or context.plan.confines_checks)
    run = partial(
        _execute,
        replace(context, plan=called, workspace=context.workspace.running(called), is_called=True),
        (*callers, child),
        inputs,
        line,
    )
    token = running.set(None)  # its steps go under the call, even where a step makes the call
    try:
        if not called.spec.verify or context.state.steps[context.key].status == "done":
            return run()
        with line.acting(context):
            return run()
    except StepFailed as failure:
        if failure.reason in ("step_failed", "declined", "expired"):
            raise
        raise StepFailed(
            context.key, f"{name} failed ({failure.reason}). {failure.cause}"
        ) from None
    finally:
        running.reset(token)


def _frozen(callers: Callers, name: str) -> e.Definition | None:
    """A file that calls itself has its calls frozen once, where it first appears."""
    same_file = (caller for caller in callers if caller.entry == callers[-1].entry)
    return next((caller.children[name] for caller in same_file if name in caller.children), None)


def _freeze_now(context: Context, caller: e.Definition, name: str) -> e.Definition:
    """For a name that the code computes, or a file that an earlier step wrote."""

    def freeze(context: Context) -> e.Definition:
        try:
            request = plan.Request(
                name, context.workspace.directory, flags=context.state.created.flags
            )
            return plan.freeze(request, (caller,))
        except UsageError as error:
            raise Failure(explain(error)) from None

    return step(context.at("definition"), freeze, e.Definition, kind="note", args=name)
