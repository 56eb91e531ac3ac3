"""Claude Code."""

import time

from loopctl.agents.programs.program import (
    Json,
    Launch,
    Program,
    Terms,
    Tokens,
    kind_of_status,
    numbers,
)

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
LOGIN_ATTEMPTS = 3


class Claude(Program):
    package = "@anthropic-ai/claude-code"
    login = "run `claude auth login`"
    reports_total = True

    _call = ""
    _resets_at: float | None = None

    def launch(self, terms: Terms) -> Launch:
        arguments = [
            *("--print", "--output-format", "stream-json", "--verbose"),
            "--include-partial-messages",  # without them, output tokens show only at the end
            *("--permission-mode", "acceptEdits", "--permission-prompts", "none"),
            *("--max-turns", str(terms.turns), "--max-budget-usd", f"{max(terms.usd, 1e-4):.4f}"),
        ]
        if self.agent.model:
            arguments.append(f"--model={self.agent.model}")
        if self.agent.effort:
            arguments.append(f"--effort={self.agent.effort}")
        if self.agent.tools is None:
            arguments.append("--allowedTools=Bash")
        else:
            tools = ",".join(TOOLS[tool] for tool in self.agent.tools)
            arguments += [f"--tools={tools}", f"--allowedTools={tools}", "--strict-mcp-config"]
        # Otherwise an "@path" in a check's output would send that file to the model.
        return Launch(arguments, {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})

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
            case {"type": "system", "subtype": "permission_denied", "tool_name": str(name)}:
                self.blocked.append(name)
            case {"type": "system", "subtype": "api_retry", "attempt": int(attempt)}:
                kind = kind_of_status(event.get("error_status"))
                until = time.time() + event.get("retry_delay_ms", 0) / 1000
                hopeless = kind == "unavailable" and attempt >= LOGIN_ATTEMPTS
                self.failed(kind, str(event.get("error")), until, retrying=not hopeless)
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
                    self.text = text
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
                    self.calling_again = not self.running
        match event.get("tool_use_result"):
            case {"query": _, "results": list(parts)}:  # lists of pages, with commentary between
                pages = [
                    page for part in parts if isinstance(part, dict) for page in part["content"]
                ]
                self.searches.append([page["url"] for page in pages])

    def _result(self, result: Json) -> None:
        # Summed, because it names models here as they were asked for, not as they answered.
        by_model = [numbers(usage, *TOTAL_USAGE) for usage in result.get("modelUsage", {}).values()]
        self.settle(Tokens(*map(sum, zip(*by_model, strict=True))))
        self.total_usd = result.get("total_cost_usd")
        self.calling_again = False
        self.recovered()
        match result:
            case {"subtype": "error_max_turns"}:
                self.out_of_turns = True
            case {"subtype": "error_max_budget_usd"}:
                self.short_of = "usd"
            case {"is_error": True}:
                message = result.get("result") or "; ".join(result.get("errors", []))
                kind = kind_of_status(result.get("api_error_status"))
                if result.get("api_error") == "no_credential":
                    kind = "unavailable"
                self.failed(kind, message, self._resets_at)
            case {"result": str(text)}:
                self.text = text
