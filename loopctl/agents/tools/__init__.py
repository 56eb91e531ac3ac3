"""The built-in agent's tools."""

from loopctl.agents.tools.base import FunctionTool
from loopctl.agents.tools.edit import EDIT
from loopctl.agents.tools.read import READ
from loopctl.agents.tools.shell import SHELL
from loopctl.agents.tools.write import WRITE
from loopctl.spec.model import Agent

TOOLS = (READ, EDIT, WRITE, SHELL)


def allowed(agent: Agent) -> list[FunctionTool]:
    return [tool for tool in TOOLS if agent.tools is None or tool.name in agent.tools]


def has_local_servers(agent: Agent) -> bool:
    """Whether it has an MCP server that runs in the work directory, and so can write there."""
    return any(server.command for server in agent.mcp.values())
