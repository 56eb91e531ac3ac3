"""Asking a person, and holding the run to what they agreed to."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.step_state import Step
from loopctl.engine.steps import FAILURES, Waiting, recorded

CARD_LIFETIME_SECONDS = 7 * 24 * 3600


class Approval:
    """A person's approval of a plan and of files, which only the later steps may then change.

    Each such step records a digest of the files as it left them. If the next step finds a
    different one, someone else has changed them, and the person is asked again.
    """

    def __init__(
        self,
        context: Context,
        plan: str,
        files: list[str],
        lifetime: float,
        contents: str | None = None,
    ) -> None:
        """`contents` replaces the digest of `files`, for a caller that tracks them itself."""
        self._contents = contents
        self.key, self.plan, self.files, self.lifetime = context.key, plan, files, lifetime
        self._context, self._run = context, context.run
        self._directory = context.workspace.directory
        self._given = msgspec.Raw(e.encode(e.digest([plan, files])))  # the step's result
        self._lock = threading.Lock()
        self._steps_under_way = 0  # of those that it covers

    def obtain(self, context: Context) -> None:
        """Return once the approval is given. Until then raise Waiting, Declined or Expired."""
        earlier = context.state.steps.get(self.key)
        was_given = earlier is not None and earlier.result == self._given
        if was_given and self.files and self.is_open:
            return  # it is being asked anew, but the steps that it has covered must still replay
        recorded(context, "approval")
        if not was_given or self.is_open:
            self._ask(context)

    @property
    def is_open(self) -> bool:
        return self._run.state.steps[self.key].status != "done"

    def confirm(self, context: Context) -> None:
        """Ask again if someone else has changed the files since the approval."""
        with self._lock:
            seal = context.state.seals.get(self.key)
            if self.is_open or not (self._steps_under_way or seal == self._binding()):
                self._ask(context)

    def step_begins(self) -> None:
        with self._lock:
            self._steps_under_way += 1

    def step_ends(self) -> None:
        with self._lock:
            self._steps_under_way -= 1
            if (binding := self._binding()) != self._run.state.seals.get(self.key):
                self._run.journal.buffer(e.Sealed(self.key, binding))

    def _ask(self, context: Context) -> None:
        key, journal = self.key, self._run.journal
        record = context.state.steps.get(key)
        if record and record.final:
            raise FAILURES[record.status](key, record.error or "")
        context.check()
        binding = self._binding()
        if record and record.card and record.status == "waiting":
            answer = take_answer(context, record)
            if record.card.binding == binding:
                if not answer:
                    raise wait_for_answer(context, record)
                journal.commit(e.Sealed(key, binding), e.StepDone(key, self._given))
                return
        if record and record.status in ("waiting", "done"):
            context.notice(f"The plan or files of {key} changed, so the approval is asked again.")
        until = time.time() + self.lifetime
        card = e.Card(self.plan, self.files, binding)
        journal.commit(
            self._context.started("approval"), e.StepWaiting(key, "approval", until, card)
        )
        raise wait_for_answer(context, context.state.steps[key])

    def _binding(self) -> str:
        """A digest of the plan and of the files' contents, to which an answer is tied."""
        if self._contents:
            return e.digest([self._given, self._contents])
        digest = hashlib.sha256(bytes(self._given))
        for name in self.files:
            for file in _files_at(self._directory / name):
                with suppress(OSError), file.open("rb") as opened:
                    digest.update(os.fsencode(os.path.relpath(file, self._directory)) + b"\0")
                    digest.update(hashlib.file_digest(opened, "sha256").digest())
        return digest.hexdigest()[:20]


def take_answer(context: Context, step: Step) -> e.Answered | None:
    """The yes to a step's card, or None while it waits. Raises Declined or Expired."""
    assert step.deadline
    answer = step.answer if step.answer and step.answer.at <= step.deadline else None
    if answer and not answer.approved:
        why = f": {answer.why}" if answer.why else ""
        failed = e.AttemptFailed(step.key, f"declined by {answer.by}{why}", True, "declined")
    elif not answer and step.is_overdue:
        failed = e.AttemptFailed(step.key, "nobody answered in time", True, "expired")
    else:
        return answer
    context.run.journal.commit(failed)
    raise FAILURES[failed.status](failed.key, failed.error)


def wait_for_answer(context: Context, step: Step) -> Waiting:
    """Halt the branch at a step's card. The caller raises the result."""
    message = f"{step.key} needs {'an answer' if step.kind == 'question' else 'approval'}."
    context.branch.halt = Waiting(step.kind, message, step.key, step.is_answered_or_overdue)
    return context.branch.halt


def _files_at(path: Path) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(set(folders) - {".git"})  # even `git status` writes there
        yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(names)))
