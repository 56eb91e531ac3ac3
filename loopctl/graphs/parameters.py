"""Fitting a run's inputs to the parameters of a graph's function."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, get_type_hints, is_typeddict

import msgspec

from loopctl.graphs.values import explain
from loopctl.spec.inputs import bad_inputs
from loopctl.spec.problems import did_you_mean
from loopctl.text import one_line

_LIST_ERRORS = ("list_type", "tuple_type", "set_type", "sequence_str")


class _WrongType(Exception):
    pass


def convert(
    function: Callable[..., Any], name: str, given: Mapping[str, Any], advice: str | None = None
) -> dict[str, Any]:
    """A graph's inputs, converted to the types of its parameters.

    With `advice` on how to give an input, a missing one is an error.
    """
    parameters = dict(list(inspect.signature(function).parameters.items())[1:])
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    parameters = {
        n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    values = {}
    for key, value in given.items():
        identifier = key.replace("-", "_")
        values[key if takes_any and identifier not in parameters else identifier] = value
    problems = [
        f"{name} has no input {key!r}{did_you_mean(key, parameters)}"
        for key in values
        if key not in parameters and not takes_any
    ]
    missing = {}
    for key, parameter in parameters.items():
        if key in values:
            try:
                values[key] = _as_type(values[key], _type_of(function, parameter))
            except _WrongType as error:
                problems.append(f"input {key}: {error}, not {one_line(repr(values[key]), 80)}")
            except Exception as error:  # an annotation that names nothing, or no type of input
                problems.append(f"input {key}: {one_line(explain(error, function), 400)}")
        elif advice and parameter.default is parameter.empty:
            missing[key] = ""
    if problems or missing:
        raise bad_inputs(name, problems, missing, advice or "")
    return values


def defaults(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that these inputs leave at their defaults."""
    names = {name.replace("-", "_") for name in given}
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in names and parameter.default is not parameter.empty
    }


def _type_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any if parameter.default in (parameter.empty, None) else type(parameter.default)
    if isinstance(parameter.annotation, str):
        # Only this one: the others may name types that are imported just for a type checker.
        return eval(parameter.annotation, inspect.unwrap(function).__globals__)
    return parameter.annotation


def _as_type(value: Any, kind: Any) -> Any:
    if kind is Any or kind is type(value):
        return value
    if kind in (int, float, bool) and isinstance(value, str):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value, type=kind)
    from pydantic import ValidationError  # slow to import, so the usual cases do without it

    try:
        return _validated(value, kind)
    except ValidationError as error:
        raise _WrongType(error.errors()[0]["msg"]) from None


def _validated(value: Any, kind: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(_for_pydantic(kind))
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        if not isinstance(value, str):
            raise
        if value.lstrip()[:1] in ("[", "{"):
            return adapter.validate_json(value)
        if error.errors()[0]["type"] in _LIST_ERRORS:
            return adapter.validate_python([part.strip() for part in value.split(",") if part])
        raise


def _for_pydantic(kind: Any) -> Any:
    """The type as pydantic takes it: before Python 3.12, a TypedDict from typing_extensions."""
    if not is_typeddict(kind):
        return kind
    import typing_extensions

    hints = get_type_hints(kind, include_extras=True)
    fields = {name: _for_pydantic(hint) for name, hint in hints.items()}
    make: Any = typing_extensions.TypedDict
    return make(kind.__name__, fields, total=kind.__total__)
