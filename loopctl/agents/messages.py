"""A conversation as it is stored, in a form that is the same for every model API.

These are results of steps, and so a stored format: give a new field a default.
"""

from typing import Any, Literal

from msgspec import Struct

Json = dict[str, Any]

Stop = Literal[
    "done",  # the model has finished, or waits for the results of its tool calls
    "length",  # cut off at the limit on output, so a tool call in it may be incomplete
    "paused",  # to be sent back as it is, for the model to go on
    "refused",
    "invalid",  # the API says that the reply is invalid, so none of it may be used
    "overflow",  # the conversation does not fit the context window
]


class ToolDefinition(Struct, frozen=True):
    """What the model is told about a tool."""

    name: str
    description: str
    schema: Json  # a JSON Schema for the arguments


class Opening(Struct, omit_defaults=True):
    """The prompt and tools that a task began with, stored so that a resume has the same."""

    prompt: str
    orientation: str = ""  # added to the system prompt
    tools: list[ToolDefinition] = []  # kept, even if a later release rewords them
    mcp_tools: list[ToolDefinition] = []  # kept, even if a server changes its list
    told: int = 0  # how many of the messages sent with `tell` the prompt holds
    role: str = ""  # of a program or a command, for its transcript


def with_role(role: str, prompt: str) -> str:
    return f"Your role: {role}\n\n{prompt}" if role else prompt


class BasePart(Struct, kw_only=True, omit_defaults=True):
    vendor: Json = {}  # fields that only the API understands, which go back to it unchanged


class Text(BasePart, tag="text"):
    text: str


class ToolCall(BasePart, tag="tool_call"):
    id: str
    name: str
    arguments: Any  # whatever the model wrote, which need not fit the tool


class ServerCall(BasePart, tag="server_call"):
    """A call of a tool that the API runs itself, such as a web search."""

    name: str
    arguments: Any


class Opaque(BasePart, tag="opaque"):
    """A part that is only for the API, such as signed thinking."""


Part = Text | ToolCall | ServerCall | Opaque


class Turn(Struct, omit_defaults=True):
    """One reply of the model."""

    stop: Stop
    parts: list[Part] = []
    tokens: int = 0  # the size of the conversation, with this reply
    refusal: str = ""  # the API's reason, if it gave one
    interjection: str = ""  # what loopctl added to the conversation just before this reply
    told: int = 0  # how many messages sent with `tell` the interjection holds
    missed_tell: bool = False  # another arrived while the model was replying

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def text(self) -> str:
        """What the model says after its last use of a server's tool."""
        texts: list[str] = []
        for part in self.parts:
            if isinstance(part, Text):
                texts.append(part.text)
            elif isinstance(part, ServerCall):
                texts = []
        return "".join(texts)


class ToolResult(Struct, omit_defaults=True):
    text: str
    is_error: bool = False


class UserText(Struct):
    text: str


class ToolResults(Struct):
    """The answers to all the calls of one turn, by the id of the call."""

    results: list[tuple[str, ToolResult]]


Message = UserText | Turn | ToolResults
