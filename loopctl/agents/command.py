"""Any program as an agent: the prompt is its stdin, and its stdout is the reply."""

import shutil
import time

from loopctl.agents.messages import with_role
from loopctl.agents.protocol import MAX_REPLY_BYTES, Reply, Task
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.process import syntax
from loopctl.process.command import Capture, excerpt
from loopctl.process.secrets import mask
from loopctl.spec.model import Agent
from loopctl.text import one_line

CANNOT_START = (126, 127)  # the shell's codes for "not executable" and "not found"


def problem(agent: Agent) -> str | None:
    return None  # only the shell can tell what a command line will start


def work(context: Context, task: Task) -> Reply:
    command = task.agent.command or ""
    last_shown = 0.0

    def show(line: bytes) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown > 1 and line.strip():
            last_shown = time.monotonic()
            words = line[:1000].decode(errors="replace")
            context.show_activity(mask(words))
            context.show_words(words)

    stdout = Capture(MAX_REPLY_BYTES - 100)
    output = context.shell(
        command,
        stdin=full_prompt(task),
        env={"LOOPCTL_AGENT": task.agent.name},
        split=True,
        on_line=show,
        captures=(stdout, None),
    )
    if output.exit_code == 0:
        return Reply(stdout.text)
    assert output.err
    errors = excerpt(output.err, 2000)[0].strip().rpartition("\n")[2]
    program = next((words[0] for words in syntax.calls(command)), "")
    found = shutil.which(context.workspace.directory / program if "/" in program else program)
    if output.exit_code in CANNOT_START and f"{program}: " in errors and not found:
        message = f"The agent {task.agent.name} cannot start: {one_line(errors, 300)}"
        raise Halt("error", "agent_unavailable", message, context.key)
    cause = f": {one_line(errors, 200)}" if errors else ""
    return Reply(stdout.text, "crashed", f"exited with code {output.exit_code}{cause}")


def full_prompt(task: Task) -> str:
    """The task for a program that has no separate place for a role."""
    return mask(with_role(task.agent.role, task.prompt))
