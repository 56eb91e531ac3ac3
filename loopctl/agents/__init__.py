"""Agents: one bounded task at a time, on any back end."""

import importlib
from dataclasses import replace
from typing import cast

import msgspec

from loopctl.agents.messages import Opening
from loopctl.agents.models import MODELS
from loopctl.agents.opening import with_told
from loopctl.agents.protocol import MAX_REPLY_BYTES, Backend, Reply, Task
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.process.secrets import mask
from loopctl.spec.inputs import fill
from loopctl.spec.model import Agent
from loopctl.spec.units import format_duration
from loopctl.text import clip

DEFAULT_MODELS = {name: api.default_model for name, api in MODELS.items()}


def backend(agent: Agent) -> Backend:
    """The module that runs this agent. It is imported on demand, for the sake of start-up."""
    name = "conversation" if agent.is_builtin else "command" if agent.command else "programs"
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
    """Do a task inside a step of the caller's, within the agent's timeout."""
    agent = task.agent.escalated(context.escalation)
    if context.plan.spec.workspace == "none":
        tools = [tool for tool in agent.tools or () if tool.startswith("web_")]
        agent = agent.replace(tools=tools)
    agent = agent.replace(role=mask(fill(agent.role, context.plan.inputs)))
    task = replace(task, agent=agent)
    if not agent.is_builtin:  # a conversation records its own opening, which holds more

        def compose(here: Context) -> Opening:
            return msgspec.structs.replace(with_told(here, task.prompt), role=agent.role)

        opening: Opening = step(context.at("prompt"), compose, Opening, kind="prompt")
        task = replace(task, prompt=opening.prompt)
    with context.agent_slot():
        context.run.budget.check(context.key)
        _try_other_servers(context, agent)
        timed = context.within(agent.timeout)
        with timed.scope:
            reply = backend(agent).work(timed, task)
            reply.text = clip(reply.text, MAX_REPLY_BYTES)
            return reply
    return Reply("", "timeout", f"timed out after {format_duration(agent.timeout)}")


def _try_other_servers(context: Context, first: Agent) -> None:
    """Before anything is paid for, see that the MCP servers of the other agents start too."""
    if context.state.spent or context.round > 1:
        return
    tried = [{}, first.mcp]
    for agent in context.plan.required_agents():
        if agent.mcp not in tried:
            from loopctl.agents.tools import mcp  # an extra, and slow to import

            with mcp.connected(context, agent.mcp):
                tried.append(agent.mcp)
