"""Working through a plan: a loop for each open checkbox, and then the check on the whole.

The journal says how each task stands, so a resumed run replays only the loops that are unfinished.
"""

from functools import partial

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.fanout import fan_out
from loopctl.engine.keys import parent
from loopctl.engine.steps import Waiting, step
from loopctl.engine.tasks import PlannedTask
from loopctl.errors import Halt, UsageError
from loopctl.loop.checks import CheckRun, run_checks
from loopctl.loop.history import GaveUp
from loopctl.loop.setup import set_up
from loopctl.loop.tasks.drafting import draft_plan
from loopctl.loop.tasks.final import check_the_whole
from loopctl.loop.tasks.plan_file import PlanFile
from loopctl.loop.tasks.runner import TaskRunner
from loopctl.text import count, one_line, summarize_names


def run_tasks(context: Context) -> str:
    """Return a line for each task, or raise for those that are left."""
    settings = context.plan.spec.tasks
    assert settings
    plan_file = PlanFile(context.workspace.directory, settings.file)
    set_up(context)
    step(context.at("baseline"), _run_baseline, CheckRun, kind="check")
    if settings.draft:
        draft_plan(context, plan_file)
    step(context.at("tasks"), partial(_read, context, plan_file), None, kind="note")
    tasks = _tasks_of(context)
    runner = TaskRunner(context, plan_file)
    for task in tasks:
        if task.progress.place == "directory":
            runner.in_directory(task)
    if settings.at_once > 1:
        branches = [(t.key, partial(runner.in_copy, t)) for t in tasks if not t.listed.parts]
        fan_out(context, branches, settings.at_once)
    while due := [task for task in tasks if runner.is_due(task)]:
        for task in due:
            runner.in_directory_after_parts(task)
    _stop_unless_all_verified(context, runner, tasks)
    check_the_whole(context, tasks, plan_file)
    return "\n".join(f"- {task.listed.title}" for task in tasks)


def _run_baseline(context: Context) -> CheckRun:
    """Run the check once, so that a broken one stops the run instead of failing every task."""
    if context.is_called:  # a graph has worked since the last snapshot
        context.snapshot("run")
    checked = run_checks(context, "", is_baseline=True)
    context.snapshot("check")
    return checked


def _tasks_of(context: Context) -> list[PlannedTask]:
    """The tasks of this plan. The run may have others, since a graph can call several plans."""
    folder = context.at("task").key
    return [task for key, task in list(context.state.tasks.items()) if parent(key) == folder]


def _read(context: Context, plan_file: PlanFile, here: Context) -> None:
    try:
        listed = plan_file.open_tasks(context.at("task").key)
    except UsageError as error:  # it was readable when the run was planned
        raise Halt("error", "internal", f"{error} Mend it, and resume.", here.key) from None
    context.run.journal.commit(e.TasksRead(listed))
    if not listed:
        context.notice_once(f"Every box in {plan_file.name} is ticked, so only the check is run.")


def _stop_unless_all_verified(
    context: Context, runner: TaskRunner, tasks: list[PlannedTask]
) -> None:
    waiting = [task for task in tasks if task.progress.status == "waiting"]
    if waiting:
        # `tell` resumes only a run that says that it is blocked, while any card can be answered.
        progress = min((task.progress for task in waiting), key=lambda p: p.reason != "blocked")
        raise Waiting(
            progress.reason,
            progress.note,
            progress.waits_at,
            lambda: any(map(runner.is_due, waiting)),
        )
    if left := [task for task in tasks if task.progress.status != "verified"]:
        titles = summarize_names([one_line(task.listed.title, 60) for task in left])
        cause = f"Not done: {len(left):,} of {count(len(tasks), 'task')} ({titles})."
        # The ticks of a worktree's run are on its branch, and not in the user's own plan.
        is_on_branch = context.workspace.delivers_branch and len(left) < len(tasks)
        when = "Once you have taken the finished tasks, a" if is_on_branch else "A"
        raise GaveUp(
            left[0].key, f"{cause} {when} new run picks up at the open boxes.", "tasks_left"
        )
