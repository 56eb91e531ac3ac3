"""The `shell` tool."""

from loopctl.agents.tools.base import INTEGER, STRING, FunctionTool
from loopctl.engine.context import Context
from loopctl.process.command import excerpt
from loopctl.text import plain

MAX_OUTPUT_BYTES = 10_000
DEFAULT_TIMEOUT_SECONDS = 300


def shell(context: Context, command: str, timeout: int = DEFAULT_TIMEOUT_SECONDS) -> str:
    output = context.shell(command, confined=True, timeout=timeout)
    text, is_whole = excerpt(output.out, MAX_OUTPUT_BYTES)
    lines = [plain(text).rstrip()]
    if not is_whole:
        lines.append(f"[full output: {context.workspace.share(output.out.name, output.out)}]")
    if output.timed_out:
        lines.append(f"[stopped after {timeout} s]")
    elif output.exit_code:
        lines.append(f"[exit code {output.exit_code}]")
    return "\n".join(filter(None, lines))


SHELL = FunctionTool(
    "shell",
    "Run bash. Nothing it starts outlives it. "
    f"`timeout` is in seconds ({DEFAULT_TIMEOUT_SECONDS}).",
    {"command": STRING, "timeout": INTEGER},
    shell,
    optional=("timeout",),
)
