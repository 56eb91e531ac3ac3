"""How the agents of a team share one round's work."""

from typing import NamedTuple

from loopctl.agents import ask
from loopctl.agents.protocol import Task
from loopctl.engine.context import Context


class Report(NamedTuple):
    text: str  # the team's reply
    notes: list[str]  # what went wrong along the way, a sentence each


def work(context: Context, prompt: str) -> Report:
    text, notes = "", []
    for agent in context.site.spec.agents:
        reply = ask(context.at(agent.name), Task(agent, prompt))
        text = reply.text
        notes += [f"{agent.name} {reply.note}."] if reply.note else []
    return Report(text, notes)
