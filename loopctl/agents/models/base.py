"""What a model API is: how to send it a conversation, and how to read its failures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from loopctl import events as e
from loopctl.agents.messages import Json, Message, ToolDefinition, Turn


@dataclass(frozen=True)
class ModelRequest:
    model: str
    system: str
    tools: Sequence[ToolDefinition]
    web_tools: Sequence[str]  # the names of tools that the API runs itself
    messages: Sequence[Message]
    effort: str | None = None
    schema: Json | None = None  # of the reply
    max_input: int = 0  # an upper bound on its tokens


@dataclass
class Meter:
    """What a call has used so far. It is kept up to date, as a call that breaks off is billed."""

    check: Callable[[], None]  # raises if the call should hang up
    usage: e.Usage | None = None  # as the API last reported it
    is_final: bool = False  # `usage` covers the whole reply
    received_bytes: int = 0  # of the model's own output
    searches: int = 0  # billed by number
    found: list[tuple[list[str], str | None]] = field(default_factory=list)  # URLs, or an error


class Allowance(NamedTuple):
    """What a call may be billed beyond the request itself and one reply."""

    input_tokens: int = 0
    searches: int = 0


class CallFault(NamedTuple):
    kind: Literal["overflow", "rate_limit", "overloaded", "outage", "garbled", "final"]
    message: str
    retry_after: float | None = None  # seconds, if the server said


class BrokenReply(Exception):
    """The stream ended before the reply did."""


class Model(Protocol):
    """A model API. It holds no state of a conversation, and never waits or tries again."""

    default_model: str

    def problem(self) -> str | None:
        """Why it cannot be used on this machine, and what to do about it."""

    def connect(self) -> None:
        """Load the SDK and make its client, once. This may take a second."""

    def allowance(self, request: ModelRequest) -> Allowance: ...

    def send(self, request: ModelRequest, max_output: int, meter: Meter) -> Turn:
        """Stream one reply of at most `max_output` tokens."""

    def diagnose(self, error: Exception) -> CallFault:
        """What an exception from `connect` or `send` means."""
