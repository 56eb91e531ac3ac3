"""A step: look its key up in the journal, or else run it and record how it ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import msgspec

from loopctl import events as e
from loopctl.engine import keys
from loopctl.engine.context import Context
from loopctl.engine.step_state import Step
from loopctl.errors import Declined, Expired, Halt, NeedsNewRun, StepFailed, UsageError
from loopctl.scope import Interrupted

T = TypeVar("T")

MAX_RESULT_BYTES = 32 << 20
FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 60.0
MAX_DOUBLINGS = 64  # of the backoff; a float would overflow at 1,024
# Such a step only works something out from the journal, so it can wait for the next commit.
DERIVED_KINDS = ("prompt", "round")
FAILURES: dict[str, type[StepFailed]] = {
    "failed": StepFailed,
    "declined": Declined,
    "expired": Expired,
}


class Failure(Exception):
    """Raised inside a step to fail this attempt. Any other exception is a fault of loopctl's."""

    def __init__(self, cause: str, final: bool = False) -> None:
        super().__init__(cause)
        self.final = final


class Waiting(Halt):
    """This branch cannot move until `ready()` holds. Other branches go on."""

    def __init__(self, reason: str, message: str, key: str, ready: Callable[[], bool]) -> None:
        super().__init__("waiting", reason, message, key)
        self.ready = ready


class ReplayMismatch(NeedsNewRun):
    """The code asks for a step in a way that the journal contradicts."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__("internal", f"{key}: {cause}", key)


def step(
    context: Context,
    work: Callable[[Context], T],
    returns: type[T] | Any,
    *,
    kind: str,
    label: str = "",
    args: object = None,
    idempotent: bool = True,
    retries: int = 0,
    backoff: float = FIRST_BACKOFF_SECONDS,
) -> T:
    """Run `work` once for `context.key`, whatever crashes or resumes happen around it.

    The result always comes back through its JSON form, so a replay sees what the first pass saw.
    """
    fingerprint = "" if args is None else e.digest(args)
    record = recorded(context, kind, fingerprint)
    if not (record and record.status in ("done", "compensated")):
        if record and record.status in ("running", "needs_review") and not idempotent:
            raise _needs_review(context, record)
        while not _attempt(
            context, work, context.started(kind, fingerprint, label), idempotent, retries
        ):
            doublings = min(context.state.steps[context.key].failures - 1, MAX_DOUBLINGS)
            context.sleep(min(backoff * 2**doublings, MAX_BACKOFF_SECONDS))
    return context.state.steps[context.key].value(returns)


def _attempt(
    context: Context,
    work: Callable[[Context], object],
    started: e.StepStarted,
    idempotent: bool,
    retries: int,
) -> bool:
    """Do the work and record how it ended. False means that it failed and may be tried again."""
    key, journal, used_keys = context.key, context.run.journal, len(context.branch.keys)
    is_derived = started.kind in DERIVED_KINDS
    try:
        context.check()
        if is_derived:
            journal.buffer(started)
        else:
            journal.begin(started, idempotent)
        result = e.encode(work(context))
        context.snapshot_for_takeover(started.kind)
        if len(result) > MAX_RESULT_BYTES:
            raise Failure(f"its result is over {MAX_RESULT_BYTES >> 20} MB; return a file's path")
    except (Failure, StepFailed) as failure:
        failed = _failed(key, failure)
        is_hopeless = failed.status != "failed" or getattr(failure, "final", False)
        failed.final = is_hopeless or context.state.steps[key].failures >= retries
        journal.commit(failed)
        if failed.final:
            raise FAILURES[failed.status](key, failed.error) from None
        while len(context.branch.keys) > used_keys:  # the next attempt asks for them again
            context.branch.keys.popitem()
        return False
    except BaseException as error:
        raise _record_unfinished(context, error) from error.__cause__
    (journal.buffer if is_derived else journal.commit)(e.StepDone(key, msgspec.Raw(result)))
    return True


@contextmanager
def group(context: Context, kind: str, label: str = "") -> Iterator[None]:
    """Record a step that only contains other steps. Its body runs again on every replay."""
    key, journal = context.key, context.run.journal
    _use_key(context)
    record = context.state.steps.get(key)
    replayed = record is not None and record.status == "done"
    if not replayed:
        if record is None:
            context.check()
        journal.buffer(context.started(kind, label=label))
    try:
        yield
    except Exception as error:  # from graph code, which may catch it further out
        journal.buffer(_failed(key, error))
        raise
    except (Halt, Interrupted) as error:
        raise _record_unfinished(context, error) from error.__cause__
    if not replayed:
        journal.buffer(e.StepDone(key))


def recorded(context: Context, kind: str, fingerprint: str = "") -> Step | None:
    """The journal's record of this step, if any. A final failure is raised again."""
    _use_key(context)
    record = context.state.steps.get(context.key)
    if record is None or record.status == "pending":
        return None
    if (record.kind, record.args) != (kind, fingerprint):
        if record.began < context.state.redone:
            return None  # its arguments came from a step that was compensated and has run again
        context.branch.halt = ReplayMismatch(
            context.key,
            "this step was recorded with other arguments. Compute values that vary, such as "
            "the time, inside a step.",
        )
        raise context.branch.halt
    context.run.replayed.add(record.key)
    if record.final:
        raise FAILURES[record.status](record.key, record.error or "")
    return record


def abandon_inside(context: Context, cause: str) -> None:
    """End the open steps at and under this key, which would otherwise look live for ever."""
    for key in [key for key in list(context.state.open) if keys.is_within(key, context.key)]:
        context.run.journal.buffer(e.AttemptFailed(key, cause, final=False))


def _use_key(context: Context) -> None:
    """Halt if this branch has already used the key."""
    if context.key in context.branch.keys:
        message = f"{context.key}: two steps have this key; give each its own."
        context.branch.halt = Halt("failed", "step_failed", message, context.key)
        raise context.branch.halt
    context.branch.keys[context.key] = None


def _failed(key: str, failure: Exception) -> e.AttemptFailed:
    """The event for a failed attempt. It is not final unless the caller makes it so."""
    status: Literal["failed", "declined", "expired"] = "failed"
    if isinstance(failure, Declined | Expired):
        status = "declined" if isinstance(failure, Declined) else "expired"
    return e.AttemptFailed(key, str(failure), final=False, status=status)


def _needs_review(context: Context, record: Step) -> Waiting:
    if record.status != "needs_review":
        context.run.journal.commit(e.StepWaiting(record.key, "needs_review"))
    message = f"{record.key} was cut off, and may or may not have had its effect."
    context.branch.halt = waiting = Waiting("needs_review", message, record.key, lambda: False)
    return waiting


def _record_unfinished(context: Context, error: BaseException) -> BaseException:
    """Note why a step is being left unfinished, and return what to raise."""
    key, journal = context.key, context.run.journal
    is_open = key in context.state.open
    if isinstance(error, Interrupted):
        if is_open:
            journal.buffer(e.AttemptFailed(key, str(error), final=False))
        return error
    if isinstance(error, Waiting) and is_open:
        journal.buffer(e.StepWaiting(key, "inside"))
    halt = error if isinstance(error, Halt) else internal_error(error, key)
    context.branch.halt = halt
    return halt


def internal_error(error: BaseException, key: str | None = None) -> Halt:
    kind = "" if isinstance(error, UsageError | OSError) else f"{type(error).__name__}: "
    halt = Halt("error", "internal", f"{kind}{error}", key)
    halt.__cause__ = error
    return halt
