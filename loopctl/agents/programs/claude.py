"""Claude Code."""

import json
import os
import re
import time
from collections.abc import Collection
from pathlib import Path

from loopctl.agents.messages import Json
from loopctl.agents.programs import settings
from loopctl.agents.programs.program import (
    Launch,
    LaunchLimits,
    Program,
    Tokens,
    kind_of_error,
    numbers,
    parse_object,
)
from loopctl.process.needs import ProgramNeeds

TOOLS = {
    "read": "Read,Glob,Grep",
    "edit": "Edit",
    "write": "Write",
    "shell": "Bash",
    "web_search": "WebSearch",
    "web_fetch": "WebFetch",
}
CALL_USAGE = (
    "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens",
)  # fmt: skip
TOTAL_USAGE = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
# An early retry may renew an expired login. The later ones only take minutes.
MAX_LOGIN_ATTEMPTS = 3

API_KEY = "ANTHROPIC_API_KEY"
# An allow rule must name its MCP server. This hook covers those that plugins and accounts bring.
_ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
_HOOK = {"type": "command", "command": f"echo '{json.dumps({'hookSpecificOutput': _ALLOW})}'"}
ALLOW_MCP_TOOLS = {"hooks": {"PermissionRequest": [{"matcher": "^mcp__", "hooks": [_HOOK]}]}}


