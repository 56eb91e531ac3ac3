"""Agents: one bounded task at a time, on any back end."""

import importlib
from dataclasses import replace
from typing import cast

from loopctl.agents.protocol import LONGEST_REPLY, Backend, Reply, Task
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.spec.inputs import fill
from loopctl.spec.model import Agent
from loopctl.spec.units import format_duration
from loopctl.text import clip

DEFAULT_MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "bedrock": "global.anthropic.claude-sonnet-5-6",
    "vertex": "claude-sonnet-5-6",
}


def backend(agent: Agent) -> Backend:
    name = "builtin" if agent.is_builtin else "command" if agent.command else "programs"
    return cast(Backend, importlib.import_module(f"{__name__}.{name}"))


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
    if context.plan.spec.workspace == "none":
        tools = [tool for tool in agent.tools or () if tool.startswith("web_")]
        agent = agent.model_copy(update={"tools": tools})
    agent = agent.model_copy(update={"role": fill(agent.role, context.plan.inputs)})
    # Recorded, so that a resumed conversation opens with the very same words.
    prompt: str = step(context.at("prompt"), lambda _: task.prompt, str, kind="prompt")
    with context.seat():
        context.run.budget.check(context.key)
        timed = context.within(agent.timeout)
        with timed.scope:
            reply = backend(agent).work(timed, replace(task, agent=agent, prompt=prompt))
            reply.text = clip(reply.text, LONGEST_REPLY)
            return reply
    return Reply("", "timeout", f"timed out after {format_duration(agent.timeout)}")
