"""The JSON Schema of a spec as people type it, for editors."""

from typing import Any

import msgspec

from loopctl.spec import model
from loopctl.spec.fields import NO, YES
from loopctl.spec.model import Spec
from loopctl.spec.rules import GOAL_KEYS

Schema = dict[str, Any]

# An editor's YAML parser makes a number or a boolean of text such as `3.10` or `true`.
_TEXT = {"type": ["string", "number", "boolean"]}
_QUANTITY = {"type": "string", "pattern": r"^[$.A-Z ]*[0-9]"}
_SWITCH = {"enum": [*YES, *NO]}
_SHORTHANDS: dict[str, list[Schema]] = {
    model.Input.__name__: [_TEXT, {"type": "null"}],
    model.Check.__name__: [_TEXT],
    model.Metric.__name__: [_TEXT],
    model.SandboxSettings.__name__: [{"type": "boolean"}, _SWITCH],
    model.Review.__name__: [{"type": "boolean"}, {"enum": ["auto", "none", *YES, *NO]}],
    model.ScheduleSettings.__name__: [{"type": "string"}],
    model.Tasks.__name__: [{"type": "string"}],
    model.Notify.__name__: [{"type": "string"}, {"type": "array", "items": {"type": "string"}}],
}


def json_schema() -> Schema:
    """The model's schema, widened by the shorthands and spellings that the reader accepts."""
    sections = msgspec.json.schema(Spec)["$defs"]
    schema = sections.pop(Spec.__name__)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_section(schema),
        "title": "loopctl spec",
        "anyOf": [*({"required": [key, "verify"]} for key in GOAL_KEYS), {"required": ["graph"]}],
        "$defs": {
            name: {"anyOf": [_section(section), *_SHORTHANDS.get(name, [])]}
            for name, section in sections.items()
        },
    }


def _section(schema: Schema) -> Schema:
    fields = {name: _field(field) for name, field in schema["properties"].items()}
    # As patterns, the spellings with hyphens are accepted but not offered as completions.
    hyphenated = {f"^{name.replace('_', '-')}$": fields[name] for name in fields if "_" in name}
    closed = {"properties": fields, "patternProperties": hyphenated, "additionalProperties": False}
    return schema | closed


def _field(schema: Schema) -> Schema:
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    if "$ref" in schema:  # a section's keys have defaults of their own
        notes.pop("default", None)
    forms = [form for one in schema.get("anyOf", [schema]) for form in _forms(one)]
    return notes | (forms[0] if len(forms) == 1 else {"anyOf": forms})


def _forms(schema: Schema) -> list[Schema]:
    """The schemas of all the ways in which a value of this type may be written."""
    plain = {key: schema[key] for key in schema if key not in ("title", "description", "default")}
    if "enum" in plain or "const" in plain:
        return [plain]
    match plain.get("type"):
        case "string":
            return [_TEXT]
        case "integer" | "number":
            return [plain, _QUANTITY]
        case "boolean":
            return [plain, _SWITCH]
        case "array" if "enum" in plain["items"]:
            word = f"({'|'.join(plain['items']['enum'])})"
            return [plain, {"type": "string", "pattern": f"^{word}([, ]+{word})*$"}]
        case "array":
            item = _field(plain["items"])
            return [plain | {"items": item}, item]
    return [plain]
