"""Getting JSON of a known shape from any agent. We validate it, whatever the back end promises."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from loopctl.agents import perform
from loopctl.agents.protocol import Reply, Task
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.text import clip, one_line


class OutputSchema(NamedTuple):
    schema: dict[str, Any]  # a JSON Schema
    validate: Callable[[Any], Any]  # returns the value, or raises ValueError


class Malformed(Exception):
    """No reply fitted the schema. `reply` is the last one."""

    def __init__(self, cause: str, reply: Reply) -> None:
        super().__init__(cause)
        self.reply = reply


def output_schema(schema: Any) -> OutputSchema:
    """Make an OutputSchema from a JSON Schema or a type."""
    if isinstance(schema, dict):
        return _from_json_schema(schema)
    try:
        return _from_pydantic_type(schema)
    except PydanticUserError:  # it takes no msgspec.Struct, nor typing.TypedDict before 3.12
        return _from_msgspec_type(schema)


def _from_json_schema(schema: dict[str, Any]) -> OutputSchema:
    import jsonschema  # slow to import
    import referencing

    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    validator = kind(schema, registry=referencing.Registry())  # empty, so no $ref is fetched

    def validate(value: Any) -> Any:
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            raise ValueError(f"{error.json_path}: {error.message}")
        return value

    return OutputSchema(schema, validate)


def _from_pydantic_type(kind: Any) -> OutputSchema:
    adapter = TypeAdapter(kind)

    def validate(value: Any) -> Any:
        try:
            return adapter.validate_json(json.dumps(value))
        except ValidationError as invalid:
            causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            raise ValueError("; ".join(causes)) from None

    return OutputSchema(adapter.json_schema(), validate)


def _from_msgspec_type(kind: Any) -> OutputSchema:
    schema = msgspec.json.schema(kind)
    if name := schema.pop("$ref", "").rpartition("/")[2]:  # back ends want the object at the top
        schema |= schema["$defs"][name]
    return OutputSchema(schema, partial(msgspec.convert, type=kind))


def parse(text: str, shape: OutputSchema) -> Any:
    """The value in a reply that is JSON, bare or as its one code block. Prose is never searched."""
    blocks = re.findall(r"(?ms)^```(?:json)?[ \t]*\r?\n(.*?)^```", text)
    try:
        value = msgspec.json.decode(blocks[0] if len(blocks) == 1 else text)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"not JSON ({error})") from None
    try:
        return shape.validate(value)
    except msgspec.ValidationError as invalid:
        raise ValueError(str(invalid)) from None


def perform_with_schema(context: Context, task: Task, shape: OutputSchema, repairs: int) -> Reply:
    """Do a task until its reply fits, or raise Malformed after so many repairs."""
    prompts = context.plan.prompts
    schema = json.dumps(shape.schema, separators=(",", ":"))
    prompt = f"{task.prompt}\n\n{prompts['json'].format(schema=schema)}"
    complaint = ""
    for attempt in range(max(repairs, 0) + 1):
        asked = replace(task, prompt=prompt + complaint, schema=shape.schema)
        here = context.at(f"answer/{attempt + 1}")
        reply: Reply = step(here, partial(perform, task=asked), Reply, kind="note")
        try:
            if reply.ending != "done":
                raise ValueError(f"{task.agent.name} {reply.note}")
            parse(reply.text, shape)
        except ValueError as error:
            cause = one_line(str(error), 400)
            complaint = "\n\n" + prompts["repair"].format(error=cause, reply=clip(reply.text, 4000))
        else:
            return reply
    raise Malformed(cause, reply)
