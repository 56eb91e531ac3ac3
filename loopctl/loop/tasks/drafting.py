"""Having an agent write the plan from the goal, for a person to edit and approve."""

import re
from functools import partial

from loopctl import agents
from loopctl.agents.protocol import Task
from loopctl.engine.approvals import CARD_LIFETIME_SECONDS, Approval
from loopctl.engine.authorship import authorship, take_back
from loopctl.engine.context import Context
from loopctl.engine.steps import Failure, step
from loopctl.errors import StepFailed, UsageError
from loopctl.loop.tasks.plan_file import PlanFile
from loopctl.spec import checklist
from loopctl.spec.inputs import fill

MAX_DRAFTS = 2


def draft_plan(context: Context, plan_file: PlanFile) -> None:
    """Return once a person has approved. A plan that has open boxes is shown as it is."""
    text = step(context.at("draft/open"), partial(_unfinished_plan, plan_file), str, kind="note")
    heading = f"{plan_file.name} has open tasks already, so no new ones were drafted."
    if not text:
        heading, text = "These tasks were drafted from the goal.", _ask_for_tasks(context)
        step(context.at("draft/write"), partial(_append, plan_file, text), None, kind="note")
    how = "Once you approve, its open boxes are done, and its `verify:` lines are run."
    if not context.state.created.repo:  # else the file is on a worker
        how += f" You can edit it first: {plan_file.path}"
    here = context.at("approve")
    Approval(
        here, f"{heading} {how}\n\n{text}", [plan_file.name], CARD_LIFETIME_SECONDS, "as edited"
    ).obtain(here)


def _unfinished_plan(plan_file: PlanFile, _: Context) -> str:
    try:
        content = _content(plan_file)
        has_open_boxes = any(box.is_open for box in checklist.parse(content, plan_file.name))
    except UsageError as error:
        raise Failure(str(error)) from None
    return content.decode("utf-8-sig") if has_open_boxes else ""


def _ask_for_tasks(context: Context) -> str:
    spec, prompts = context.plan.spec, context.plan.prompts
    agent = spec.agents[0]
    if not agent.command:
        agent = agent.replace(tools=["read"])
    checks = spec.visible_checks
    request = prompts["draft"].format(checks=checks or "the check")
    prompt = f"{fill(spec.goal, context.plan.inputs).strip()}\n\n{request}"
    before = step(context.at("draft/before"), lambda here: here.snapshot() or "", str, kind="note")
    repair = problem = ""
    for number in range(1, MAX_DRAFTS + 1):
        here = context.at(f"draft/{number}")
        reply = agents.ask(here.at(agent.name), Task(agent, prompt + repair))
        step(here.at("discard"), partial(_discard_edits, before), None, kind="note")
        text = _without_fence(reply.text.strip())
        if not (problem := _problem_with(text)):
            return text
        repair = "\n\n" + prompts["repair"].format(error=problem, reply=text)
    raise StepFailed(context.at("draft").key, f"{agent.name} gave no plan: {problem}")


def _without_fence(text: str) -> str:
    """The list alone, if the model put it in a code block with prose around it."""
    fenced = re.search(r"(?ms)^(`{3,})(?:markdown|md)?\n(.*)\n\1$", text)
    return fenced[2] if fenced and _problem_with(text) else text


def _problem_with(text: str) -> str:
    try:
        boxes = checklist.parse(text.encode(), "the reply")
    except UsageError as error:
        return str(error)
    return "" if any(box.is_open for box in boxes) else "the reply has no open checkbox."


def _discard_edits(before: str, context: Context) -> None:
    """Revert whatever the drafting agent wrote, since nothing has been approved yet."""
    context.snapshot()
    take_back(context, authorship(context, before).own)


def _append(plan_file: PlanFile, text: str, context: Context) -> None:
    old, new = _content(plan_file), f"{text}\n".encode()
    if not old.endswith(new):  # else a crash came after the write
        plan_file.path.parent.mkdir(parents=True, exist_ok=True)
        with plan_file.path.open("ab") as file:
            file.write(b"\n\n" * bool(old) + new)
    assert context.workspace.snapshots
    context.workspace.snapshots.record_too([plan_file.name])
    context.snapshot("run")


def _content(plan_file: PlanFile) -> bytes:
    exists = plan_file.path.exists()
    return checklist.read_plan(plan_file.directory, plan_file.name) if exists else b""
