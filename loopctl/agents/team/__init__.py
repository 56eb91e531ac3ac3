"""How the agents of a team share one round's work. A race needs the check: see loop/race.py."""

from collections.abc import Mapping, Sequence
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
    unfinished: str = ""  # the agents that crashed, timed out, refused or ran out of turns
    refusal: str = ""  # what a model said of why it refused


NO_REPORT = Report("", [])  # for judging files that no agent has worked on


def report_of(text: str, replies: Mapping[str, Reply], notes: Sequence[str] = ()) -> Report:
    """A team's report. `replies` are those of the agents that answer for the round, by name."""
    unfinished = [name for name, reply in replies.items() if reply.ending != "done"]
    refusals = (f"{name} {x.note}." for name, x in replies.items() if x.ending == "refused")
    return Report(text, list(notes), " and ".join(unfinished), next(refusals, ""))


def work(context: Context, prompt: str) -> Report:
    spec = context.plan.spec
    if spec.team == "sequence" or len(spec.agents) == 1:
        report = _sequence(context, prompt)
    elif spec.team == "parallel":
        report = _parallel(context, prompt)
    else:
        from loopctl.agents.team.lead import lead

        reply, notes = lead(context, prompt)
        report = report_of(reply.text, {spec.agents[0].name: reply}, notes)
    return report._replace(notes=[*member_notes(context), *report.notes])


def member_notes(context: Context) -> list[str]:
    """What went wrong for members. It is read from the journal, as a replay skips their code."""
    notes = []
    for step in sorted(context.state.under(context.key), key=lambda step: step.key):
        is_reply = step.kind in ("agent", "merge")
        if is_reply and step.status == "done" and (note := step.value(Reply).note):
            notes.append(f"{step.label} {note}.")
    return list(dict.fromkeys(notes))


def _sequence(context: Context, prompt: str) -> Report:
    agents = context.plan.spec.agents
    reply = ask(context.at(agents[0].name), Task(agents[0], prompt))
    replies = {agents[0].name: reply}
    for before, agent in pairwise(agents):
        said = clip(reply.text.strip(), MAX_HAND_OVER_BYTES)
        said += f"\n[{before.name} {reply.note}.]" if reply.note else ""
        hand_over = context.plan.prompts["after"].format(name=before.name, reply=said)
        reply = replies[agent.name] = ask(
            context.at(agent.name), Task(agent, f"{prompt}\n\n{hand_over}")
        )
    return report_of(reply.text, replies)


def _parallel(context: Context, prompt: str) -> Report:
    from loopctl.agents.team.together import together

    agents = context.plan.spec.agents
    done = together(context.at("parallel"), [Task(agent, prompt) for agent in agents])
    replies = (f"## {each.name}\n\n{text}" for each in done if (text := each.reply.text.strip()))
    return report_of("\n\n".join(replies), {each.name: each.reply for each in done})
