"""What was said and done in a run's steps, in order."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.engine.step_state import Step

if TYPE_CHECKING:
    from loopctl.agents.messages import Part


class TranscriptEntry(NamedTuple):
    key: str
    kind: str  # prompt, model, tool, reply, result, error or log
    text: str = ""
    file: str | None = None  # for a log, a name among the run's files
    title: str = ""  # for a log, what tells it from the step's others


def entries(state: State, steps: Iterable[Step]) -> Iterator[TranscriptEntry]:
    # The agents package loads the engine, which `runs` and `show` must not wait for.
    from loopctl.agents.messages import Opening, ToolResult, Turn, with_role

    logs: dict[str, list[e.Logged]] = {}
    for logged in state.logs:
        logs.setdefault(logged.key, []).append(logged)
    for step in steps:
        has_result = step.value(object) is not None
        if step.kind == "prompt" and has_result:
            opening = step.value(Opening)
            yield TranscriptEntry(step.key, "prompt", with_role(opening.role, opening.prompt))
        elif step.kind == "model" and has_result:
            turn = step.value(Turn)
            if turn.interjection:
                yield TranscriptEntry(step.key, "prompt", turn.interjection)
            yield TranscriptEntry(
                step.key, "model", "\n".join(filter(None, map(_part, turn.parts)))
            )
        elif step.kind == "tool" and has_result:
            yield TranscriptEntry(step.key, "tool", step.value(ToolResult).text)
        else:
            yield from _logs(step, logs.get(step.key, []))
            if step.kind == "python" and has_result:
                yield TranscriptEntry(step.key, "result", outcome(step))
        if step.error:
            yield TranscriptEntry(step.key, "error", step.error)
    # Loopctl's own faults belong to no step.
    yield from (TranscriptEntry("", "log", file=log.file) for log in logs.get("traceback", ())[-1:])


def _logs(step: Step, logs: list[e.Logged]) -> Iterator[TranscriptEntry]:
    """An entry for each of a step's logs.

    It has several after a retry, or with several commands.
    """
    commands, number = sum(not log.is_stderr for log in logs), 0
    for log in logs:
        number += not log.is_stderr
        title = "Error output" if log.is_stderr else "Output"
        title += f", command {number} of {commands}" * (commands > 1)
        yield TranscriptEntry(step.key, "log", file=log.file, title=title)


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


def result_field(step: Step, name: str) -> Any:
    value = step.value(object)
    return value.get(name) if isinstance(value, dict) else None


def passed(step: Step) -> bool:
    """Whether a check passed. Its step is "done" either way."""
    return bool(result_field(step, "passed"))


def setback(step: Step) -> str | None:
    """What went wrong in a step that is done: a check that failed, or an agent cut short."""
    if step.status != "done":
        return None
    if step.kind == "check":
        return None if passed(step) else "failed"
    ending = result_field(step, "ending") if step.kind == "agent" else None
    return ending if ending != "done" else None


def _part(part: "Part") -> str:
    from loopctl.agents.messages import ServerCall, Text, ToolCall

    if isinstance(part, ToolCall | ServerCall):
        return f"> {part.name} {msgspec.json.encode(part.arguments).decode()}"
    return part.text if isinstance(part, Text) else ""
