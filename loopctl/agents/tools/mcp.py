"""The tools of MCP servers, through the official SDK, which is an extra.

A server lives as long as one task. A local one is confined like the agent's shell: it acts for
the model, and may be a program that the agent can edit.
"""

import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, TextIO, TypeVar, cast

import anyio
import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from loopctl import events as e
from loopctl.agents.messages import Json, ToolDefinition
from loopctl.agents.tools.base import ToolError
from loopctl.engine.authorship import tool_writes
from loopctl.engine.context import Context
from loopctl.errors import Halt
from loopctl.process import children
from loopctl.process.secrets import mask, masked_line
from loopctl.scope import TICK
from loopctl.spec.model import McpServer
from loopctl.text import clip, one_line

T = TypeVar("T")

START_TIMEOUT_SECONDS = 120  # `npx` may have to install the server first
CALL_TIMEOUT_SECONDS = 600
MAX_RESULT_BYTES = 24_000
MAX_NAME_LENGTH = 64
MAX_PAGES = 100  # of a server's list of tools
# The model APIs refuse these at the top of a tool's schema.
_COMBINATORS = ("anyOf", "oneOf", "allOf", "not", "enum")

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or it would print tracebacks


@dataclass(frozen=True)
class McpTool:
    definition: ToolDefinition
    repeatable: bool
    own_name: str  # as its server knows it
    client: Client
    portal: BlockingPortal
    concurrent: bool = False

    def call(self, context: Context, arguments: Json) -> str:
        with tool_writes(context):
            future = self.portal.start_task_soon(
                self.client.call_tool, self.own_name, arguments, CALL_TIMEOUT_SECONDS
            )
            try:
                result = _wait_for(context, future)
            except Exception as error:
                raise ToolError(f"The MCP server failed: {_cause(error)}") from None
            finally:
                future.cancel()
        text = mask(_text(result))
        if len(text.encode(errors="replace")) > MAX_RESULT_BYTES:
            whole = context.workspace.share(f"{context.file_stem()}.txt", text)
            text = f"{clip(text, MAX_RESULT_BYTES)}\n[full output: {whole}]"
        if result.is_error:
            raise ToolError(text or "The tool failed.")
        return text


@contextmanager
def connected(context: Context, servers: Mapping[str, McpServer]) -> Iterator[list[McpTool]]:
    """Start the servers and give their tools. One that cannot start stops the run."""
    with ExitStack() as stack:
        tools: dict[str, McpTool] = {}
        for name, server in servers.items():
            context.show_activity(f"starting the MCP server {name}")
            portal, client, listed = stack.enter_context(_session(context, name, server))
            for tool in listed:
                hints = tool.annotations
                is_safe = bool(hints and (hints.read_only_hint or hints.idempotent_hint))
                definition = _definition(_unique_name(name, tool.name, tools), tool)
                tools[definition.name] = McpTool(definition, is_safe, tool.name, client, portal)
        yield list(tools.values())


@contextmanager
def _session(
    context: Context, name: str, server: McpServer
) -> Iterator[tuple[BlockingPortal, Client, list[types.Tool]]]:
    with ExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile())
        if server.command:
            process = stack.enter_context(_process(context, server))
            transport = stdio_client(process, errlog=cast(TextIO, errors))
        else:
            transport = _http(server)
        portal = stack.enter_context(start_blocking_portal())
        ready: Future[tuple[Client, list[types.Tool]]] = Future()
        stack.callback(portal.start_task_soon(_hold_open, transport, ready).cancel)
        try:
            client, tools = _wait_for(context, ready)
        except Exception as error:
            message = f"The MCP server {name} cannot start: {_last_words(errors) or _cause(error)}"
            raise Halt("error", "agent_unavailable", message, context.key) from None
        yield portal, client, tools


@contextmanager
def _process(context: Context, server: McpServer) -> Iterator[StdioServerParameters]:
    """How to start a local server. On leaving, whatever it left running is ended."""
    workspace, mark = context.workspace, f"{context.run.id}/{os.urandom(4).hex()}"
    passed = {name: os.environ[name] for name in server.pass_env if name in os.environ}
    argv = ["bash", "-c", server.command or ""]
    env = workspace.environment(confined=True) | passed | {children.MARK: mark}
    with ExitStack() as stack:
        if workspace.sandbox:
            argv, env = stack.enter_context(workspace.sandbox.confine(argv, env))
        elif workspace.borrowed:
            argv = workspace.borrowed.command(argv)
        children.live_marks.add(mark)
        stack.callback(children.live_marks.discard, mark)
        stack.callback(children.end_with, children.MARK, mark)
        yield StdioServerParameters(
            command=argv[0], args=argv[1:], env=env, cwd=workspace.directory
        )


@asynccontextmanager
async def _http(server: McpServer) -> AsyncIterator[Any]:
    headers = {name: os.path.expandvars(value) for name, value in server.headers.items()}
    timeout = httpx2.Timeout(30, read=CALL_TIMEOUT_SECONDS)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout) as http,
        streamable_http_client(
            server.url or "", http_client=http, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _hold_open(transport: Any, ready: Future[tuple[Client, list[types.Tool]]]) -> None:
    """Keep a connection until cancelled. The SDK wants one task to open and close it."""
    try:
        with anyio.fail_after(START_TIMEOUT_SECONDS) as starting:
            async with Client(transport) as client:
                tools = await _list_tools(client)
                starting.deadline = float("inf")
                ready.set_result((client, tools))
                await anyio.sleep_forever()
    except Exception as error:
        if not ready.done():
            ready.set_exception(error)


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _wait_for(context: Context, future: Future[T]) -> T:
    while not future.done():
        wait([future], TICK)
        context.scope.check()
    return future.result()


def _unique_name(server: str, tool: str, taken: Mapping[str, object]) -> str:
    """A name that every model API accepts."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool}")
    if len(name) > MAX_NAME_LENGTH or name in taken:
        return f"{name[: MAX_NAME_LENGTH - 9]}_{e.digest([server, tool])[:8]}"
    return name


def _definition(name: str, tool: types.Tool) -> ToolDefinition:
    """A tool's definition. Schema rules that model APIs refuse are moved into its description."""
    schema = {**tool.input_schema, "type": "object"}
    schema.setdefault("properties", {})
    description = tool.description or tool.name
    if rules := {key: schema.pop(key) for key in _COMBINATORS if key in schema}:
        description += f"\nThe arguments must also fit: {e.encode(rules).decode()}"
        for variant in (each for key in _COMBINATORS[:3] for each in rules.get(key, ())):
            with suppress(AttributeError, TypeError):
                schema["properties"] = variant.get("properties", {}) | schema["properties"]
    return ToolDefinition(name, mask(description), schema)


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return e.encode(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return f"[resource: {uri}]"
    return f"[{block.type} left out: only text is passed on]"


def _last_words(errors: IO[bytes]) -> str:
    """The end of what a server wrote to stderr."""
    size = os.fstat(errors.fileno()).st_size
    tail = os.pread(errors.fileno(), 20_000, max(0, size - 20_000))
    lines = mask(tail.decode(errors="replace")).strip().splitlines()
    return "\n".join(one_line(line, 300) for line in lines[-20:])


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return masked_line(str(error) or type(error).__name__, 300)
