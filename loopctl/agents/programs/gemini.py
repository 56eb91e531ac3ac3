"""Google's Gemini CLI. Its events give usage only at the end, so its session log is followed."""

import json
import os
import re
import time
from pathlib import Path

from loopctl.agents.programs.program import (
    Json,
    Launch,
    Program,
    SessionLog,
    Terms,
    Tokens,
    numbers,
)

TOOLS = {
    "read": ["read_file", "read_many_files", "list_directory", "glob", "grep_search"],
    "edit": ["replace"],
    "write": ["write_file"],
    "shell": ["run_shell_command", "list_background_processes", "read_background_output"],
    "web_search": ["google_web_search"],
    "web_fetch": ["web_fetch"],
}
# It exits with an HTTP status modulo 256, or with a code of its own.
EXIT_LIMIT = 429 % 256
EXIT_LOGIN = (41, 401 % 256, 403 % 256)
EXIT_TURNS = 53


class Gemini(Program):
    package = "@google/gemini-cli"
    login = "run `gemini` once and sign in"

    _log: SessionLog | None = None
    _resets_at: float | None = None
    _asked = True  # what the model says next begins a turn

    def launch(self, terms: Terms) -> Launch:
        if self.agent.tools is None:
            policy = rule("invoke_agent", "deny", 999)  # its spend would show only at the end
        else:
            names = [name for tool in self.agent.tools for name in TOOLS[tool]]
            policy = rule("*", "deny", 998) + "".join(rule(name, "allow", 999) for name in names)
        (terms.scratch / "tools.toml").write_text(policy)
        arguments = ["--output-format=stream-json", "--approval-mode=yolo", "--skip-trust"]
        arguments.append(f"--admin-policy={terms.scratch / 'tools.toml'}")
        if self.agent.model:
            arguments.append(f"--model={self.agent.model}")
        return Launch(arguments, {})

    def as_text(self, prompt: str) -> str:
        # Otherwise an "@path" in a check's output would send that file to the model.
        return super().as_text(prompt).replace("@", "\\@")

    def event(self, event: Json) -> None:
        match event:
            case {"type": "init", "session_id": str(session)}:
                home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
                self.model = event.get("model", self.model)
                self._log = SessionLog(home / ".gemini/tmp", f"*/chats/*-{session[:8]}.jsonl")
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._answering()
                self.text += text
            case {"type": "tool_use", "tool_id": str(call), "tool_name": str(name)}:
                self._answering()
                self.running[call] = name
                self.used_tool(name, event.get("parameters", {}))
            case {"type": "tool_result", "tool_id": str(call)}:
                name = self.running.pop(call, "a tool")
                if event.get("error", {}).get("type") in (
                    "policy_violation",
                    "tool_not_registered",
                ):
                    self.blocked.append(name)
                self.calling_again = self._asked = not self.running
            case {"type": "result"}:
                self.poll()
                stats = event.get("stats", {})
                self.settle(tokens(*numbers(stats, "total_tokens", "input_tokens", "cached")))
                self.calling_again = False
                self.recovered()
                if event.get("status") == "error":
                    self.failed("failed", event.get("error", {}).get("message", "it failed"))

    def _answering(self) -> None:
        if self._asked:
            self.turns += 1
            self.text = ""
        self._asked = False
        self.recovered()

    def log_line(self, line: str) -> None:
        # Tool errors are copied to stderr, so a line here never starts a wait: the exit code does.
        if line.startswith("Attempt ") and "Retrying" in line:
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


def rule(tool: str, decision: str, priority: int) -> str:
    return (
        f'[[rule]]\ntoolName = {json.dumps(tool)}\ndecision = "{decision}"\npriority = {priority}\n'
    )


def tokens(total: int, read: int, cached: int) -> Tokens:
    """Thinking is billed as output, but shows only in the total."""
    return Tokens(read - cached, total - read, cached)
