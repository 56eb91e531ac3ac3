"""What the Messages API refuses, so that the scripted model refuses it too."""

import hashlib
import json
from itertools import groupby

REMOVED_PARAMETERS = ("temperature", "top_p", "top_k")
BLOCK_FIELDS = {
    "text": {"type", "text", "citations"},
    "thinking": {"type", "thinking", "signature"},
    "tool_use": {"type", "id", "name", "input", "caller"},
    "tool_result": {"type", "tool_use_id", "content", "is_error"},
}


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def turns(messages):
    """(role, blocks) pairs. The API reads neighbouring messages of one role as one turn."""
    return [
        (role, [block for message in group for block in as_blocks(message["content"])])
        for role, group in groupby(messages, key=lambda message: message["role"])
    ]


def essence(block):
    return {k: v for k, v in block.items() if v is not None and k != "cache_control"}


def fingerprints(body, reply=()):
    """(role, digest of everything so far) for each block of a conversation."""
    opening = [*as_blocks(body.get("system")), *body.get("tools", [])]
    digest = hashlib.sha256(json.dumps([*map(essence, opening)], sort_keys=True).encode())
    result = []
    for role, blocks in [*turns(body["messages"]), ("assistant", reply)]:
        for block in blocks:
            digest.update(json.dumps([role, essence(block)], sort_keys=True).encode())
            result.append((role, digest.hexdigest()))
    return result


def parameter_faults(body):
    for name in REMOVED_PARAMETERS:
        if name in body:
            yield f"{name} is not supported"
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "a forced tool_choice is not supported"
    thinking = body.get("thinking", {})
    if thinking.get("type") == "disabled" or "budget_tokens" in thinking:
        yield "thinking cannot be disabled or given budget_tokens"
    if body.get("max_tokens", 0) < 1:
        yield "max_tokens must be at least 1"
    names = [tool["name"] for tool in body.get("tools", [])]
    if len(set(names)) < len(names):
        yield "tool names must be unique"


def content_faults(body):
    if not body["messages"] or body["messages"][0]["role"] != "user":
        yield "messages must begin with a user message"
    for index, message in enumerate(body["messages"]):
        if not message["content"]:
            yield f"messages.{index}: content must not be empty"
        for block in as_blocks(message["content"]):
            kind = block["type"]
            if kind == "text" and not block["text"].strip():
                yield f"messages.{index}: text blocks must not be empty"
            if kind == "tool_result" and block.get("is_error") and not block.get("content"):
                yield f"messages.{index}: a tool_result with is_error must have content"
            if extra := set(block) - BLOCK_FIELDS.get(kind, set(block)) - {"cache_control"}:
                yield f"messages.{index}: a {kind} block has no field {min(extra)}"


def pairing_faults(body):
    waiting = []
    for role, blocks in turns(body["messages"]):
        if role == "assistant":
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        elif role == "user":
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            if sorted(answered) != sorted(waiting):
                yield f"tool results {answered} do not pair with tool calls {waiting}"
            if any(block["type"] != "tool_result" for block in blocks[: len(answered)]):
                yield "tool results must come first in their message"
            waiting = []


class History:
    """The conversations served so far. A request must continue one of them, or start afresh."""

    def __init__(self):
        self._stop_reasons = {}

    def add(self, body, content, stop_reason):
        # What cannot be sent back may be left out: empty text, and a call that was cut short.
        kept = [block for block in content if block["type"] != "text" or block["text"].strip()]
        self._stop_reasons[fingerprints(body, kept)[-1]] = stop_reason
        if stop_reason == "max_tokens":
            without_calls = [block for block in kept if block["type"] != "tool_use"]
            self._stop_reasons[fingerprints(body, without_calls)[-1]] = stop_reason

    def faults(self, body):
        replies = [mark for mark in fingerprints(body) if mark[0] == "assistant"]
        if not replies:
            return
        stop_reason = self._stop_reasons.get(replies[-1])
        if body["messages"][-1]["role"] == "assistant" and stop_reason != "pause_turn":
            yield "prefill is not supported: the last message must be the user's"
        if stop_reason is None:
            yield (
                "history is append-only: the system prompt, the tools, an earlier message "
                "or a reply differs from what was exchanged"
            )
