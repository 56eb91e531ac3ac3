"""The built-in agent's tools: how they are described to the model, and how a call is run."""

from collections.abc import Mapping
from typing import Any

from loopctl.agents.builtin import files
from loopctl.agents.builtin.model import WEB_TOKENS, WEB_USES
from loopctl.agents.protocol import Tool, ToolError
from loopctl.engine.context import Context
from loopctl.process.command import excerpt
from loopctl.spec.model import Agent
from loopctl.text import one_line, plain

LONGEST_OUTPUT = 10_000  # bytes
DEFAULT_TIMEOUT = 300

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
_PYTHON_TYPES = {"string": str, "integer": int}


def shell(context: Context, command: str, timeout: int = DEFAULT_TIMEOUT) -> str:
    output = context.shell(command, confined=True, timeout=timeout)
    text, whole = excerpt(output.out, LONGEST_OUTPUT)
    lines = [plain(text).rstrip()]
    if not whole:
        lines.append(f"[full output: {context.workspace.share(output.out.name, output.out)}]")
    if output.timed_out:
        lines.append(f"[stopped after {timeout} s]")
    elif output.exit_code:
        lines.append(f"[exit code {output.exit_code}]")
    return "\n".join(filter(None, lines))


TOOLS = (
    Tool(
        "read",
        "Read a text file, from line `offset` for `limit` lines, or list a folder.",
        {"path": TEXT, "offset": NUMBER, "limit": NUMBER},
        files.read,
        optional=("offset", "limit"),
    ),
    Tool(
        "edit",
        "Replace `old`, which must match exactly once, with `new`.",
        {"path": TEXT, "old": TEXT, "new": TEXT},
        files.edit,
    ),
    Tool("write", "Create or replace a file.", {"path": TEXT, "content": TEXT}, files.write),
    Tool(
        "shell",
        f"Run bash. Nothing it starts outlives it. `timeout` is in seconds ({DEFAULT_TIMEOUT}).",
        {"command": TEXT, "timeout": NUMBER},
        shell,
        optional=("timeout",),
    ),
)
# These versions run on their own, not inside a server-side code sandbox.
WEB_TOOLS: dict[str, dict[str, Any]] = {
    "web_search": {"type": "web_search_20250305"},
    "web_fetch": {"type": "web_fetch_20250910", "max_content_tokens": WEB_TOKENS},
}


def allowed(agent: Agent) -> list[Tool]:
    return [tool for tool in TOOLS if agent.tools is None or tool.name in agent.tools]


def web(agent: Agent) -> list[dict[str, Any]]:
    names = [name for name in WEB_TOOLS if name in (agent.tools or ())]
    return [{"name": name, **WEB_TOOLS[name], "max_uses": WEB_USES} for name in names]


def describe(tool: Tool) -> dict[str, Any]:
    required = [name for name in tool.parameters if name not in tool.optional]
    schema = {"type": "object", "properties": tool.parameters, "required": required}
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def label(call: Mapping[str, Any]) -> str:
    given = call["input"] if isinstance(call["input"], dict) else {}
    subject = given.get("path") or given.get("command") or next(iter(given.values()), "")
    return one_line(f"{call['name']} {subject}", 100)


def invoke(context: Context, tools: Mapping[str, Tool], call: Mapping[str, Any]) -> str:
    tool = tools.get(call["name"])
    if tool is None:
        raise ToolError(f"There is no tool {call['name']}. You have: {', '.join(tools) or 'none'}.")
    given = call["input"] if isinstance(call["input"], dict) else {}
    given = {name: value for name, value in given.items() if value is not None}
    for name, schema in tool.parameters.items():
        if name in given or name not in tool.optional:
            if not isinstance(given.get(name), _PYTHON_TYPES[schema["type"]]):
                raise ToolError(f"{tool.name} needs `{name}`, of type {schema['type']}.")
            if "enum" in schema and given[name] not in schema["enum"]:
                raise ToolError(f"`{name}` must be one of: {', '.join(schema['enum'])}.")
    if unknown := given.keys() - tool.parameters.keys():
        raise ToolError(f"{tool.name} takes {', '.join(tool.parameters)}, not {min(unknown)}.")
    try:
        return tool.run(context, **given)
    except OSError as error:
        raise ToolError(f"{label(call)}: {error.strerror or error}") from None
    except ValueError as error:  # a NUL in a path or a command
        raise ToolError(f"{label(call)}: {error}") from None
