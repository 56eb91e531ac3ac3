"""Running a frozen definition: a loop, a graph, or a graph in rounds."""

from dataclasses import replace
from functools import partial
from typing import Any

from loopctl import events as e
from loopctl.agents.orientation import survey
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, Waiting, step
from loopctl.errors import Halt, StepFailed, UsageError
from loopctl.graphs import parameters, source
from loopctl.graphs.actions import calling_step
from loopctl.graphs.api import Graph, GraphRunner
from loopctl.graphs.branch import BranchState
from loopctl.graphs.values import explain, to_json
from loopctl.run import plan
from loopctl.scope import Interrupted
from loopctl.spec.inputs import AS_FLAG, AS_KEYWORD, as_text
from loopctl.spec.plan import Plan

DEFINITION = "definition"  # the step inside a call that freezes what it calls
Callers = tuple[Plan, ...]  # from the run's own plan to the one that is running


def execute(context: Context) -> Any:
    steps = context.state.steps.values()
    if any(step.kind == "undo" and step.status != "pending" for step in steps):
        # It replays only to learn what is left to undo, even if its code no longer fails.
        context.run.closing = Halt("failed", "step_failed", "The run failed, and was being undone.")
    if not context.run.closing:
        survey(context)
    try:
        result = _execute(context, (context.plan,), BranchState())
    except (Waiting, StepFailed):
        context.scope.check()  # a cancel outranks both
        raise
    if context.run.closing and context.run.closing.status == "failed":
        raise context.run.closing
    return result


def _execute(context: Context, callers: Callers, branch: BranchState) -> Any:
    spec = context.plan.spec
    if not spec.verify:
        if spec.setup:
            from loopctl.loop.setup import set_up

            set_up(context)
        return _run_graph(context, callers, branch)
    if spec.tasks:
        from loopctl.loop.tasks import run_tasks

        return run_tasks(context)
    from loopctl.agents import team
    from loopctl.loop import run_loop

    if not spec.graph:
        return run_loop(context, team.work)
    result = None

    def graph_work(context: Context, briefing: str) -> team.Report:
        nonlocal result
        result = _run_graph(context, callers, BranchState(), briefing)
        return team.Report("" if result is None else as_text(result), [])

    run_loop(context, graph_work)
    return result


def _run_graph(
    context: Context,
    callers: Callers,
    branch: BranchState,
    briefing: str = "",
) -> Any:
    definition = context.plan.definition
    try:  # a scheduled run is the first to import its graph
        function = source.load(definition)
        arguments = parameters.convert(function, definition.name, context.plan.arguments, AS_FLAG)
    except UsageError as error:
        raise StepFailed(context.key or definition.name, str(error)) from None
    runner = GraphRunner(partial(_call, callers), partial(_is_loop, callers), briefing)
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
    callers: Callers, context: Context, branch: BranchState, name: str, given: dict[str, Any]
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
        _execute,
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
    """A file that calls itself has its calls frozen once, where it first appears."""
    file = callers[-1].definition.entry
    same_file = (caller for caller in callers if caller.definition.entry == file)
    return next((caller.children[name] for caller in same_file if name in caller.children), None)


def _freeze_now(context: Context, caller: Plan, name: str) -> Plan:
    """For a name that the code computes, or a file that an earlier step wrote."""

    def freeze(context: Context) -> e.Definition:
        request = plan.Request(name, context.workspace.directory, flags=context.state.created.flags)
        try:
            return plan.freeze(request, (caller.definition,))
        except UsageError as error:
            raise Failure(explain(error)) from None

    return Plan.of(step(context.at(DEFINITION), freeze, e.Definition, kind="note", args=name))
