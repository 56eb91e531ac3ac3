"""OpenAI's Codex CLI. Its events give usage only at the end, so its session log is followed."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl.agents.messages import Json
from loopctl.agents.programs import settings
from loopctl.agents.programs.program import (
    FaultKind,
    Launch,
    LaunchLimits,
    Program,
    SessionLog,
    Tokens,
    kind_of_error,
    numbers,
)
from loopctl.files import up_to_the_repository
from loopctl.process.needs import ProgramNeeds

WORK_TOOLS = {"read", "edit", "write", "shell"}
OTHER_FEATURES = (
    "apps", "plugins", "tool_suggest", "image_generation", "browser_use", "computer_use",
)  # fmt: skip
LIMIT = (
    r"hit your usage limit|last status: 429|[Rr]ate limit (reached|exceeded)"
    r"|is at capacity|capacity is unavailable"
)
UNAVAILABLE = (
    r"status 40[123]\b|Missing environment variable|Quota exceeded|(log|sign) in again"
    r"|out of credits|hit your spend cap|upgrade to Plus"
)
# How a tool's output begins when codex or its sandbox refused the call. No event reports that.
REFUSED = (
    r"unsupported (custom tool )?call|approval policy is|patch rejected|exec_command failed"
    r"|Chunk ID: (?s:.{,80})exited with code [1-9](?s:.{,2000}?)"
    r"(?P<cause>Read-only file system|Operation not permitted|bwrap: )"
)


class Codex(Program):
    package = "@openai/codex"
    login = "run `codex login`"

    _log: SessionLog | None = None
    _resets_at: float | None = None
    _tool_answered = False
    _uses_own_sandbox = False

    @staticmethod
    def tools_problem(tools: set[str]) -> str | None:
        if "web_fetch" in tools:
            return "it has no web_fetch"
        if tools & WORK_TOOLS and not tools >= WORK_TOOLS:
            return "it has read, edit, write and shell all together or not at all"
        return None

    def needs(self, directory: Path) -> ProgramNeeds:
        files = (str(own_folder() / "config.toml"), str(directory / ".codex/config.toml"))
        code = settings.paths(own_folder(), "AGENTS.md hooks.json prompts/ rules/ skills/")
        return ProgramNeeds(
            write=(f"{own_folder()}/",),
            # Its own sandbox keeps commands out of its folder.
            settings=files[1:] if self._uses_own_sandbox else (*files, *code),
            variables=settings.variables(
                r"(OPENAI|CODEX)_\w+", settings.text_of(*map(Path, files))
            ),
            has_own_sandbox=self._uses_own_sandbox,
        )

    def launch(self, limits: LaunchLimits) -> Launch:
        tools, self._uses_own_sandbox = self.agent.tools, limits.may_use_own_sandbox
        works = tools is None or "shell" in tools
        # What its sub-agents spend is reported nowhere that we could count it.
        options = ["approval_policy=never", "agents.enabled=false"]
        if self.agent.effort:
            options.append(f"model_reasoning_effort={self.agent.effort}")
        if tools is not None:
            features = [*OTHER_FEATURES, *(() if works else ("shell_tool", "view_image"))]
            options += [f"features.{feature}=false" for feature in features]
            options += without_mcp_servers(limits.directory)
            options.append(f"web_search={'live' if 'web_search' in tools else 'disabled'}")
        arguments = ["exec", "--json", "--skip-git-repo-check"]
        writes = "workspace-write" if limits.may_use_own_sandbox else "danger-full-access"
        arguments.append(f"--sandbox={writes if works else 'read-only'}")
        arguments += [f"--config={option}" for option in options]
        if self.model:
            arguments.append(f"--model={self.model}")
        return Launch([*arguments, "-"], {})

    def event(self, event: Json) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._log = SessionLog(own_folder() / "sessions", f"*/*/*/rollout-*-{thread}.jsonl")
            case {"type": "item.started" | "item.completed", "item": dict(item)}:
                self._item(item, started=event["type"] == "item.started")
            case {"type": "error", "message": str(message)} if message.startswith("Reconnecting"):
                self.failed(fault_kind(message), message, retrying=True)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.failed(fault_kind(message), message)
            case {"type": "turn.completed", "usage": dict(usage)}:
                self.poll()
                self.count_total(tokens(usage))
                self.is_between_calls = False
                self.recovered()

    def _item(self, item: Json, started: bool) -> None:
        if item.get("type") != "error":
            self.recovered()
        match item:
            case {"type": "agent_message", "text": str(text)}:
                self.replied(text)
            case {"type": "command_execution"} if started:
                self.used_tool("shell", item)
            case {"type": "file_change", "changes": list(changes)} if not started:
                for change in changes:
                    self.used_tool("edit", change)
            case {"type": "web_search" | "mcp_tool_call"} if not started:
                self.used_tool(item.get("tool", "web_search"), item)

    def poll(self) -> None:
        for record in self._log.new_records() if self._log else ():
            payload: Json = record.get("payload", {})
            match record.get("type"), payload:
                case "token_usage_record", {"usage": dict(usage), "model": str(model)}:
                    self.turns += 1
                    self.model = model
                    self.count(str(self.turns), model, tokens(usage))
                case "response_item", {"call_id": _, "output": output}:
                    self._tool_answered = True
                    if isinstance(output, str) and (refusal := re.match(REFUSED, output)):
                        self.blocked.append(refusal["cause"] or output.partition("\n")[0])
                case "event_msg", {"type": "token_count"}:  # follows a call's last tool
                    self.is_between_calls |= self._tool_answered
                    self._tool_answered = False
                    self._resets_at = reset_time(payload.get("rate_limits") or {})

    def exited(self, code: int) -> None:
        if self.fault and self.fault.kind == "limit":
            self.fault = self.fault._replace(until=self._resets_at)


def fault_kind(message: str) -> FaultKind:
    if re.search(UNAVAILABLE, message):
        return "unavailable"
    return "limit" if re.search(LIMIT, message) else kind_of_error(None, message)


def own_folder() -> Path:
    return settings.folder("CODEX_HOME", ".codex")


def without_mcp_servers(directory: Path) -> Iterator[str]:
    """The options that turn off the user's MCP servers, and those of the project."""
    own = mcp_servers(own_folder())
    yield from (f"mcp_servers.{name}.enabled=false" for name in own)
    folders = reversed(up_to_the_repository(directory))
    listed = {name: x for folder in folders for name, x in mcp_servers(folder / ".codex").items()}
    for name in sorted(listed.keys() - own.keys()):
        # codex reads those files only in a trusted project, and refuses a server with no address.
        address = "url" if "url" in listed[name] else "command"
        yield from (f"mcp_servers.{name}.{address}=off", f"mcp_servers.{name}.enabled=false")


def mcp_servers(folder: Path) -> dict[str, Json]:
    with suppress(OSError, ValueError, msgspec.ValidationError):  # codex reports a broken file
        servers = tomllib.loads((folder / "config.toml").read_text()).get("mcp_servers", {})
        return msgspec.convert(servers, dict[str, Json])
    return {}


def tokens(usage: Json) -> Tokens:
    total, output, read, written = numbers(
        usage, "input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"
    )
    return Tokens(total - read - written, output, read, written)


def reset_time(limits: Json) -> float | None:
    windows = [limits.get(name) or {} for name in ("primary", "secondary")]
    used_up = [window for window in windows if window.get("used_percent", 0) >= 100]
    return max((window.get("resets_at") or 0 for window in used_up), default=0) or None
