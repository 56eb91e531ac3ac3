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
from loopctl.engine.steps import FAILURES, Waiting, recorded

A_WEEK = 7 * 24 * 3600


class Approval:
    """A plan and files. Only the steps that come after it may change those files.

    Each such step leaves a seal, a digest of the files. Where the next finds another, it asks anew.
    """

    def __init__(
        self,
        context: Context,
        plan: str,
        files: list[str],
        lifetime: float,
        contents: str | None = None,
    ) -> None:
        """`contents` is a digest that binds it, for a caller that watches the files itself."""
        self._contents = contents
        self.key, self.plan, self.files, self.lifetime = context.key, plan, files, lifetime
        self._context, self._run = context, context.run
        self._directory = context.workspace.directory
        self._given = msgspec.Raw(e.encode(e.digest([plan, files])))  # the step's result
        self._lock = threading.Lock()
        self._at_work = 0  # the steps under way that it covers

    def obtain(self, context: Context) -> None:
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
        """Return only if the approval still holds."""
        with self._lock:
            seal = context.state.seals.get(self.key)
            if self.is_open or not (self._at_work or seal == self._binding()):
                self._ask(context)

    def step_begins(self) -> None:
        with self._lock:
            self._at_work += 1

    def step_ends(self) -> None:
        with self._lock:
            self._at_work -= 1
            if (binding := self._binding()) != self._run.state.seals.get(self.key):
                self._run.journal.buffer(e.Sealed(self.key, binding))

    def _ask(self, context: Context) -> None:
        key, journal = self.key, self._run.journal
        record = context.state.steps.get(key)
        if record and record.final:
            raise FAILURES[record.status](key, record.error or "")
        context.check()
        binding, wait = self._binding(), record and record.waiting
        if record and wait and wait.card and wait.until and record.status == "waiting":
            answer = record.answer if record.answer and record.answer.at <= wait.until else None
            if answer and not answer.approved:
                why = f": {answer.why}" if answer.why else ""
                self._refuse(
                    e.AttemptFailed(key, f"declined by {answer.by}{why}", True, "declined")
                )
            if not answer and time.time() > wait.until:
                self._refuse(e.AttemptFailed(key, "nobody answered in time", True, "expired"))
            if wait.card.binding == binding:
                if not answer:
                    raise self._waiting(context, wait.until)
                journal.commit(e.Sealed(key, binding), e.StepDone(key, self._given))
                return
        if record and record.status in ("waiting", "done"):
            context.notice(f"The plan or files of {key} changed, so the approval is asked again.")
        until = time.time() + self.lifetime
        card = e.Card(self.plan, self.files, binding)
        journal.commit(
            self._context.started("approval"), e.StepWaiting(key, "approval", until, card)
        )
        raise self._waiting(context, until)

    def _waiting(self, context: Context, until: float) -> Waiting:
        record = context.state.steps[self.key]

        def ready() -> bool:
            return record.answer is not None or time.time() > until

        waiting = Waiting("approval", f"The step {self.key} needs approval.", self.key, ready)
        context.branch.halt = waiting
        return waiting

    def _refuse(self, failed: e.AttemptFailed) -> None:
        self._run.journal.commit(failed)
        raise FAILURES[failed.status](failed.key, failed.error)

    def _binding(self) -> str:
        if self._contents:
            return e.digest([self._given, self._contents])
        digest = hashlib.sha256(bytes(self._given))
        for name in self.files:
            for file in _files_at(self._directory / name):
                with suppress(OSError), file.open("rb") as opened:
                    digest.update(os.fsencode(os.path.relpath(file, self._directory)) + b"\0")
                    digest.update(hashlib.file_digest(opened, "sha256").digest())
        return digest.hexdigest()[:20]


def _files_at(path: Path) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(set(folders) - {".git"})  # even `git status` writes there
        yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(names)))
