"""The `shell` tool."""

import os
import shlex
import threading
from pathlib import Path

from loopctl.agents.tools.base import BOOLEAN, INTEGER, STRING, FunctionTool
from loopctl.engine.authorship import only_tools_write, tool_writes
from loopctl.engine.context import Context, Output
from loopctl.process.command import excerpt
from loopctl.process.secrets import mask
from loopctl.scope import TICK, Interrupted
from loopctl.text import clip, plain

MAX_OUTPUT_BYTES = 10_000
DEFAULT_TIMEOUT_SECONDS = 300
START_SECONDS = 2  # for a command in the background to start listening, or to fail
VIRTUAL_ENVIRONMENTS = (".venv", "venv")
# Nobody is there to type. With an editor that changes nothing, `git commit` fails at once.
UNATTENDED = dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "EDITOR", "VISUAL"), "true") | {
    "GIT_TERMINAL_PROMPT": "0"
}


def shell(
    context: Context,
    command: str,
    timeout: int = DEFAULT_TIMEOUT_SECONDS,
    background: bool = False,
) -> str:
    if background:
        return _start_in_background(context, command)
    with tool_writes(context):
        output = context.shell(command, confined=True, timeout=timeout, env=_variables(context))
    text, is_whole = excerpt(output.out, MAX_OUTPUT_BYTES)
    lines = [plain(text).rstrip()]
    if not is_whole:
        lines.append(f"[full output: {context.workspace.share(output.out.name, output.out)}]")
    if output.timed_out:
        lines.append(f"[stopped after {timeout} s]")
    elif output.exit_code:
        lines.append(f"[exit code {output.exit_code}]")
    return "\n".join(filter(None, lines))


def virtual_environment(directory: Path) -> Path | None:
    """The project's own Python environment, if it has one."""
    folders = (directory / name for name in VIRTUAL_ENVIRONMENTS)
    return next((folder for folder in folders if os.path.isdir(folder / "bin")), None)


def _variables(context: Context) -> dict[str, str]:
    variables = dict(UNATTENDED)
    if folder := virtual_environment(context.workspace.directory):
        path = context.workspace.environment(confined=True).get("PATH", os.defpath)
        variables |= {"VIRTUAL_ENV": str(folder), "PATH": f"{folder / 'bin'}{os.pathsep}{path}"}
    return variables


def _start_in_background(context: Context, command: str) -> str:
    """Leave a command running until the agent's task ends."""
    log = context.workspace.share(f"{context.file_stem()}.log", "")
    # `wait` keeps alive what the command itself puts in the background.
    script = f"exec >>{shlex.quote(str(log))} 2>&1; trap wait EXIT; eval {shlex.quote(command)}"
    # The log is opened first, as the command could put a link in its place.
    with log.open("rb") as file, tool_writes(context):
        job = _Job(context, script)
        for _ in range(int(START_SECONDS / TICK)):
            context.scope.check()
            job.thread.join(TICK)
        text = mask(file.read(10 * MAX_OUTPUT_BYTES).decode(errors="replace"))
    if job.error:
        raise job.error
    if job.output:
        status = f"[exit code {job.output.exit_code}]"
    else:
        status = f"[running until you finish; output: {log}]"
    return f"{plain(clip(text, MAX_OUTPUT_BYTES)).rstrip()}\n{status}".lstrip()


class _Job:
    """A command in a thread of its own, which is ended when the context's scope is left."""

    def __init__(self, context: Context, script: str) -> None:
        self.context = context.within(None)
        self.output: Output | None = None
        self.error: BaseException | None = None
        self.thread = threading.Thread(target=self._work, args=(script,), daemon=True)
        context.scope.at_exit(self._end)
        self.thread.start()

    def _work(self, script: str) -> None:
        try:
            with only_tools_write(self.context, has_servers=True):
                variables = _variables(self.context)
                self.output = self.context.shell(script, confined=True, env=variables)
        except BaseException as error:
            self.error = error

    def _end(self) -> None:
        self.context.scope.stop(Interrupted(self.context.scope, "the task has ended"))
        self.thread.join()


SHELL = FunctionTool(
    "shell",
    f"Run bash. `timeout` is in seconds ({DEFAULT_TIMEOUT_SECONDS}). Nothing it starts outlives "
    "it, so give a server `background`, which leaves it running until you finish.",
    {"command": STRING, "timeout": INTEGER, "background": BOOLEAN},
    shell,
    optional=("timeout", "background"),
)