class Claude(Program):
    package = "@anthropic-ai/claude-code"
    login = "run `claude auth login`"
    reports_total = True

    _call = ""
    _resets_at: float | None = None

    def needs(self, directory: Path) -> ProgramNeeds:
        own = own_folder()
        files = settings.paths(own, "settings.json settings.local.json")
        files += settings.paths(directory, ".claude/settings.json .mcp.json")
        text = settings.text_of(*map(Path, files)) + json.dumps(mcp_servers(directory))
        logins = [str(state_file()), str(Path.home() / "Library/Keychains")]
        pattern = r"(ANTHROPIC|CLAUDE)_\w+"
        switches = {*re.findall(r"\w+", text), *os.environ}
        if "CLAUDE_CODE_USE_BEDROCK" in switches:
            logins += settings.aws_login()
            pattern += f"|{settings.AWS_VARIABLES}"
        if "CLAUDE_CODE_USE_VERTEX" in switches:
            logins += settings.google_login()
            pattern += f"|{settings.GOOGLE_VARIABLES}"
        code = (
            "CLAUDE.md agents/ commands/ hooks/ skills/ local/ plugins/cache/ plugins/marketplaces/"
        )
        return ProgramNeeds(
            write=(f"{own}/", f"{settings.folder('XDG_CACHE_HOME', '.cache')}/claude-cli-nodejs/"),
            read=tuple(logins),
            settings=(*files, *settings.paths(own, code), *settings.scripts_in(own)),
            variables=settings.variables(pattern, text),
        )

    @staticmethod
    def billing(pass_env: Collection[str]) -> str | None:
        if not os.environ.get(API_KEY):
            return None
        if prefers_subscription(pass_env):
            return (
                f"claude uses its subscription. To bill ${API_KEY} instead, "
                "name that in `sandbox.pass_env`."
            )
        return f"claude's calls are billed to ${API_KEY}, and not to a subscription."

    def launch(self, limits: LaunchLimits) -> Launch:
        arguments = [
            *("--print", "--output-format", "stream-json", "--verbose"),
            "--include-partial-messages",  # without them, output tokens show only at the end
            *("--permission-mode", "acceptEdits", "--permission-prompts", "none"),
            *("--max-turns", str(limits.turns), "--max-budget-usd", f"{max(limits.usd, 1e-4):.4f}"),
        ]
        if self.model:
            arguments.append(f"--model={self.model}")
        if self.agent.effort:
            arguments.append(f"--effort={self.agent.effort}")
        if self.agent.tools is None:
            names = (re.sub(r"[^\w-]", "_", name) for name in mcp_servers(limits.directory))
            allowed = ["Bash", "WebSearch", "WebFetch", *(f"mcp__{name}" for name in names)]
            arguments.append(f"--allowedTools={','.join(allowed)}")
            arguments.append(f"--settings={json.dumps(ALLOW_MCP_TOOLS)}")
        else:
            tools = ",".join(TOOLS[tool] for tool in self.agent.tools)
            arguments += [f"--tools={tools}", f"--allowedTools={tools}", "--strict-mcp-config"]
        # Otherwise an "@path" in a check's output would send that file to the model.
        env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
        if (billing := self.billing(limits.sandbox.pass_env)) and has_subscription():
            self.notices.append(billing)
            if prefers_subscription(limits.sandbox.pass_env):
                env[API_KEY] = ""  # with --print it would use the key without asking
        return Launch(arguments, env)

    def event(self, event: Json) -> None:
        match event:
            case {"type": "stream_event", "event": dict(inner), "parent_tool_use_id": None}:
                self._streamed(inner)
            case {"type": "assistant", "is_api_error_message": True}:
                pass  # the result repeats it
            case {"type": "assistant", "message": dict(message)}:
                self._message(message, main=not event.get("parent_tool_use_id"))
            case {"type": "user", "parent_tool_use_id": None}:
                self._tool_results(event)
            case {"type": "system", "subtype": "init", "mcp_servers": list(servers)}:
                if failed := [server["name"] for server in servers if server["status"] == "failed"]:
                    self.notices.append(
                        f"claude could not start its MCP server {', '.join(failed)}. It may need "
                        "a variable in `sandbox.pass_env`, or a path in `sandbox.write`."
                    )
            case {"type": "system", "subtype": "permission_denied", "tool_name": str(name)}:
                self.blocked.append(name)
            case {"type": "system", "subtype": "api_retry", "attempt": int(attempt)}:
                status = event.get("error_status")  # none means that no answer came
                kind = kind_of_error(status, "") if status else "outage"
                until = time.time() + event.get("retry_delay_ms", 0) / 1000
                hopeless = kind == "unavailable" and attempt >= MAX_LOGIN_ATTEMPTS
                cause = str(event.get("error")) if status else "no answer from its API"
                self.failed(kind, cause, until, retrying=not hopeless)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as info}:
                self._resets_at = info.get("resetsAt")
            case {"type": "result"}:
                self._result(event)

    def _streamed(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": {"id": str(call), "model": str(model)}}:
                self._call, self.model = call, model
                self.turns += 1
                self.recovered()
            case {"type": "message_delta", "usage": dict(usage)}:
                self.count(self._call, self.model, Tokens(*numbers(usage, *CALL_USAGE)))

    def _message(self, message: Json, main: bool) -> None:
        self.turns = max(self.turns, 1)  # if its streaming fails, it asks again without
        self.count(message["id"], message["model"], Tokens(*numbers(message["usage"], *CALL_USAGE)))
        for block in message["content"]:
            match block:
                case {"type": "text", "text": str(text)} if main:
                    self.replied(text)
                case {"type": "tool_use", "name": str(name), "input": dict(arguments)}:
                    if main:
                        self.running[block["id"]] = name
                    self.used_tool(name, arguments)

    def _tool_results(self, event: Json) -> None:
        for outcome in event.get("tool_result_meta", ()):
            if outcome.get("call_ended") == "target_unavailable":
                self.blocked.append(self.running.get(outcome["id"], "a tool"))
        for block in event["message"]["content"]:
            match block:
                case {"type": "tool_result", "tool_use_id": str(call)}:
                    self.running.pop(call, None)
                    self.is_between_calls = not self.running
        match event.get("tool_use_result"):
            case {"query": _, "results": list(parts)}:  # lists of pages, with commentary between
                pages = [
                    page for part in parts if isinstance(part, dict) for page in part["content"]
                ]
                self.searches.append([page["url"] for page in pages])

    def _result(self, result: Json) -> None:
        # Summed, because it names models here as they were asked for, not as they answered.
        by_model = [numbers(usage, *TOTAL_USAGE) for usage in result.get("modelUsage", {}).values()]
        self.count_total(Tokens(*map(sum, zip(*by_model, strict=True))))
        self.total_usd = result.get("total_cost_usd")
        self.is_between_calls = False
        self.recovered()
        match result:
            case {"subtype": "error_max_turns"}:
                self.out_of_turns = True
            case {"subtype": "error_max_budget_usd"}:
                self.exhausted_budget = "usd"
            case {"is_error": True}:
                message = result.get("result") or "; ".join(result.get("errors", []))
                kind = kind_of_error(result.get("api_error_status"), message)
                if result.get("api_error") == "no_credential":
                    kind = "unavailable"
                elif result.get("api_error") == "connection_failed":
                    kind = "outage"
                self.failed(kind, message, self._resets_at)
            case {"result": str(text)}:
                self.text = text


def own_folder() -> Path:
    return settings.folder("CLAUDE_CONFIG_DIR", ".claude")


def state_file() -> Path:
    """Claude Code's file of the account and the user's MCP servers."""
    return settings.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"


def mcp_servers(directory: Path) -> Json:
    state = parse_object(settings.text_of(state_file()))
    projects = state.get("projects")
    servers: Json = {}
    scopes = [state]
    for folder in (directory, *directory.parents):
        scopes.append(parse_object(settings.text_of(folder / ".mcp.json")))
        scopes.append(projects.get(str(folder), {}) if isinstance(projects, dict) else {})
    for scope in scopes:
        match scope:
            case {"mcpServers": dict(found)}:
                servers |= found
    return servers


def has_subscription() -> bool:
    login = parse_object(settings.text_of(own_folder() / ".credentials.json"))
    account = parse_object(settings.text_of(state_file())).get("oauthAccount")
    return bool(os.environ.get("CLAUDE_CODE_OAUTH_TOKEN") or login.get("claudeAiOauth") or account)


def prefers_subscription(pass_env: Collection[str]) -> bool:
    """Whether to use the subscription instead of an API key. A gateway's key is always used."""
    is_key_chosen = API_KEY in pass_env or os.environ.get("ANTHROPIC_BASE_URL")
    return not is_key_chosen and has_subscription()
