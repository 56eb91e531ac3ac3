"""A real MCP server, on the official SDK: `mcp_server.py FOLDER [PORT]`.

It notes each call in FOLDER/calls, and its slow tools wait for FOLDER/go.
"""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

folder = Path(sys.argv[1])
server = MCPServer("shop")


class Item(BaseModel):
    price: float
    tags: list[str] = []


async def slowly(name):
    with (folder / "calls").open("a") as calls:
        print(name, file=calls)
    while not (folder / "go").exists():
        await anyio.sleep(0.02)
    return f"{name} is done"


@server.tool(name="cart.total")
def total(items: list[Item], discount: float | None = None) -> str:
    """Add up the prices."""
    return f"total {sum(item.price for item in items) - (discount or 0)}"


@server.tool()
def look_around() -> str:
    """Say what the server can see."""
    return f"{os.getpid()} {os.environ.get('SHOP_TOKEN')} {os.environ.get('ANTHROPIC_API_KEY')}"


@server.tool()
def write_home() -> str:
    try:
        (Path.home() / "file").touch()
    except OSError:
        raise ToolError("home is read-only") from None
    return "written"


@server.tool()
def write_here(name: str) -> str:
    Path(name).touch()
    return "written"


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def long() -> str:
    return "x" * 100_000


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def charge() -> str:
    return await slowly("charge")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def lookup() -> str:
    return await slowly("lookup")


if sys.argv[2:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
