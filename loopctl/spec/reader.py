"""Turn a file, or values from the command line, into a Spec or into all of its problems."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from loopctl.spec import overrides as overriding
from loopctl.spec.document import MAX_BYTES, Document
from loopctl.spec.model import Spec
from loopctl.spec.problems import Place, Problem, SpecError, did_you_mean, label
from loopctl.spec.validation import Fault, Invalid, validate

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


class Written(NamedTuple):
    """A spec, and those of its top-level keys that were not left to their defaults."""

    spec: Spec
    keys: Collection[str]


def read_spec(path: Path) -> Spec:
    return parse_spec(read_source(path), path)


def read_source(path: Path) -> bytes:
    """A file's bytes. It reads one past the size limit, so that callers can tell it is over."""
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
    return written_in(data, path, overrides or {}).spec


def written_in(data: bytes, path: Path, overrides: Mapping[str, object]) -> Written:
    """Parse a spec, and note which keys it gives. `path` is for its default name and for errors.

    `overrides` replace its keys, which are dotted where they are nested.
    """
    document = Document(data, str(path))
    in_file = {"name": path.stem, **document.values}
    values = overriding.apply(in_file, overrides)
    flagged = {key for key in in_file | values if in_file.get(key) != values.get(key)}
    problems = list(document.problems)
    try:
        spec = validate(values)
    except Invalid as invalid:
        explained = {problem.line for problem in problems}
        for fault in invalid.faults:
            place = _as_written(fault.place, document.lines)
            if fault.place[0] in flagged:
                problems.append(_flag_problem(fault))
            elif not place or document.lines[place] not in explained:
                name = label(place if place and not fault.is_absent else fault.place)
                line = document.lines.get(place, 1)
                problems.append(Problem(str(path), line, f"{name}: {fault.cause}"))
    if problems:
        raise SpecError(problems)
    return Written(spec, values.keys())


def spec_from(values: Mapping[str, object], flags: Mapping[str, str] = _FLAGS) -> Spec:
    return written_as_flags(values, flags).spec


def written_as_flags(values: Mapping[str, object], flags: Mapping[str, str] = _FLAGS) -> Written:
    """A spec without a file, as from `--goal` and `--verify`. Values that are None are left out.

    `flags` names the flag that gave each key, for the errors.
    """
    nested = overriding.apply({}, values)
    try:
        return Written(validate(nested), nested.keys())
    except Invalid as invalid:
        raise SpecError(_flag_problem(fault, flags) for fault in invalid.faults) from None


def _flag_problem(fault: Fault, flags: Mapping[str, str] = _FLAGS) -> Problem:
    name = label(fault.place)
    return Problem(COMMAND_LINE, None, f"{flags.get(name, name)}: {fault.cause}")


def _as_written(place: Place, lines: Mapping[Place, int]) -> Place:
    """The part of a place that is in the file. A shorthand leaves some levels out."""
    written: Place = ()
    for part in place:
        if (*written, part) in lines:
            written = (*written, part)
    return written
