"""Running a frozen definition: a loop, a graph, or a graph in rounds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, step
from loopctl.errors import StepFailed, UsageError
from loopctl.runs import plan
from loopctl.runs.place import site_for


def execute(
    context: Context, definition: e.Definition, inputs: Mapping[str, Any], depth: int = 0
) -> Any:
    if not context.site.spec.verify:
        return _run_graph(context, definition, inputs, depth)
    from loopctl.agents import team
    from loopctl.loop import run_loop

    def graph_work(context: Context, briefing: str) -> team.Report:
        result = _run_graph(context, definition, inputs, depth, briefing)
        return team.Report("" if result is None else plan.as_text(result), [])

    return run_loop(context, graph_work if definition.graph else team.work)


def _run_graph(
    context: Context,
    definition: e.Definition,
    inputs: Mapping[str, Any],
    depth: int,
    briefing: str = "",
) -> Any:
    from loopctl.graphs import source
    from loopctl.graphs.api import Graph, Host
    from loopctl.graphs.values import explain, to_json

    function = source.load(definition)
    g = Graph(context, Host(partial(_call, definition, depth + 1), briefing))
    try:
        return to_json(function(g, **source.arguments(function, definition.name, inputs)))
    except StepFailed:
        raise
    except (Exception, SystemExit) as error:
        raise StepFailed(context.key or definition.name, explain(error)) from None
    finally:
        if halt := context.branch.halt:  # whatever the graph's code made of it
            raise halt


def _call(
    caller: e.Definition, depth: int, context: Context, name: str, given: dict[str, Any]
) -> Any:
    if depth > plan.DEEPEST_CALL:
        raise StepFailed(context.key, f"calls are nested over {plan.DEEPEST_CALL} deep")
    site = context.site
    try:
        child = caller.children.get(name) or _freeze_now(context, caller, name)
        inputs = plan.inputs_for(child, given)
    except UsageError as error:
        raise StepFailed(context.key, str(error)) from None
    own = site_for(context.run.store, child, inputs, site.directory, site.scratch)
    own = replace(own, snapshots=site.snapshots, protection=site.protection)
    try:
        return execute(replace(context, site=own), child, inputs, depth)
    except StepFailed as failure:
        if failure.reason in ("step_failed", "declined", "expired"):
            raise
        raise StepFailed(
            context.key, f"{name} failed ({failure.reason}). {failure.cause}"
        ) from None


def _freeze_now(context: Context, caller: e.Definition, name: str) -> e.Definition:
    """For a name that the code computes, or a file that an earlier step wrote."""

    def freeze(context: Context) -> e.Definition:
        try:
            request = plan.Request(name, context.site.directory, flags=context.state.created.flags)
            return plan.freeze(request, (Path(caller.entry or ""),))
        except UsageError as error:
            raise Failure(str(error)) from None

    return step(context.at("definition"), freeze, e.Definition, kind="note", args=name)
