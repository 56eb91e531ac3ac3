"""What a model API is: how to send it a conversation, and how to read its failures."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from loopctl import events as e
from loopctl.agents.messages import Json, Message, ToolDefinition, Turn


class ModelRequest(msgspec.Struct, frozen=True):
    model: str
    system: str
    tools: Sequence[ToolDefinition]
    web_tools: Sequence[str]  # the names of tools that the API runs itself
    messages: list[Any]  # as `Model.encode` made them
    effort: str | None
    schema: Json | None  # of the reply
    counted_tokens: int  # of the part that the API has seen before
    new_bytes: int  # of the rest

    @property
    def max_input(self) -> int:
        """An upper bound on the input's tokens, since no token is shorter than a byte."""
        return self.counted_tokens + self.new_bytes


class UsageMeter(msgspec.Struct):
    """What a call has used so far. It follows the stream, since a broken call is billed too."""

    check: Callable[[], None]  # raises if the call should hang up
    has_begun: bool = False  # the API has begun to answer, and so to bill
    usage: e.Usage | None = None  # as the API last reported it
    is_final: bool = False  # `usage` covers the whole reply
    received_bytes: int = 0  # of the model's own output
    searches: int = 0  # billed by number
    found: list[tuple[list[str], str | None]] = []  # by each use of a web tool: URLs, or an error


class WorstCase(NamedTuple):
    """The most that one request can be billed."""

    input_tokens: int
    replies: int = 1  # the model starts another after each use of a server's tool
    searches: int = 0


class CallFault(NamedTuple):
    kind: Literal["overflow", "rate_limit", "overloaded", "outage", "garbled", "final"]
    message: str
    retry_after: float | None = None  # seconds, if the server said
    blames_output_limit: bool = False  # asking for a shorter reply may help
    blames_model: bool = False  # the server has no model of that name


class BrokenReply(Exception):
    """The stream ended before the reply did."""


class Model(Protocol):
    """A model API. It holds no state of a conversation, and never waits or tries again."""

    default_model: str
    web_tools: tuple[str, ...]  # those that it can run

    def problem(self) -> str | None:
        """Why it cannot be used on this machine, and what to do about it."""

    def connect(self) -> None:
        """Load the SDK and make its client, once. This may take a second."""

    def encode(self, message: Message) -> list[Any]:
        """Convert a message to the API's own form. It is called once for each message."""

    def worst_case(self, request: ModelRequest) -> WorstCase: ...

    def send(self, request: ModelRequest, max_output: int, meter: UsageMeter) -> Turn:
        """Stream one reply of at most `max_output` tokens."""

    def diagnose(self, error: Exception) -> CallFault:
        """What an exception from `connect` or `send` means."""
