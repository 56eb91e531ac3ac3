"""What every back end is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec

from loopctl.agents.tools.base import Tool
from loopctl.engine.context import Context
from loopctl.spec.model import Agent

MAX_REPLY_BYTES = 256 << 10


@dataclass(frozen=True)
class Task:
    agent: Agent
    prompt: str
    schema: dict[str, Any] | None = None  # the reply should be JSON of this shape
    extra_tools: Sequence[Tool] = ()  # for the built-in agent; each replaces a tool of its name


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
