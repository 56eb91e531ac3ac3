"""A task's objective: pass the check, knowing what the plan is for and what has been done."""

from collections.abc import Iterator

from loopctl.engine.context import Context
from loopctl.engine.tasks import PlannedTask
from loopctl.loop.history import GaveUp
from loopctl.loop.objectives.passing import PassTheCheck
from loopctl.text import count, one_line, summarize_names

RECALLED_TASKS = 8  # so that a task costs no more in a long plan than in a short one
MAX_RECALLED_CHARS = 400


class FinishTheTask(PassTheCheck):
    def instructions(self, context: Context) -> Iterator[str]:
        assert context.task and context.plan.spec.tasks
        tasks, prompts = context.state.tasks, context.plan.prompts
        task = tasks[context.task.key]
        lines = [prompts["task"].format(file=context.plan.spec.tasks.file)]
        if context.task.goal:
            lines.append(f"What the whole plan is for: {context.task.goal}")
        if task.listed.within:
            above = (one_line(title, 200) for title in task.listed.within)
            lines.append(f"It stands under: {' > '.join(above)}")
        if task.listed.parts:
            lines.append(prompts["task_parts"])
        yield "\n".join(lines)
        if done := list(tasks.verified):
            latest = ", the latest last" if len(done) <= RECALLED_TASKS else ", of which the latest"
            heading = f"Done so far in this run: {count(len(done), 'task')}{latest}:"
            yield "\n".join([heading, *map(_recalled, done[-RECALLED_TASKS:])])
        yield from super().instructions(context)

    def ends_at(self, context: Context, limit: GaveUp) -> bool:
        raise limit  # no best round is left, since the whole task is taken out


def _recalled(task: PlannedTask) -> str:
    changed = one_line(summarize_names(task.progress.changed), 200) or "no file"
    words = one_line(task.progress.words, MAX_RECALLED_CHARS)
    return f"- {one_line(task.listed.title, 200)} (changed {changed}). {words}".rstrip()
