"""opencode."""

import json
import os
import re

from loopctl.agents.programs.program import (
    Json,
    Kind,
    Launch,
    Program,
    Terms,
    Tokens,
    kind_of_status,
    numbers,
    parse,
)

PERMISSIONS = {
    "read": ["read", "glob", "grep", "list"],
    "edit": ["edit"],
    "write": ["edit"],
    "shell": ["bash"],
    "web_search": ["websearch"],
    "web_fetch": ["webfetch"],
}
REFUSALS = ("The user has specified a rule", "The user rejected", "Model tried to call unavailable")
# While it retries it prints no event, only this log line, which has the message but no status.
STREAM_ERROR = r'timestamp=\S+ level=ERROR \S+ message="stream error" .*? error\.error="(.*)"'
LIMIT = r"(?i)(rate|usage).?limit|too many requests"


class OpenCode(Program):
    package = "opencode-ai"
    login = "run `opencode auth login`"

    _cause = ""

    @staticmethod
    def tools_problem(tools: set[str]) -> str | None:
        if ("edit" in tools) != ("write" in tools):
            return "it has edit and write together or not at all"
        return None

    def launch(self, terms: Terms) -> Launch:
        # A title saves the model call that would write one.
        arguments = ["run", "--format=json", "--auto", "--title=loopctl"]
        arguments += ["--print-logs", "--log-level=ERROR"]
        if self.agent.model:
            arguments.append(f"--model={self.agent.model}")
        if self.agent.effort:
            arguments.append(f"--variant={self.agent.effort}")
        if self.agent.tools is None:
            # What its sub-agents spend is reported nowhere that we could count it.
            return Launch(arguments, extended("OPENCODE_PERMISSION", {"task": "deny"}))
        allowed = {name: "allow" for tool in self.agent.tools for name in PERMISSIONS[tool]}
        agent = {"mode": "primary", "permission": {"*": "deny", **allowed}}
        env = extended("OPENCODE_CONFIG_CONTENT", {"agent": {"loopctl": agent}})
        if "websearch" in allowed:
            env["OPENCODE_ENABLE_EXA"] = "1"  # its search provider
        return Launch([*arguments, "--agent=loopctl"], env)

    def event(self, event: Json) -> None:
        part: Json = event.get("part") or event.get("error") or {}
        match event.get("type"), part:
            case "step_start", _:
                self.turns += 1
                self.recovered()
            case "text", {"text": str(text)}:
                self.text = text
            case "tool_use", {"tool": str(name), "state": dict(state)}:
                self.used_tool(name, state.get("input", {}))
                if name == "invalid" or state.get("error", "").startswith(REFUSALS):
                    self.blocked.append(state.get("input", {}).get("tool", name))
            case "step_finish", {"id": str(call), "tokens": dict(usage)}:
                read, written, thought = numbers(usage, "input", "output", "reasoning")
                cached = numbers(usage.get("cache", {}), "read", "write")
                model = self.model.partition("/")[2]
                # A cost of 0 is a subscription, or a model that it has no price for.
                usd = part.get("cost") or None
                self.count(call, model, Tokens(read, written + thought, *cached), usd)
                self.calling_again = part.get("reason") == "tool-calls"
            case "error", {"name": str(name)}:
                data = part.get("data", {})
                status = 401 if name == "ProviderAuthError" else data.get("statusCode")
                message = self._cause if name == "UnknownError" else ""
                self.failed(kind_of_status(status), message or data.get("message", name))

    def log_line(self, line: str) -> None:
        if self.fault and not self.fault.retrying:
            return
        if error := re.match(STREAM_ERROR, line):
            kind: Kind = "limit" if re.search(LIMIT, error[1]) else "failed"
            self.failed(kind, error[1].removeprefix("AI_APICallError: "), retrying=True)
        elif cause := re.search(r' message=failed \S+ error="([^"]*)"', line):
            self._cause = cause[1]


def extended(variable: str, additions: Json) -> dict[str, str]:
    """A variable that holds JSON settings, keeping those that the user has put in it."""
    return {variable: json.dumps(parse(os.environ.get(variable, "")) | additions)}
