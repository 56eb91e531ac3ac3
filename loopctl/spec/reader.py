"""Turn a file, or values from the command line, into a Spec or into all of its problems."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from loopctl.spec import overrides as overriding
from loopctl.spec.document import MAX_BYTES, Document
from loopctl.spec.model import SECTIONS, Spec
from loopctl.spec.problems import Place, Problem, SpecError, did_you_mean, label
from loopctl.spec.units import quoted

__all__ = ["Problem", "SpecError", "parse_spec", "read_source", "read_spec", "spec_from"]

COMMAND_LINE = "command line"
_FLAGS = {
    "goal": "--goal",
    "verify": "--verify",
    "verify.run": "--verify",
    "minimize.run": "--minimize",
    "maximize.run": "--maximize",
    "minimize.target": "--target",
    "maximize.target": "--target",
    "max_rounds": "--max-rounds",
    "setup": "--setup",
    "issue": "--issue",
    "from_pr": "--from-pr",
    "deliver": "--pr",
    "agents.backend": "--backend",
    "agents.model": "--model",
    "agents.command": "--agent-command",
}
_CAUSES = {
    "missing": "is required",
    "too_short": "needs at least one entry",
    "string_type": "should be text: if it starts with a bracket or has ': ' in it, quote it",
    "list_type": "should be a list",
    "dict_type": "should be a mapping, with an indented 'name: ...' line for each entry",
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
}


def read_spec(path: Path, overrides: Mapping[str, object] | None = None) -> Spec:
    """The spec in a file. `overrides` replace its keys, which are dotted where they are nested."""
    return parse_spec(read_source(path), path, overrides)


def read_source(path: Path) -> bytes:
    """A file's bytes, up to just past the limit for a spec."""
    try:
        if path.is_dir():
            cause = "is a directory, not a file"
        elif path.exists() and not path.is_file():  # a pipe could block, and reads only once
            cause = "is not a regular file"
        else:
            with path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        cause = "no such file" + did_you_mean(path.name, (p.name for p in path.parent.glob("*")))
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    raise SpecError([Problem(str(path), None, cause)])


def parse_spec(data: bytes, path: Path, overrides: Mapping[str, object] | None = None) -> Spec:
    """The spec in `data`. `path` gives it its default name, and problems their place."""
    document = Document(data, str(path))
    given = {key.partition(".")[0] for key in _given(overrides or {})}
    values = overriding.apply({"name": path.stem, **document.values}, overrides or {})
    problems = list(document.problems)
    try:
        spec = Spec.model_validate(values)
    except ValidationError as invalid:
        explained = {problem.line for problem in problems}
        for error in invalid.errors():
            place = _as_written(error["loc"], document.lines)
            if error["loc"] and error["loc"][0] in given:
                problems.append(_flag_problem(error))
            elif not place or document.lines[place] not in explained:
                name = label(place if place and error["type"] != "missing" else error["loc"])
                line = document.lines.get(place, 1)
                problems.append(Problem(str(path), line, f"{name}: {_cause(error)}"))
    if problems:
        raise SpecError(problems)
    return spec


def spec_from(values: Mapping[str, object], flags: Mapping[str, str] = _FLAGS) -> Spec:
    """A spec without a file, as from `--goal` and `--verify`. Values that are None are left out.

    `flags` names the flag that gave each key, for the errors.
    """
    try:
        return Spec.model_validate(overriding.apply({}, values))
    except ValidationError as invalid:
        raise SpecError(_flag_problem(error, flags) for error in invalid.errors()) from None


def _given(values: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}


def _flag_problem(error: ErrorDetails, flags: Mapping[str, str] = _FLAGS) -> Problem:
    name = label(error["loc"])
    return Problem(COMMAND_LINE, None, f"{flags.get(name, name)}: {_cause(error)}")


def _as_written(place: Place, lines: Mapping[Place, int]) -> Place:
    """A place without the levels that a shorthand left out of the file."""
    written: Place = ()
    for part in place:
        if (*written, part) in lines:
            written = (*written, part)
    return written


def _cause(error: ErrorDetails) -> str:
    kind, value, place = error["type"], error["input"], error["loc"]
    section = SECTIONS.get(str(place[0]), Spec) if place else Spec
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "extra_forbidden":
        return _unknown_key(place)
    if value is None:
        return "is empty: give it a value or remove the line"
    if kind == "literal_error":
        options = re.findall(r"'(\w+)'", error["ctx"]["expected"])
        hint = did_you_mean(str(value), options)
        return f"{quoted(str(value))} is not one of {', '.join(options)}{hint}"
    if kind == "model_type":
        return f"should be a mapping with keys among {', '.join(section.model_fields)}"
    return _CAUSES.get(kind) or error["msg"].removeprefix("Input ")


def _unknown_key(place: Place) -> str:
    key = str(place[-1])
    section = SECTIONS[str(place[0])] if len(place) > 1 else Spec
    if section is not Spec and key in Spec.model_fields:
        return "unknown key here: it belongs at the top level, without indentation"
    if homes := [name for name, other in SECTIONS.items() if key in other.model_fields]:
        return f"unknown key here: it belongs under {' or '.join(homes)}"
    if hint := did_you_mean(key, section.model_fields):
        return f"unknown key{hint}"
    if key.isdigit():
        return "between braces a comma ends the value: write the number without one"
    if " " in key:
        return "unknown key: if this is text with ': ' or ',' in it, quote it"
    return f"unknown key: the keys here are {', '.join(section.model_fields)}"
