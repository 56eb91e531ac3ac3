"""Members at work at the same time. Each edits its own copy, so none can overwrite another."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import get_args

import msgspec

from loopctl.agents import ask
from loopctl.agents.protocol import Reply, Task
from loopctl.agents.team.own_copy import OwnCopy, discard, folder_for
from loopctl.agents.tools import has_local_servers
from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.steps import step
from loopctl.spec.model import Agent, WebToolName
from loopctl.text import clip

MAX_REPORT_BYTES = 12_000


class MemberResult(msgspec.Struct):
    name: str
    reply: Reply
    merged: Reply | None = None  # if it worked in a copy

    def report(self) -> str:
        """What a lead is told."""
        lines = [clip(self.reply.text.strip(), MAX_REPORT_BYTES) or "(no reply)"]
        notes = [self.reply.note, self.merged.note if self.merged else ""]
        lines += [f"[{self.name} {note}.]" for note in notes if note]
        return "\n".join(lines + ([self.merged.text] if self.merged else []))


def together(context: Context, tasks: Sequence[Task]) -> list[MemberResult]:
    """Do the tasks, `max_agents` at a time, then merge their edits in the order given."""
    done: list[MemberResult] = step(context, partial(_work, tasks), list[MemberResult], kind="note")
    discard(folder_for(context))
    return done


def _work(tasks: Sequence[Task], context: Context) -> list[MemberResult]:
    writers = sum(_can_write(task.agent) for task in tasks)
    needs_copies = context.workspace.snapshots is not None and writers > 1
    copies: dict[str, OwnCopy] = {}

    def member(task: Task, context: Context) -> MemberResult:
        if not (needs_copies and _can_write(task.agent)):
            return MemberResult(task.agent.name, ask(context, task))
        copy = copies[context.key] = OwnCopy(context, folder, task.agent.name)
        return MemberResult(task.agent.name, copy.ask(task))

    folder, names = folder_for(context), _step_names(tasks)
    branches = [(name, partial(member, task)) for name, task in zip(names, tasks, strict=True)]
    done = fan_out(context, branches, context.plan.spec.max_agents)
    for name, each in zip(names, done, strict=True):
        if copy := copies.get(context.at(name).key):
            each.merged = copy.merge(context.at(name))
    return done


def _can_write(agent: Agent) -> bool:
    if agent.tools is None or has_local_servers(agent):
        return True
    return not {"read", *get_args(WebToolName)}.issuperset(agent.tools)


def _step_names(tasks: Sequence[Task]) -> list[str]:
    """A step name for each task. A member's second task is `unit+2`."""
    seen: Counter[str] = Counter()
    names = []
    for task in tasks:
        name = task.agent.name
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}+{seen[name]}")
    return names
