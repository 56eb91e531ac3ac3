"""Migrating the events of an earlier stored format to today's, as a journal is read.

Stored events are never rewritten, because a process of the earlier release may still be adding to
them. Each driver says which format it writes, so one journal can hold both.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from loopctl import events as e
from loopctl.process.secrets import unmask_first_format

if TYPE_CHECKING:
    from loopctl.engine.state import State


def from_first_format(state: "State", event: e.Event) -> e.Event:
    """Convert an event of format 1. `state` holds the earlier events, already converted."""
    if _is_users_text(state, event) and b"[secret " in (body := e.encode(event)):
        event = e.decode(e.encode(unmask_first_format(msgspec.json.decode(body))))
    if isinstance(event, e.StepStarted):
        found = re.match(r"round/(\d+)/", event.key)
        name = event.key.rpartition("/")[2] if event.kind == "note" else ""
        kind = {"origin": "start", "merge": "merge"}.get(name, event.kind)
        return msgspec.structs.replace(event, kind=kind, round=int(found[1]) if found else 0)
    if isinstance(event, e.Undone) and state.undone and event.after:
        return e.Redone(at=event.at) if event.after == state.undone[-1].before else event
    if isinstance(event, e.StepDone) and state.steps[event.key].kind in ("start", "note", "check"):
        state.kept.update(_trees_in(msgspec.json.decode(event.result)))
    if isinstance(event, e.StepDone) and (result := _loop_step_result(state, event)) is not None:
        return msgspec.structs.replace(event, result=msgspec.Raw(e.encode(result)))
    if isinstance(event, e.StepDone) and (migrate := _RESULTS.get(state.steps[event.key].kind)):
        result = migrate(msgspec.json.decode(event.result))
        return msgspec.structs.replace(event, result=msgspec.Raw(e.encode(result)))
    return event


def _loop_step_result(state: "State", event: e.StepDone) -> dict[str, Any] | None:
    """Today's result for those steps of a loop that have gained fields."""
    step, old = state.steps[event.key], msgspec.json.decode(event.result)
    if step.kind == "start":
        loop_dir = (old.get("setting") or {}).get("loop_dir")
        for path in [x for x in old.get("outside", ()) if x.startswith(f"{loop_dir}/")]:
            # Each worker has the loop's folder at another path.
            portable = path.replace(loop_dir, "$LOOPCTL_LOOP_DIR", 1)
            old["outside"][portable] = old["outside"].pop(path)
        since = old.get("standard", {}).get("since", 0.0)
        return {**old, "position": len(state.snapshots), "since": since}
    if step.kind == "check" and isinstance(old, dict) and "results" in old:
        # Its `passed` already says whether tests were lost.
        return {**old, "ended": event.at, "comparisons": [{} for _ in old["results"]]}
    if step.kind == "note" and re.search(r"(^|/)round/\d+/leave$", event.key):
        return {"number": step.round}  # the last round was what it left
    return None


def _trees_in(result: Any) -> list[str]:
    """The trees that a step's result names. Format 1 had no `Kept` events to list them."""
    fields = ("tree", "base", "before", "after") if isinstance(result, dict) else ()
    return [result[name] for name in fields if isinstance(result.get(name), str)]


def _is_users_text(state: "State", event: e.Event) -> bool:
    """Whether a mask in this event stands for a value. An agent may have written any other."""
    if isinstance(event, e.StepDone):
        return state.steps[event.key].kind == "note" and event.key.endswith("/definition")
    if isinstance(event, e.StepStarted):
        return event.kind == "setup"
    return isinstance(event, e.RunCreated | e.RunStarted)


def _opening(prompt: str) -> dict[str, Any]:
    """A conversation's opening with its tools, which format 1 did not store."""

    def tool(name: str, description: str, required: str, optional: str = "") -> dict[str, Any]:
        properties = {each: {"type": "string"} for each in required.split()}
        properties |= {each: {"type": "integer"} for each in optional.split()}
        schema = {"type": "object", "properties": properties, "required": required.split()}
        return {"name": name, "description": description, "schema": schema}

    read = "Read a text file, from line `offset` for `limit` lines, or list a folder."
    shell = "Run bash. Nothing it starts outlives it. `timeout` is in seconds (300)."
    tools = [
        tool("read", read, "path", "offset limit"),
        tool("edit", "Replace `old`, which must match exactly once, with `new`.", "path old new"),
        tool("write", "Create or replace a file.", "path content"),
        tool("shell", shell, "command", "timeout"),
    ]
    return {"prompt": prompt, "tools": tools}


def _turn(turn: dict[str, Any]) -> dict[str, Any]:
    """Convert a model's turn from the Messages API's own stop reason and blocks."""
    stop = {
        "max_tokens": "length",
        "pause_turn": "paused",
        "refusal": "refused",
        "schema_enforcement_failed": "invalid",
        "model_context_window_exceeded": "overflow",
    }.get(turn["stop_reason"], "done")
    return {"stop": stop, "parts": [*map(_part, turn["content"])], "tokens": turn["tokens"]}


def _part(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "text", "text": text, **rest}:
            return {"type": "text", "text": text, "vendor": rest}
        case {"type": "tool_use", "id": id, "name": name, "input": given, **rest}:
            return {"type": "tool_call", "id": id, "name": name, "arguments": given, "vendor": rest}
        case {"type": "server_tool_use", "name": name, "input": given, **rest}:
            return {"type": "server_call", "name": name, "arguments": given, "vendor": rest}
    return {"type": "opaque", "vendor": block}


# By the kind of step: from its stored result to today's.
_RESULTS: dict[str, Callable[[Any], Any]] = {"prompt": _opening, "model": _turn}
