"""Running the tool calls in a model's reply, each as a step."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby

from loopctl import events as e
from loopctl.agents.messages import ToolCall, ToolResult
from loopctl.agents.tools.base import Tool, ToolError
from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import step
from loopctl.process.secrets import mask, masked_line
from loopctl.process.secrets.known import known

NOT_REPEATED = (
    "The run was interrupted during this call, which may or may not have had its effect. "
    "It was not repeated. Find out before you call it again."
)


def by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """A later tool replaces an earlier one of its name."""
    return {tool.definition.name: tool for tool in tools}


class Toolbox:
    def __init__(self, tools: dict[str, Tool]) -> None:
        self.tools = tools

    def use(self, turn: Context, calls: list[ToolCall]) -> list[ToolResult]:
        """The results, in the order of the calls. The step of the Nth call is `turn`/N."""

        def is_concurrent(numbered: tuple[int, ToolCall]) -> bool:
            tool = self.tools.get(numbered[1].name)
            return bool(tool and tool.concurrent)

        results: list[ToolResult] = []
        for concurrent, batch in groupby(enumerate(calls, 1), is_concurrent):
            branches = [(str(number), partial(self._step, call)) for number, call in batch]
            if concurrent:
                results += fan_out(turn, branches, len(branches))
            else:
                results += [use(turn.at(name)) for name, use in branches]
        return results

    def _step(self, call: ToolCall, context: Context) -> ToolResult:
        earlier = context.state.steps.get(context.key)
        was_cut_off = earlier is not None and earlier.status != "pending"

        def use(context: Context) -> ToolResult:
            context.show_activity(label(call))
            try:
                return ToolResult(mask(self._invoke(context, call, was_cut_off)) or "(no output)")
            except ToolError as error:
                cause = str(error)
            except OSError as error:
                cause = f"{label(call)}: {error.strerror or error}"
            except ValueError as error:  # a NUL in a path or a command
                cause = f"{label(call)}: {error}"
            return ToolResult(mask(cause), is_error=True)

        return step(context, use, ToolResult, kind="tool", label=label(call))

    def _invoke(self, context: Context, call: ToolCall, was_cut_off: bool) -> str:
        tool = self.tools.get(call.name)
        if tool is None:
            names = ", ".join(self.tools) or "none"
            raise ToolError(f"There is no tool {call.name}. You have: {names}.")
        if not isinstance(call.arguments, dict):
            raise ToolError(f"The arguments of {call.name} must be a JSON object.")
        if not tool.repeatable:
            if was_cut_off:
                raise ToolError(NOT_REPEATED)
            # Synced, so that not even a power cut can hide that the call began.
            context.run.journal.commit(e.Activity(context.key, label(call)))
        with known().during_tool_call("\n".join(map(str, call.arguments.values()))):
            return tool.call(context, call.arguments)


def label(call: ToolCall) -> str:
    """A call in a few words."""
    given = call.arguments if isinstance(call.arguments, dict) else {}
    subject = given.get("path") or given.get("command") or next(iter(given.values()), "")
    return masked_line(f"{call.name} {subject}", 100)
