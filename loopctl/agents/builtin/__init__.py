"""The built-in agent: a conversation with a model over the Messages API, and four tools."""

from loopctl.agents.builtin.client import problem
from loopctl.agents.builtin.conversation import work

__all__ = ["problem", "work"]
