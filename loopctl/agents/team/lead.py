"""The first agent hands tasks to the others: by a tool if it is built in, or else by a plan."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, groupby
from typing import Any

from loopctl.agents import ask
from loopctl.agents.messages import Turn
from loopctl.agents.protocol import Reply, Task
from loopctl.agents.structured import output_schema, parse
from loopctl.agents.team.together import MemberResult, together
from loopctl.agents.tools.base import FunctionTool, ToolError
from loopctl.engine import keys
from loopctl.engine.context import Context
from loopctl.spec.inputs import fill
from loopctl.text import clip, one_line

MAX_PLANS = 4  # in one round, the refused ones included
MAX_TASKS = 50  # in one plan
MAX_REPORTS_BYTES = 60_000
DELEGATE_DESCRIPTION = (
    "Hand a task to a member, and get its report. Calls in one reply run at the same "
    "time, so give them different parts of the code."
)


def lead(context: Context, prompt: str) -> tuple[Reply, list[str]]:
    """The lead's last reply, and notes on how it led."""
    team = _Team(context, prompt)
    if not team.lead.is_builtin:
        return _by_plan(team)
    task = Task(team.lead, team.introduction(), extra_tools=[_Delegation(team).tool])
    return ask(context.at(team.lead.name), task), []


class _Team:
    def __init__(self, context: Context, prompt: str) -> None:
        self.context = context
        self.prompt = prompt
        self.lead, *others = context.plan.spec.agents
        self.members = {agent.name: agent for agent in others}
        self.fields: dict[str, dict[str, Any]] = {
            "agent": {"type": "string", "enum": list(self.members)},
            "task": {"type": "string"},
        }

    def introduction(self) -> str:
        context = self.context
        roles = {
            name: one_line(fill(agent.role, context.plan.inputs), 400)
            for name, agent in self.members.items()
        }
        members = "\n".join(
            f"- {name}: {role}" if role else f"- {name}" for name, role in roles.items()
        )
        return f"{self.prompt}\n\n{context.plan.prompts['lead'].format(members=members)}"

    def task(self, agent: str, task: str) -> Task:
        part = self.context.plan.prompts["member"].format(lead=self.lead.name, task=task)
        return Task(self.members[agent], f"{self.prompt}\n\n{part}")


class _Delegation:
    """The `delegate` tool. Calls that run at once are done as one job, by the first to arrive."""

    def __init__(self, team: _Team) -> None:
        self.team = team
        self.lock = threading.Lock()
        self.done: dict[str, MemberResult] = {}  # by the key of the call
        self.stop: BaseException | None = None
        self.tool = FunctionTool(
            "delegate", DELEGATE_DESCRIPTION, team.fields, self.call, concurrent=True
        )

    def call(self, context: Context, /, **_: str) -> str:
        with self.lock:
            if self.stop:
                raise self.stop
            if context.key not in self.done:
                try:
                    self.run_batch(context)
                except BaseException as stop:
                    self.stop = stop
                    raise
            return self.done[context.key].report()

    def run_batch(self, context: Context) -> None:
        turn = keys.parent(context.key)
        tasks = self.batch_of(context, turn)
        key = f"{turn}/team-{keys.name(next(iter(tasks)))}"
        with _waiting_for_members(context):  # members answer to the run, not to the lead's timeout
            here = replace(context, key=key, scope=self.team.context.scope)
            self.done |= zip(tasks, together(here, list(tasks.values())), strict=True)

    def batch_of(self, context: Context, turn: str) -> dict[str, Task]:
        """The valid `delegate` calls that stand next to this one in the model's reply."""
        calls = enumerate(context.state.steps[turn].value(Turn).calls, 1)
        for _, row in groupby(calls, lambda call: call[1].name == "delegate"):
            inputs = {f"{turn}/{index}": call.arguments for index, call in row}
            if context.key in inputs:
                break
        tasks = {}
        for key, given in inputs.items():
            if isinstance(given, dict):
                with suppress(ToolError):  # that call's own step reports it
                    tasks[key] = self.team.task(**self.tool.validate(given))
        return tasks


@contextmanager
def _waiting_for_members(context: Context) -> Iterator[None]:
    """Free the lead's place among `max_agents`, and stop its timeout, while its members work."""
    began = time.monotonic()
    context.run.agent_slots.release()
    try:
        yield
    finally:
        context.run.agent_slots.acquire()
        context.scope.extend(time.monotonic() - began)


def _by_plan(team: _Team) -> tuple[Reply, list[str]]:
    context, name, prompts = team.context, team.lead.name, team.context.plan.prompts
    notes: list[str] = []
    reports: list[str] = []
    complaint, last_plan, is_last = "", None, False
    for number in count(1):
        reported = clip("\n\n".join(reports), MAX_REPORTS_BYTES)
        parts = [
            team.introduction(),
            prompts["reports"].format(reports=reported) if reported else "",
            prompts["last_word" if is_last else "plan"],
            complaint,
        ]
        here = context.at(name if number == 1 else f"{name}+{number}")
        reply = ask(here, Task(team.lead, "\n\n".join(filter(None, parts))))
        if reply.ending != "done" or not re.search(r'\{\s*"tasks"\s*:', reply.text):
            break  # it did the work itself, or has heard enough
        if is_last:
            notes.append(f"{name} gave a plan after the round's last, which was not carried out.")
            break
        complaint, is_last = "", number >= MAX_PLANS
        try:
            plan = _read_plan(team, reply.text)
        except ValueError as error:
            cause = one_line(str(error), 300)
            notes.append(f"A plan by {name} was refused: {cause}.")
            complaint = prompts["repair"].format(error=cause, reply=clip(reply.text, 4000))
            continue
        if not plan:
            break
        if plan == last_plan:  # paying for the same tasks again would get the same reports
            is_last = True
            continue
        last_plan = plan
        done = together(context.at(f"plan/{number}"), [team.task(**task) for task in plan])
        for task, each in zip(plan, done, strict=True):
            reports.append(f"{each.name}, on: {one_line(task['task'], 300)}\n{each.report()}")
    return reply, notes


def _read_plan(team: _Team, text: str) -> list[dict[str, str]]:
    task = {
        "type": "object",
        "properties": team.fields,
        "required": list(team.fields),
        "additionalProperties": False,
    }
    tasks = {"type": "array", "items": task, "maxItems": MAX_TASKS}
    shape = output_schema({"type": "object", "properties": {"tasks": tasks}, "required": ["tasks"]})
    plan: list[dict[str, str]] = parse(text, shape)["tasks"]
    return plan
