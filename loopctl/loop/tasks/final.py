"""The check on the whole, once every task is verified."""

from dataclasses import replace
from functools import partial

from loopctl import events as e
from loopctl.check.run import run_check
from loopctl.engine.approvals import CARD_LIFETIME_SECONDS, Approval
from loopctl.engine.context import Context
from loopctl.engine.steps import group, step
from loopctl.engine.tasks import PlannedTask
from loopctl.errors import Declined, Expired
from loopctl.loop.checker import Checker
from loopctl.loop.history import GaveUp, History
from loopctl.loop.objectives.passing import PassTheCheck
from loopctl.loop.rules import disputed_failures
from loopctl.loop.tasks.loops import TITLE_VARIABLE
from loopctl.loop.tasks.overwritten import overwritten_tasks
from loopctl.loop.tasks.plan_file import PlanFile
from loopctl.spec.model import Check
from loopctl.text import one_line, summarize_names
from loopctl.workspace.git import summarize_paths

BROKEN_TASKS_QUESTION = (
    "Every task passed, and so does the check on the whole, but later tasks broke these tasks' own "
    "checks, or took their changes back. Approve if that was meant."
)
DROPPED_QUESTION = "Every task passed. Approve if the check on the whole may pass like this."


def check_the_whole(context: Context, tasks: list[PlannedTask], plan_file: PlanFile) -> None:
    """Run the check on all tasks' work together, and raise GaveUp unless it passes."""
    spec = context.plan.spec.replace(if_passing="skip")
    here = replace(context.at("final"), plan=replace(context.plan, spec=spec), is_called=True)
    if failure := step(here, partial(_judge, tasks, plan_file), str, kind="note"):
        raise GaveUp(here.key, failure, "tasks_left")


def _judge(tasks: list[PlannedTask], plan_file: PlanFile, context: Context) -> str:
    """Why the check on the whole fails. Empty if it passes."""
    # `undo` or `git checkout`, while the run was stopped, takes a task's tick along with its work.
    if reopened := plan_file.still_open([task.listed for task in tasks]):
        titles = summarize_names([one_line(task.title, 60) for task in reopened])
        return f"These tasks passed, but their boxes are open now: {titles}. A new run does them."
    checks = context.at("check")
    if earlier := [each.key for each in context.state.under(checks.key)]:
        context.run.journal.commit(e.StepsReset(earlier))  # the files may have changed since
    context.snapshot()
    with group(checks, "task"):
        checker = Checker(checks)
        objective = PassTheCheck(checks, checker, History(checks, checker.baseline))
        allowed = checker.baseline.with_disputes_allowed()
        dropped = disputed_failures(context.plan.spec.verify, allowed) if allowed.passed else []
        if not (dropped or objective.is_met_before_work()):
            return _failure(checker)
        find_broken = partial(_broken_tasks, tasks, plan_file)
        broken = step(checks.at("own"), find_broken, list[str], kind="note")
    lines = [f"{doubt.sentence}." for doubt in dropped]
    if lines and not _is_approved(context.at("dropped"), DROPPED_QUESTION, lines):
        return _failure(checker)
    if broken and not _is_approved(context.at("approve"), BROKEN_TASKS_QUESTION, broken):
        return "\n".join(["Later tasks undid these:", *broken])
    return ""


def _is_approved(context: Context, question: str, reasons: list[str]) -> bool:
    card = "\n".join([question, "", *reasons])
    try:
        Approval(context, card, [], CARD_LIFETIME_SECONDS).obtain(context)
    except (Declined, Expired):
        return False
    return True


def _failure(checker: Checker) -> str:
    if checker.baseline.passed:
        names = summarize_names(sorted(checker.start.inherited)) or "installed dependencies"
        return f"The check passes only with what an earlier run left unverified: {names}."
    commands = (each.command for each in checker.baseline.failing)
    names = summarize_names([f"`{x}`" if x else "a hidden one" for x in commands])
    return f"Every box is ticked, but the check fails on the whole: {names}."


def _broken_tasks(tasks: list[PlannedTask], plan_file: PlanFile, context: Context) -> list[str]:
    """The tasks whose changes were taken back, or whose own checks fail now."""
    own = set(tasks)  # a graph may call several plans
    verified = [task for task in context.state.tasks.verified if task in own]
    lines = [
        f"- {one_line(task.listed.title)}: reverted in {summarize_paths(paths)}"
        for task, paths in overwritten_tasks(context.workspace.archive, verified, plan_file.name)
    ]
    for listed in (task.listed for task in tasks):
        for command in listed.checks:
            variables = {TITLE_VARIABLE: listed.title}
            confined = context.plan.confines_checks
            if not run_check(context, Check(run=command), confined=confined, env=variables).passed:
                lines.append(f"- {one_line(listed.title)}: `{one_line(command, 200)}`")
    context.snapshot("check")
    return lines
