"""Agents: one bounded task at a time, on any back end."""

import importlib
from dataclasses import replace
from typing import cast

from loopctl.agents.protocol import LONGEST_REPLY, Backend, Reply, Task
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.scope import Interrupted
from loopctl.spec.model import Agent
from loopctl.spec.units import format_duration
from loopctl.text import clip

BACKENDS = {
    "anthropic": "builtin",
    "bedrock": "builtin",
    "vertex": "builtin",
    "claude": "programs",
    "codex": "programs",
    "gemini": "programs",
    "opencode": "programs",
    "command": "command",
}


def backend(agent: Agent) -> Backend:
    return cast(Backend, importlib.import_module(f"{__name__}.{BACKENDS[agent.backend]}"))


def is_builtin(agent: Agent) -> bool:
    return BACKENDS[agent.backend] == "builtin"


def ask(context: Context, task: Task, args: object = None) -> Reply:
    """Have an agent do a task, as the step `context.key`."""
    return step(
        context,
        lambda _: perform(context, task),
        Reply,
        kind="agent",
        label=task.agent.name,
        args=args,
    )


def perform(context: Context, task: Task) -> Reply:
    agent = task.agent
    if context.site.spec.workspace == "none":
        tools = [tool for tool in agent.tools or () if tool.startswith("web_")]
        agent = agent.model_copy(update={"tools": tools})
    # Recorded, so that a resumed conversation opens with the very same words.
    prompt: str = step(context.at("prompt"), lambda _: task.prompt, str, kind="prompt")
    with context.seat():
        timed = context.within(agent.timeout)
        try:
            reply = backend(agent).work(timed, replace(task, agent=agent, prompt=prompt))
        except Interrupted as interrupted:
            if interrupted.scope is not timed.scope:
                raise
            return Reply("", "timeout", f"timed out after {format_duration(agent.timeout)}")
    reply.text = clip(reply.text, LONGEST_REPLY)
    return reply
