"""What every agent program has: a way to start it, and a record of what it has reported."""

import json
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from loopctl.agents.messages import Json
from loopctl.process.needs import ProgramNeeds
from loopctl.spec.model import Agent, SandboxSettings

FaultKind = Literal[
    "limit",  # a usage limit or a busy service, which lifts in time
    "outage",  # no network, or a failing service
    "unavailable",  # it takes a person to mend, as with a login or an empty account
    "failed",
]

# The argument of a tool call that says most about it, under the names that the programs use.
SUBJECT_ARGUMENTS = (
    "command",
    "file_path",
    "filePath",
    "pattern",
    "query",
    "url",
    "path",
    "description",
)
# How the programs word a failed connection or a server's error, where they give no status.
OUTAGE = (
    r"(?i)\bE(CONN\w+|NOTFOUND|AI_AGAIN|TIMEDOUT|NETUNREACH|HOSTUNREACH|PIPE)\b|fetch failed"
    r"|connection (error|failed|refused|reset|closed|lost)|(cannot|unable to) connect"
    r"|waiting for network|error sending request|stream disconnected|socket hang up|timed out"
    r"|status:? 5\d\d\b|high demand|internal server error|bad gateway|service unavailable"
)


class Tokens(NamedTuple):
    input: int = 0  # without the cached ones
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def minus(self, other: "Tokens") -> "Tokens":
        return Tokens(*(max(0, mine - theirs) for mine, theirs in zip(self, other, strict=True)))

    def plus(self, other: "Tokens") -> "Tokens":
        return Tokens(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Charge(NamedTuple):
    model: str
    tokens: Tokens
    usd: float | None = None  # None: the program gave no cost


class ProgramFault(NamedTuple):
    kind: FaultKind
    message: str
    since: float
    until: float | None  # when a limit lifts
    retrying: bool  # the program means to try again by itself


class LaunchLimits(NamedTuple):
    directory: Path
    scratch: Path  # for files that last as long as the program runs
    turns: int
    usd: float
    sandbox: SandboxSettings
    may_use_own_sandbox: bool  # if not, it has loopctl's or none


class Launch(NamedTuple):
    arguments: list[str]
    env: dict[str, str]


class Program:
    """One start of an agent program. Subclasses turn its output into the attributes below."""

    package: ClassVar[str]  # on npm
    login: ClassVar[str]  # how to log in
    reports_total: ClassVar[bool] = False  # it ends by saying what it cost

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.model = next(iter(agent.models), "")
        self.text = ""
        self.turns = 0
        self.out_of_turns = False
        self.exhausted_budget: Literal["tokens", "usd"] | None = None
        self.is_between_calls = False  # a turn's tools have finished, so a stop loses no work
        self.last_call = Charge("", Tokens())
        self.total_usd: float | None = None  # its own final figure
        self.fault: ProgramFault | None = None
        self.running: dict[str, str] = {}  # the names of unfinished tool calls, by id
        self.blocked: list[str] = []
        self.activity: list[str] = []  # Monitor empties this list and the next four
        self.said: list[str] = []
        self.notices: list[str] = []
        self.searches: list[list[str]] = []  # the addresses that each one found
        self.charges: list[Charge] = []
        self._calls: dict[str, Tokens] = {}
        self._charged = Tokens()

    @staticmethod
    def tools_problem(tools: set[str]) -> str | None:
        """Why the program cannot be held to exactly these tools."""
        return None

    def needs(self, directory: Path) -> ProgramNeeds:
        """What the last `launch` needs when confined: its login, settings and MCP servers."""
        raise NotImplementedError

    @staticmethod
    def billing(pass_env: Collection[str]) -> str | None:
        """Which account pays, where the user might expect another."""
        return None

    def launch(self, limits: LaunchLimits) -> Launch:
        raise NotImplementedError

    def as_text(self, prompt: str) -> str:
        """The prompt in a form that the program will not read as one of its own commands."""
        return f"Task:\n{prompt}" if prompt.lstrip().startswith(("/", "!")) else prompt

    def event(self, event: Json) -> None:
        """Read an event from stdout."""
        raise NotImplementedError

    def log_line(self, line: str) -> None:
        """Read a line from stderr."""

    def poll(self) -> None:
        """Read what the program reports only in its own files."""

    def exited(self, code: int) -> None:
        """Called if the program ended by itself."""

    def count(self, call: str, model: str, tokens: Tokens, usd: float | None = None) -> None:
        """Note the usage of a model call so far. A call may be reported more than once."""
        if call not in self._calls:
            self.recovered()
        known = self._calls.get(call, Tokens())
        added = tokens.minus(known)
        self._calls[call] = known.plus(added)
        self.last_call = Charge(model, self._calls[call], usd)
        self._charge(model, added, usd)

    def count_total(self, total: Tokens) -> None:
        """Note the final total, which includes calls that were never reported singly."""
        self._charge(self.model, total.minus(self._charged))

    def _charge(self, model: str, tokens: Tokens, usd: float | None = None) -> None:
        if any(tokens):
            self._charged = self._charged.plus(tokens)
            self.charges.append(Charge(model, tokens, usd))

    def replied(self, text: str) -> None:
        self.text = text
        self.said.append(text)

    def used_tool(self, name: str, arguments: Json) -> None:
        subject = next((arguments[key] for key in SUBJECT_ARGUMENTS if key in arguments), "")
        self.activity.append(f"{name} {subject}".strip())

    def failed(
        self, kind: FaultKind, message: str, until: float | None = None, retrying: bool = False
    ) -> None:
        since = self.fault.since if self.fault else time.time()
        self.fault = ProgramFault(kind, message.strip(), since, until, retrying)
        if retrying:
            self.activity.append(f"{'model error' if kind == 'failed' else 'retrying'}: {message}")

    def recovered(self) -> None:
        """Forget a fault that the program was retrying, now that it has moved on."""
        if self.fault and self.fault.retrying:
            self.fault = None


def kind_of_error(status: object, message: str) -> FaultKind:
    """Classify an error by its HTTP status, or without one by the program's message."""
    if not isinstance(status, int):
        return "outage" if re.search(OUTAGE, message) else "failed"
    if status in (429, 529):
        return "limit"
    if status == 408 or status >= 500:
        return "outage"
    return "unavailable" if status in (401, 402, 403) else "failed"


def numbers(document: Json, *names: str) -> list[int]:
    return [int(document.get(name) or 0) for name in names]


def parse_object(line: str | bytes) -> Json:
    """The JSON object on a line, or an empty one: programs also print banners and warnings."""
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(line), dict):
            return document
    return {}


class SessionLog:
    """Follows the file of JSON lines in which a program records its session."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder = folder
        self._pattern = pattern
        self._path: Path | None = None
        self._offset = 0

    def new_records(self) -> Iterator[Json]:
        self._path = self._path or next(self._folder.glob(self._pattern), None)
        if self._path is None:
            return
        with suppress(FileNotFoundError), self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):  # still being written
                    return
                self._offset += len(line)
                yield parse_object(line)
