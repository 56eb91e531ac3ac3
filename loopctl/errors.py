"""Every way that work ends early, and the exit code of each status."""

from typing import Literal

Status = Literal[
    "queued", "running", "crashed", "verified", "completed", "failed",
    "stopped", "waiting", "paused", "error", "cancelled",
]  # fmt: skip

SUCCEEDED = ("verified", "completed")

EXIT_CODES: dict[Status, int] = {
    "verified": 0,
    "completed": 0,
    "failed": 1,
    "stopped": 3,
    "waiting": 4,
    "paused": 4,
    "error": 5,
    "cancelled": 130,
}
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130


class UsageError(Exception):
    """The request cannot be carried out, and nothing was started. The message says what to do."""

    def __init__(self, *problems: str, without_flags: str = "") -> None:
        super().__init__(message := "\n".join(problems))
        self.messages = problems
        self.without_flags = without_flags or message  # for the page, which has no command line


class StepFailed(Exception):
    """A step ran out of attempts. Graph code may catch it."""

    reason = "step_failed"

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key = key
        self.cause = cause

    @property
    def is_of_one_step(self) -> bool:
        """False for a loop that reached one of its limits."""
        return self.reason in (StepFailed.reason, Declined.reason, Expired.reason)


class Declined(StepFailed):
    """A person answered an approval with no."""

    reason = "declined"


class Expired(StepFailed):
    """Nobody answered an approval in time."""

    reason = "expired"


class Halt(BaseException):
    """Unwinds a run that must stop here, leaving its unfinished steps open for `resume`.

    It is no Exception, so that `except Exception` in graph code cannot swallow it.
    """

    def __init__(
        self, status: Status, reason: str | None = None, message: str = "", key: str | None = None
    ) -> None:
        super().__init__(message)
        self.status: Status = status
        self.reason = reason
        self.message = message
        self.key = key


class NeedsNewRun(Halt):
    """An error that `resume` would meet again, since a run keeps its spec and its code."""

    def __init__(self, reason: str, advice: str, key: str | None = None) -> None:
        super().__init__("error", reason, f"{advice} Then start a new run.", key)
