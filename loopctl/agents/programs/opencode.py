"""opencode."""

import json
import os
import re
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
LIMIT = r"(?i)(rate|usage).?limit|too many requests|overloaded"
# The variables of each provider. One that is not listed has those that start with its name.
PROVIDER_VARIABLES = {
    "amazon-bedrock": settings.AWS_VARIABLES,
    "github-copilot": "GITHUB_TOKEN",
    "google": r"(GOOGLE|GEMINI)_\w+",
    "google-vertex": settings.GOOGLE_VARIABLES,
    "google-vertex-anthropic": settings.GOOGLE_VARIABLES,
    "huggingface": "HF_TOKEN",
    "moonshotai": r"MOONSHOT_\w+",
    "togetherai": r"TOGETHER_\w+",
    "vercel": r"AI_GATEWAY_\w+",
    "zai": r"ZHIPU_\w+",
}
# With no model named anywhere, it takes the first provider that it finds a key for.
USUAL_PROVIDERS = (
    "anthropic",
    "openai",
    "google",
    "openrouter",
    "deepseek",
    "groq",
    "mistral",
    "xai",
)


class OpenCode(Program):
    package = "opencode-ai"
    login = "run `opencode auth login`"

    _cause = ""  # from its log, for an error event that says only "UnknownError"

    @staticmethod
    def tools_problem(tools: set[str]) -> str | None:
        if ("edit" in tools) != ("write" in tools):
            return "it has edit and write together or not at all"
        return None

    def needs(self, directory: Path) -> ProgramNeeds:
        config = settings.folder("XDG_CONFIG_HOME", ".config") / "opencode"
        names = "opencode.json opencode.jsonc"
        in_project = (
            *settings.paths(directory, names),
            *settings.paths(directory / ".opencode", names),
        )
        files = (*settings.paths(config, f"{names} config.json"), *in_project)
        chosen = Path(os.environ.get("OPENCODE_CONFIG") or os.devnull)
        text = settings.text_of(*map(Path, files), chosen)
        text += os.environ.get("OPENCODE_CONFIG_CONTENT", "")
        if self.model:
            providers = [self.model.partition("/")[0]]
        else:
            providers = re.findall(r'"model"\s*:\s*"([\w.-]+)/', text) or [*USUAL_PROVIDERS]
        patterns = [
            PROVIDER_VARIABLES.get(name) or re.escape(name.partition("-")[0].upper()) + r"_\w+"
            for name in (*providers, "opencode")
        ]
        logins = settings.aws_login() if "amazon-bedrock" in providers else ()
        if any(name.startswith("google-vertex") for name in providers):
            logins += settings.google_login()
        places = {
            "XDG_DATA_HOME": ".local/share",
            "XDG_STATE_HOME": ".local/state",
            "XDG_CACHE_HOME": ".cache",
        }
        code = "AGENTS.md agent/ agents/ command/ commands/ plugin/ plugins/ tool/ tools/"
        return ProgramNeeds(
            # It installs packages beside its settings as it starts.
            write=(
                f"{config}/",
                *(f"{settings.folder(*place)}/opencode/" for place in places.items()),
            ),
            read=logins,
            settings=(*files, *settings.paths(config, code)),
            variables=settings.variables("|".join(patterns), text),
        )

    def launch(self, limits: LaunchLimits) -> Launch:
        # A title saves the model call that would write one.
        arguments = ["run", "--format=json", "--auto", "--title=loopctl"]
        arguments += ["--print-logs", "--log-level=ERROR"]
        if self.model:
            arguments.append(f"--model={self.model}")
        if self.agent.effort:
            arguments.append(f"--variant={self.agent.effort}")
        if self.agent.tools is None:
            # What its sub-agents spend is reported nowhere that we could count it.
            return Launch(arguments, merged_settings("OPENCODE_PERMISSION", {"task": "deny"}))
        allowed = {name: "allow" for tool in self.agent.tools for name in PERMISSIONS[tool]}
        agent = {"mode": "primary", "permission": {"*": "deny", **allowed}}
        env = merged_settings("OPENCODE_CONFIG_CONTENT", {"agent": {"loopctl": agent}})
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
                self.replied(text)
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
                self.is_between_calls = part.get("reason") == "tool-calls"
            case "error", {"name": str(name)}:
                data = part.get("data", {})
                status = 401 if name == "ProviderAuthError" else data.get("statusCode")
                message = self._cause if name == "UnknownError" else ""
                message = message or data.get("message", name)
                self.failed(kind_of_error(status, message), message)

    def log_line(self, line: str) -> None:
        if self.fault and not self.fault.retrying:
            return
        if error := re.match(STREAM_ERROR, line):
            message = error[1].removeprefix("AI_APICallError: ")
            kind = "limit" if re.search(LIMIT, message) else kind_of_error(None, message)
            self.failed(kind, message, retrying=True)
        elif cause := re.search(r' message=failed \S+ error="([^"]*)"', line):
            self._cause = cause[1]


def merged_settings(variable: str, additions: Json) -> dict[str, str]:
    """A variable that holds JSON settings, keeping those that the user has put in it."""
    return {variable: json.dumps(parse_object(os.environ.get(variable, "")) | additions)}
