"""Running a graph's function, and freezing what it calls."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, step
from loopctl.errors import Halt, StepFailed, UsageError
from loopctl.graphs import parameters, source
from loopctl.graphs.actions import calling_step
from loopctl.graphs.api import Graph, GraphRunner
from loopctl.graphs.branch import BranchState
from loopctl.graphs.values import explain, to_json
from loopctl.run import plan
from loopctl.scope import Interrupted
from loopctl.spec.inputs import AS_FLAG, AS_KEYWORD
from loopctl.spec.plan import Plan

DEFINITION = "definition"  # the step inside a call that freezes what it calls
Callers = tuple[Plan, ...]  # from the run's own plan to the one that is running
Execute = Callable[[Context, Callers, BranchState], Any]


def run_graph(
    execute: Execute,
    context: Context,
    callers: Callers,
    branch: BranchState | None,
    briefing: str = "",
) -> Any:
    """Run the plan's graph. `execute` runs the loops and graphs that it calls."""
    definition, branch = context.plan.definition, branch or BranchState()
    try:  # a scheduled run is the first to import its graph
        function = source.load(definition)
        arguments = parameters.convert(function, definition.name, context.plan.arguments, AS_FLAG)
    except UsageError as error:
        raise StepFailed(context.key or definition.name, str(error)) from None
    runner = GraphRunner(partial(_call, execute, callers), partial(_is_loop, callers), briefing)
    g = Graph(context, runner, branch)
    try:
        result = to_json(function(g, **arguments))
        for approval in branch.approvals:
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
    execute: Execute,
    callers: Callers,
    context: Context,
    branch: BranchState,
    name: str,
    given: dict[str, Any],
) -> Any:
    if len(callers) > plan.MAX_CALL_DEPTH:
        raise StepFailed(context.key, f"calls are nested over {plan.MAX_CALL_DEPTH} deep")
    try:
        child = _frozen_callee(callers, name) or _freeze_now(context, callers[-1], name)
        called = child.with_inputs(plan.inputs_for(child, given, AS_KEYWORD))
    except UsageError as error:
        raise StepFailed(context.key, explain(error)) from None
    if branch.confinement.is_on(context):
        called = replace(called, confines_checks=True)
    run = partial(
        execute,
        replace(context, plan=called, workspace=context.workspace.running(called), is_called=True),
        (*callers, called),
        branch,
    )
    if child.confines_checks:
        branch.confinement.turn_on()
        branch.confinement.before_agent(context)
    token = calling_step.set(None)  # its steps go under the call, even where a step makes the call
    try:
        if not called.spec.verify or context.state.steps[context.key].status == "done":
            return run()
        with branch.under_approvals(context):
            return run()
    except StepFailed as failure:
        if failure.is_of_one_step:
            raise
        raise StepFailed(
            context.key, f"{name} failed ({failure.reason}). {failure.cause}"
        ) from None
    finally:
        calling_step.reset(token)


def _is_loop(callers: Callers, context: Context, name: str) -> bool:
    called = _frozen_callee(callers, name)
    record = context.state.finished(context.at(DEFINITION).key)
    if called is None and record:
        called = Plan.of(record.value(e.Definition))
    return bool(called and called.spec.verify)


def _frozen_callee(callers: Callers, name: str) -> Plan | None:
    """The stored plan of a called loop or graph, from the nearest caller that has it."""
    file = callers[-1].definition.entry
    same_file = (caller for caller in callers if caller.definition.entry == file)
    return next((caller.children[name] for caller in same_file if name in caller.children), None)


def _freeze_now(context: Context, caller: Plan, name: str) -> Plan:
    """Freeze a callee that was unknown at the start: a computed name, or a new file."""

    def freeze(context: Context) -> e.Definition:
        request = plan.Request(name, context.workspace.directory, flags=context.state.created.flags)
        try:
            return plan.freeze(request, (caller.definition,))
        except UsageError as error:
            raise Failure(explain(error)) from None

    return Plan.of(step(context.at(DEFINITION), freeze, e.Definition, kind="note", args=name))
