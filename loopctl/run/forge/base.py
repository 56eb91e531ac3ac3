"""What loopctl asks of a forge, which it reaches only through that forge's own program."""

import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import msgspec

from loopctl.errors import UsageError
from loopctl.process.secrets import mask
from loopctl.text import one_line
from loopctl.workspace.git import users_environment

CALL_TIMEOUT_SECONDS = 120
MAX_FAILED_CHECKS = 5  # whose logs are fetched
MAX_FEEDBACK_BYTES = 6000  # of one log or comment

T = TypeVar("T")


class ForgeError(UsageError):
    pass


class IssueText(NamedTuple):
    number: int
    url: str
    title: str
    body: str


class PullRequest(NamedTuple):
    number: int
    url: str
    title: str
    branch: str
    commit: str
    is_open: bool
    is_from_fork: bool


class Feedback(NamedTuple):
    """A failing check with its log, or a review comment with its place."""

    heading: str
    text: str


class Forge(ABC):
    program: ClassVar[str]

    def __init__(self, directory: Path, repository: str | None) -> None:
        """`repository` is an address. Without one the program picks among the git remotes."""
        self.directory, self.repository = directory, repository

    @abstractmethod
    def settings(self) -> dict[str, str]:
        """The variables that name the repository, and keep the program from asking anything."""

    @abstractmethod
    def issue(self, reference: str) -> IssueText: ...

    @abstractmethod
    def pull_request(self, reference: str | None) -> PullRequest:
        """The pull request with this number or URL, or else that of the current branch."""

    @abstractmethod
    def pull_requests(self, branch: str) -> list[PullRequest]:
        """The pull requests from a branch of this name, open or not."""

    @abstractmethod
    def feedback(self, pull: PullRequest) -> Iterator[Feedback]: ...

    @abstractmethod
    def create(self, branch: str, base: str, title: str, body: str) -> str:
        """Open a pull request, and return its URL."""

    @abstractmethod
    def update(self, pull: PullRequest, title: str, body: str) -> None: ...

    @abstractmethod
    def comment(self, pull: PullRequest, body: str) -> None: ...

    def call(self, *args: str, stdin: bytes = b"") -> str:
        name = " ".join([self.program, *args[:2]])
        try:
            done = subprocess.run(
                [self.program, *args],
                cwd=self.directory,
                env=self.settings() | users_environment() | {"NO_COLOR": "1", "CLICOLOR_FORCE": ""},
                input=stdin,
                capture_output=True,
                timeout=CALL_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ForgeError(f"`{name}` gave no answer in {CALL_TIMEOUT_SECONDS}s.") from None
        except OSError as error:
            raise ForgeError(f"Cannot run {self.program}: {error.strerror}.") from None
        if done.returncode:
            said = mask((done.stderr or done.stdout).decode(errors="replace"))
            raise ForgeError(f"`{name}` failed: {one_line(said, 500)}")
        return done.stdout.decode(errors="replace")

    def read(self, shape: type[T], *args: str, stdin: bytes = b"") -> T:
        """The JSON that a call prints."""
        try:
            return msgspec.json.decode(self.call(*args, stdin=stdin), type=shape)
        except msgspec.DecodeError as error:
            raise ForgeError(f"{self.program} gave an unexpected answer: {error}") from None

    def log(self, *args: str) -> str:
        """The end of a check's log, without its times, or why there is none, as when it expired."""
        try:
            text = re.sub(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", "", self.call(*args))
        except ForgeError as error:
            return f"No log. {error}"
        # After a job's last error, its log has only the clean-up.
        if errors := list(re.finditer(r"(?m)^##\[error\].*", text)):
            text = text[: errors[-1].end()]
        return text.encode()[-MAX_FEEDBACK_BYTES:].decode(errors="ignore")
