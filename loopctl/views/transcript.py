"""What was said and done in a run's steps, in order."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from loopctl.engine.state import State, Step

if TYPE_CHECKING:
    from loopctl.agents.messages import Part


class Entry(NamedTuple):
    key: str
    kind: str  # prompt, model, tool, reply, result, error or log
    text: str = ""
    file: str | None = None  # for a log, a name among the run's files


def entries(state: State, steps: Iterable[Step]) -> Iterator[Entry]:
    # The agents package loads the engine, which `runs` and `show` must not wait for.
    from loopctl.agents.messages import Opening, ToolResult, Turn

    logs: dict[str, list[str]] = {}
    for logged in state.logs:
        logs.setdefault(logged.key, []).append(logged.file)
    for step in steps:
        has_result = step.value(object) is not None
        if step.kind == "prompt" and has_result:
            yield Entry(step.key, "prompt", step.value(Opening).prompt)
        elif step.kind == "model" and has_result:
            turn = step.value(Turn)
            if turn.interjection:
                yield Entry(step.key, "prompt", turn.interjection)
            yield Entry(step.key, "model", "\n".join(filter(None, map(_part, turn.parts))))
        elif step.kind == "tool" and has_result:
            yield Entry(step.key, "tool", step.value(ToolResult).text)
        else:
            yield from (Entry(step.key, "log", file=file) for file in logs.get(step.key, ()))
            if step.kind == "python" and has_result:
                yield Entry(step.key, "result", outcome(step))
        if step.error:
            yield Entry(step.key, "error", step.error)
    # Loopctl's own faults belong to no step.
    yield from (Entry("", "log", file=file) for file in logs.get("traceback", ())[-1:])


def outcome(step: Step) -> str:
    """A step's evidence in short: an agent's reply, a check's failures, or a returned value."""
    value: Any = step.value(object)
    match step.kind, value:
        case _, None:
            return step.error or ""
        case "check", {"results": results}:
            parts = ((r["objection"], r["reading"]["digest"]) for r in results if not r["passed"])
            return "\n".join(filter(None, (text for part in parts for text in part))).strip()
        case "check", {"digest": text}:
            return str(text)
        case "shell", {"stdout": text}:
            return str(text)
        case "agent", dict() if "choice" not in value:
            return "\n".join(filter(None, [value.get("note"), value.get("text")]))
    return value if isinstance(value, str) else msgspec.json.format(step.result).decode()


def passed(step: Step) -> bool:
    """A check's verdict. Its step is done whether it passed or not."""
    value = step.value(object)
    return isinstance(value, dict) and bool(value.get("passed"))


def _part(part: "Part") -> str:
    from loopctl.agents.messages import ServerCall, Text, ToolCall

    if isinstance(part, ToolCall | ServerCall):
        return f"> {part.name} {msgspec.json.encode(part.arguments).decode()}"
    return part.text if isinstance(part, Text) else ""
