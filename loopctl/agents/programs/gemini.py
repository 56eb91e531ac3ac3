"""Google's Gemini CLI. Its events give usage only at the end, so its session log is followed."""

import json
import os
import re
import time
from pathlib import Path

from loopctl.agents.messages import Json
from loopctl.agents.programs import settings
from loopctl.agents.programs.program import (
    Launch,
    LaunchLimits,
    Program,
    SessionLog,
    Tokens,
    kind_of_error,
    numbers,
)
from loopctl.process.needs import ProgramNeeds

TOOLS = {
    "read": ["read_file", "read_many_files", "list_directory", "glob", "grep_search"],
    "edit": ["replace"],
    "write": ["write_file"],
    "shell": ["run_shell_command", "list_background_processes", "read_background_output"],
    "web_search": ["google_web_search"],
    "web_fetch": ["web_fetch"],
}
REFUSALS = ("policy_violation", "tool_not_registered")
# It exits with an HTTP status modulo 256, or with a code of its own.
EXIT_LIMIT = 429 % 256
EXIT_LOGIN = (41, 401 % 256, 403 % 256)
EXIT_OUTAGE = tuple(status % 256 for status in (500, 502, 503, 504))
EXIT_TURNS = 53


class Gemini(Program):
    package = "@google/gemini-cli"
    login = "set GEMINI_API_KEY, or run `gemini` once to set up Vertex AI"

    _log: SessionLog | None = None
    _resets_at: float | None = None
    _awaits_reply = True  # what the model says next begins a turn

    def needs(self, directory: Path) -> ProgramNeeds:
        own = own_folder()
        files = (str(own / "settings.json"), str(directory / ".gemini/settings.json"))
        extensions = sorted(own.glob("extensions/*/gemini-extension.json"))
        text = settings.text_of(*map(Path, files), *extensions)
        uses_vertex = "vertex-ai" in text or "GOOGLE_GENAI_USE_VERTEXAI" in os.environ
        code = ".env GEMINI.md agents/ commands/ extensions/ hooks/ policies/ skills/"
        return ProgramNeeds(
            write=(f"{own}/",),
            read=settings.google_login() if uses_vertex else (),
            settings=(*files, *settings.paths(own, code), *settings.scripts_in(own)),
            # It also takes its key from a project's .env file.
            variables=settings.variables(rf"GEMINI_\w+|{settings.GOOGLE_VARIABLES}", text)
            | {"GEMINI_API_KEY", "GOOGLE_API_KEY"},
        )

    def launch(self, limits: LaunchLimits) -> Launch:
        if self.agent.tools is None:
            policy = rule("invoke_agent", "deny", 999)  # its spend would show only at the end
        else:
            names = [name for tool in self.agent.tools for name in TOOLS[tool]]
            policy = rule("*", "deny", 998) + "".join(rule(name, "allow", 999) for name in names)
        (limits.scratch / "tools.toml").write_text(policy)
        arguments = ["--output-format=stream-json", "--approval-mode=yolo", "--skip-trust"]
        arguments.append(f"--admin-policy={limits.scratch / 'tools.toml'}")
        if self.model:
            arguments.append(f"--model={self.model}")
        return Launch(arguments, {})

    def as_text(self, prompt: str) -> str:
        # Otherwise an "@path" in a check's output would send that file to the model.
        return super().as_text(prompt).replace("@", "\\@")

    def event(self, event: Json) -> None:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self.model = event.get("model", self.model)
                self._log = SessionLog(own_folder() / "tmp", f"*/chats/*-{session[:8]}.jsonl")
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._answering()
                self.text += text
            case {"type": "tool_use", "tool_id": str(call), "tool_name": str(name)}:
                self._answering()
                if not self.running:
                    self.said.append(self.text)
                self.running[call] = name
                self.used_tool(name, event.get("parameters", {}))
            case {"type": "tool_result", "tool_id": str(call)}:
                name = self.running.pop(call, "a tool")
                if event.get("error", {}).get("type") in REFUSALS:
                    self.blocked.append(name)
                self.is_between_calls = self._awaits_reply = not self.running
            case {"type": "result"}:
                self.poll()
                stats = event.get("stats", {})
                self.count_total(tokens(*numbers(stats, "total_tokens", "input_tokens", "cached")))
                self.is_between_calls = False
                self.recovered()
                if event.get("status") == "error":
                    message = event.get("error", {}).get("message", "it failed")
                    self.failed(kind_of_error(None, message), message)
                else:
                    self.said.append(self.text)

    def _answering(self) -> None:
        if self._awaits_reply:
            self.turns += 1
            self.text = ""
        self._awaits_reply = False
        self.recovered()

    def log_line(self, line: str) -> None:
        if line.startswith("Attempt ") and "Retrying" in line:
            # Tool errors are copied to stderr, so once a tool has run only the exit code counts.
            if not self.turns and kind_of_error(None, line) == "outage":
                self.failed("outage", line, retrying=True)
            else:
                self.activity.append(line)
        elif delay := re.fullmatch(r"  retryDelayMs: (\d{1,12})(\.\d+)?,?", line):
            self._resets_at = time.time() + int(delay[1]) / 1000
        elif "Ignoring --admin-policy" in line and self.agent.tools is not None and not self.turns:
            self.failed("unavailable", "this machine's policies keep it from enforcing `tools`")

    def poll(self) -> None:
        for record in self._log.new_records() if self._log else ():
            match record:
                case {"id": str(call), "model": str(model), "tokens": dict(usage)}:
                    self.model = model
                    self.count(call, model, tokens(*numbers(usage, "total", "input", "cached")))

    def exited(self, code: int) -> None:
        message = self.fault.message if self.fault else ""
        if code == EXIT_TURNS:
            self.fault, self.out_of_turns = None, True
        elif code in EXIT_LOGIN or "API key not valid" in message or "limit: 0" in message:
            self.failed("unavailable", message)
        elif code == EXIT_LIMIT:
            self.failed("limit", message, self._resets_at)
        elif code in EXIT_OUTAGE:
            self.failed("outage", message)


def own_folder() -> Path:
    return settings.folder("GEMINI_CLI_HOME", "") / ".gemini"


def rule(tool: str, decision: str, priority: int) -> str:
    return (
        f'[[rule]]\ntoolName = {json.dumps(tool)}\ndecision = "{decision}"\npriority = {priority}\n'
    )


def tokens(total: int, read: int, cached: int) -> Tokens:
    """A call's tokens. Thinking is billed as output, but shows only in the total."""
    return Tokens(read - cached, total - read, cached)
