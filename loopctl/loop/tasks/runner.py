"""Moving a task on: into the directory or a copy, through its loop, and out again."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from loopctl import events as e
from loopctl.agents import team
from loopctl.engine.context import Context
from loopctl.engine.steps import Waiting, abandon_inside, step
from loopctl.engine.tasks import PlannedTask
from loopctl.errors import Halt, StepFailed, UsageError
from loopctl.loop.tasks.changes import as_trees, bring_in, own_changes, take_out
from loopctl.loop.tasks.loops import Passed, loop_of, run_task_loop
from loopctl.loop.tasks.plan_file import PlanFile
from loopctl.loop.tasks.task_copy import Borrowers, TaskCopy
from loopctl.text import clip, one_line
from loopctl.workspace.git import printable_paths, summarize_paths

MAX_WORDS_BYTES = 8000
MAX_LISTED_PATHS = 100


class TaskRunner:
    """Moves tasks on. Each move is recorded first, so that it can be repeated after a crash."""

    def __init__(self, context: Context, plan_file: PlanFile) -> None:
        self._context, self._plan_file = context, plan_file
        self._directory_lock = threading.Lock()
        self._borrowers = Borrowers()
        self._stop: BaseException | None = None  # the error that is stopping the run

    def is_due(self, task: PlannedTask) -> bool:
        """Whether the task can be worked on now: its parts are done, or its wait is over."""
        state, progress = self._context.state, task.progress
        if task.is_blocked:
            return task.is_unblocked or self._decline_of(task) is not None
        if progress.status == "waiting":
            return state.steps[progress.waits_at].is_answered_or_overdue()
        parts = (state.tasks[key].progress for key in task.listed.parts)
        is_unfinished = progress.status in ("open", "running")
        return is_unfinished and all(part.status == "verified" for part in parts)

    def in_directory_after_parts(self, task: PlannedTask) -> None:
        """Do a task, and then each box around it of which it was the last part."""
        tasks = self._context.state.tasks
        while self.is_due(task):
            self.in_directory(task)
            if task.listed.whole and self.is_due(tasks[task.listed.whole]):
                task = tasks[task.listed.whole]

    def in_copy(self, task: PlannedTask, _: Context) -> None:
        """Do a task beside others, and land it."""
        copy = TaskCopy(replace(self._context, key=task.key), self._borrowers)
        is_new = task.progress.status == "open" and not task.progress.attempt
        if is_new or (task.progress.place == "copy" and not copy.exists):
            abandon_inside(self._loop(task), "its copy is gone")
            with self._directory_to_itself():
                self._context.check()
                copy.make()
            self._begin(task, "copy")
        if task.progress.place == "copy":
            try:
                self._work_in_copy(task, copy)
            except Halt as halt:  # such as the budget's: no further copy is worth making
                self._stop = self._stop or halt
                raise
        copy.discard()
        while self.is_due(task):
            self.in_directory(task)

    def in_directory(self, task: PlannedTask) -> None:
        """Work on a task in the directory: anew, to merge its copy's changes, or after a wait."""
        if decline := self._decline_of(task):
            note = f"Skipped by {decline.by}" + (f": {decline.why}" if decline.why else ".")
            abandon_inside(self._loop(task), note)
            self._record(task, status="failed", note=note)
            return
        with self._directory_to_itself():
            if task.progress.place != "directory":
                self._move_into_directory(task)
            if task.progress.status == "running" and task.progress.is_returning:
                self._bring_back(task)
            if task.progress.status == "running":
                self._work_in_directory(task)
            if task.progress.place == "directory":
                take_out(self._loop(task))
                self._forget_unverified(task)
                self._record(task, place=None)

    def _decline_of(self, task: PlannedTask) -> e.Answered | None:
        """A person's answer that the run should go on without this blocked task."""
        if not task.is_blocked or task.progress.place:
            return None
        return self._context.state.steps[task.progress.waits_at].answer

    @contextmanager
    def _directory_to_itself(self) -> Iterator[None]:
        """Lock the work directory. Once a task has stopped the run there, no other task gets it."""
        with self._directory_lock:
            if self._stop:
                raise self._stop
            try:
                yield
            except BaseException as stop:
                self._stop = stop
                raise

    def _move_into_directory(self, task: PlannedTask) -> None:
        self._context.check()
        self._context.snapshot()
        if task.progress.status == "waiting":
            self._record(task, status="running", place="directory", is_returning=True)
        else:
            self._begin(task, "directory", is_landing=task.progress.status == "running")

    def _begin(self, task: PlannedTask, place: e.TaskPlaceName, is_landing: bool = False) -> None:
        attempt = task.progress.attempt + 1
        self._record(task, status="running", place=place, attempt=attempt, is_landing=is_landing)

    def _bring_back(self, task: PlannedTask) -> None:
        """Bring back the changes of a task that waited. Its loop then judges them again."""
        loop, progress = self._loop(task), task.progress
        assert progress.changes
        loop.check()
        if clashes := bring_in(loop, progress.changes):
            abandon_inside(loop, "it clashes with a later task")
            self._redo(task, f"Its changes clash in {summarize_paths(clashes)}.")
            return
        if progress.reason == "blocked":  # or it would wait for the next `resume`
            loop.run.journal.buffer(e.StepDone(progress.waits_at))
        self._record(task, is_returning=False, note="")

    def _work_in_directory(self, task: PlannedTask) -> None:
        loop = self._loop(task)
        if not task.progress.is_landing:  # its agents may change the dependencies
            self._borrowers.wait_for_none()
        work = partial(_land, task) if task.progress.is_landing else team.work
        ending = run_task_loop(loop, task, work)
        if isinstance(ending, Passed):
            self._tick_and_record(task, loop, ending)
        elif isinstance(ending, StepFailed) and task.progress.is_landing:
            self._redo(task, ending.cause)
        else:
            self._record(task, **self._progress_of_unfinished(loop, ending))

    def _work_in_copy(self, task: PlannedTask, copy: TaskCopy) -> None:
        with ExitStack() as stack:
            with self._directory_to_itself():
                loop = loop_of(self._context, task, stack.enter_context(copy.opened()))
            loop.snapshot()
            ending = run_task_loop(loop, task, team.work)
            if not isinstance(ending, Passed):
                self._leave_copy_unfinished(task, loop, ending)
                return
            fields = _passed(ending) | _changes(loop)
        with self._directory_to_itself():
            copy.carry_back(task.snapshots[-1].tree)
        self._record(task, place=None, **fields)

    def _leave_copy_unfinished(
        self, task: PlannedTask, loop: Context, ending: StepFailed | Waiting
    ) -> None:
        fields = self._progress_of_unfinished(loop, ending)
        self._forget_unverified(task)
        # The task's own record must show its changes gone, for when they come back.
        back = {path: old for path, (old, _) in own_changes(loop, with_reports=True).items()}
        tree = loop.workspace.archive.tree_with(task.snapshots[-1].tree, back)
        loop.keep(tree)
        loop.run.journal.buffer(e.CopySnapshot(task.key, tree, "run"))
        self._record(task, place=None, **fields)

    def _tick_and_record(self, task: PlannedTask, loop: Context, ending: Passed) -> None:
        loop.snapshot()
        try:
            self._plan_file.tick(task.listed)
        except (UsageError, OSError) as error:
            loop.notice(f"The box of `{one_line(task.listed.title)}` was not ticked: {error}")
        loop.snapshot("run", only=self._plan_file.name)
        fields = _changes(loop) | ({} if task.progress.is_landing else _passed(ending))
        done = msgspec.structs.replace(task.progress, **fields)
        assert done.changes
        if all(milestone.key != task.key for milestone in loop.state.milestones[-1:]):
            loop.run.journal.buffer(
                e.Milestone(task.key, *done.changes, task.listed.title, done.words)
            )
        self._record(task, status="verified", place=None, note="", **fields)

    def _progress_of_unfinished(
        self, loop: Context, ending: StepFailed | Waiting
    ) -> dict[str, Any]:
        """What to record of a task that failed or waits."""
        if leave := loop.run.on_stop.pop(loop.key, None):
            leave(False)
        loop.snapshot()
        if isinstance(ending, Waiting):
            waits = {"reason": ending.reason, "waits_at": ending.key}
            return {"status": "waiting", "note": ending.message, **waits, **_changes(loop)}
        abandon_inside(loop, ending.cause)
        return {"status": "failed", "note": ending.cause, **_changes(loop)}

    def _redo(self, task: PlannedTask, why: str) -> None:
        """Reopen a task, to be redone in the work directory, where nothing can clash with it."""
        note = f"Redone, as it does not fit the tasks that landed before it. {why}"
        self._record(task, status="open", note=note, is_returning=False)

    def _forget_unverified(self, task: PlannedTask) -> None:
        """Clear the record of a task's unverified changes, which have just been taken out."""
        left = self._context.state.unverified.get(task.loop)
        if left and left.changes:
            self._context.run.journal.buffer(msgspec.structs.replace(left, changes={}, at=0.0))

    def _record(self, task: PlannedTask, **fields: Any) -> None:
        progress = msgspec.structs.replace(task.progress, **fields)
        self._context.run.journal.commit(e.TaskChanged(task.key, progress))

    def _loop(self, task: PlannedTask) -> Context:
        return loop_of(self._context, task, self._context.workspace)


def _land(task: PlannedTask, context: Context, _: str) -> team.Report:
    """Merge the changes that passed in a task's copy. It takes the agents' place in a landing."""
    assert task.progress.changes
    loop, changes = replace(context, key=task.loop), task.progress.changes
    clashes: str = step(
        context.at("merge"), lambda _: summarize_paths(bring_in(loop, changes)), str, kind="note"
    )
    if clashes:
        raise StepFailed(context.key, f"Its changes clash in {clashes}.")
    return team.Report(task.progress.words, [])


def _passed(ending: Passed) -> dict[str, Any]:
    return {"words": clip(ending.words.strip(), MAX_WORDS_BYTES), "evidence": ending.evidence}


def _changes(loop: Context) -> dict[str, Any]:
    assert loop.plan.spec.tasks
    changes = own_changes(loop)
    changed = printable_paths(changes.keys() - {loop.plan.spec.tasks.file})
    return {"changes": as_trees(loop, changes), "changed": changed[:MAX_LISTED_PATHS]}
