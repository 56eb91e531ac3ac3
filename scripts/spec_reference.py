"""Print the field tables of docs/reference/spec.md, or with --write put them in place."""

import re
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

from msgspec import NODEFAULT
from msgspec.structs import FieldInfo, fields

from loopctl.spec.model import SECTIONS, Spec
from loopctl.spec.section import Section
from loopctl.spec.units import format_duration

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "spec.md"
MARKER = "<!-- generated -->"
DURATIONS = ("timeout", "time", "late")
OWN_DEFAULTS = {"name": "the file's stem", "agents": "one agent", "sandbox": "`on`"}


def choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def default(name: str, field: FieldInfo) -> str:
    if field.required:
        return "required"
    value = field.default_factory() if field.default is NODEFAULT else field.default
    if isinstance(value, Section) or value in (None, "", [], {}):
        return ""
    if name in DURATIONS:
        return f"`{format_duration(value)}`"
    if isinstance(value, list):
        return f"`[{', '.join(value)}]`"
    return f"`{value:g}`" if isinstance(value, float) else f"`{str(value).lower()}`"


def table(section: type[Section]) -> str:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for field in fields(section):
        name, meaning = field.name, get_args(field.type)[-1].description
        if options := [f"`{choice}`" for choice in choices(field.type)]:
            meaning = (
                f"{meaning} Takes {'a duration or ' * (name in DURATIONS)}{', '.join(options)}."
            )
        top = section is Spec
        key = f"[`{name}`](#{name})" if top and name in SECTIONS else f"`{name}`"
        value = (top and OWN_DEFAULTS.get(name)) or default(name, field)
        rows.append(f"| {key} | {value} | {meaning} |")
    return "\n".join(rows)


def reference() -> str:
    parts = [table(Spec)]
    for name, section in SECTIONS.items():
        first = next(key for key in SECTIONS if SECTIONS[key] is section)
        keys = table(section) if first == name else f"It has the same keys as `{first}`."
        parts += [f"### `{name}`", keys]
    return "\n\n".join(parts)


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        before, _, after = re.split(MARKER, PAGE.read_text())
        PAGE.write_text(f"{before}{MARKER}\n\n{reference()}\n\n{MARKER}{after}")
    else:
        print(reference())
