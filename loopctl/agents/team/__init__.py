"""How the agents of a team share one round's work. A race needs the check: see loop/race.py."""

from itertools import pairwise
from typing import NamedTuple

from loopctl.agents import ask
from loopctl.agents.protocol import Reply, Task
from loopctl.engine.context import Context
from loopctl.text import clip

MAX_HAND_OVER_BYTES = 32_000


class Report(NamedTuple):
    text: str  # the team's reply
    notes: list[str]  # what went wrong along the way, a sentence each


def work(context: Context, prompt: str) -> Report:
    spec = context.plan.spec
    if spec.team == "sequence" or len(spec.agents) == 1:
        report = _sequence(context, prompt)
    elif spec.team == "parallel":
        report = _parallel(context, prompt)
    else:
        from loopctl.agents.team.lead import lead

        report = Report(*lead(context, prompt))
    return Report(report.text, [*troubles(context), *report.notes])


def troubles(context: Context) -> list[str]:
    """What went wrong for members. It is read from the journal, as a replay skips their code."""
    notes = []
    for step in sorted(context.state.under(context.key), key=lambda step: step.key):
        is_reply = step.kind == "agent" or (step.kind == "note" and step.key.endswith("/merge"))
        if is_reply and step.status == "done" and (note := step.value(Reply).note):
            notes.append(f"{step.label} {note}.")
    return list(dict.fromkeys(notes))


def _sequence(context: Context, prompt: str) -> Report:
    agents = context.plan.spec.agents
    reply = ask(context.at(agents[0].name), Task(agents[0], prompt))
    for before, agent in pairwise(agents):
        said = clip(reply.text.strip(), MAX_HAND_OVER_BYTES)
        said += f"\n[{before.name} {reply.note}.]" if reply.note else ""
        hand_over = context.plan.prompts["after"].format(name=before.name, reply=said)
        reply = ask(context.at(agent.name), Task(agent, f"{prompt}\n\n{hand_over}"))
    return Report(reply.text, [])


def _parallel(context: Context, prompt: str) -> Report:
    from loopctl.agents.team.together import together

    agents = context.plan.spec.agents
    done = together(context.at("parallel"), [Task(agent, prompt) for agent in agents])
    replies = (f"## {each.name}\n\n{text}" for each in done if (text := each.reply.text.strip()))
    return Report("\n\n".join(replies), [])
