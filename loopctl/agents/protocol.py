"""What every back end is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from loopctl.engine.context import Context
from loopctl.spec.model import Agent

LONGEST_REPLY = 256 << 10  # bytes


class ToolError(Exception):
    """A tool call that went wrong in a way that the model can mend."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, dict[str, Any]]
    run: Callable[..., str]  # takes the context, then the parameters by name
    optional: tuple[str, ...] = ()
    concurrent: bool = False  # calls to it in one reply run at the same time


@dataclass(frozen=True)
class Task:
    agent: Agent
    prompt: str
    schema: dict[str, Any] | None = None  # the reply should be JSON of this shape
    extra_tools: Sequence[Tool] = ()  # only the built-in agent can use them


class Reply(msgspec.Struct, omit_defaults=True):
    text: str = ""
    ending: Literal["done", "timeout", "max_turns", "crashed", "stuck", "refused"] = "done"
    note: str = ""  # what the user and the next round should know about how it went


class Backend(Protocol):
    """A module that runs agents."""

    def problem(self, agent: Agent) -> str | None:
        """Why this agent cannot start here, and what to do about it."""

    def work(self, context: Context, task: Task) -> Reply:
        """Do one task. The caller records it as a step and enforces its timeout.

        Raise Halt("error", "agent_unavailable") when trying again cannot help.
        """
