"""Reading plain values into a Spec, and finding every fault in one pass.

The keys are walked here, since msgspec stops at the first fault and pydantic is slow to import.
"""

from functools import cache
from itertools import islice
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from msgspec import Meta
from msgspec.structs import fields

from loopctl.spec import rules
from loopctl.spec.fields import wrong_kind
from loopctl.spec.model import SECTIONS, Spec
from loopctl.spec.problems import Place, did_you_mean
from loopctl.spec.section import Section
from loopctl.spec.units import quoted

MAX_BROKEN_RULES = 200

_fields_of = cache(fields)  # msgspec evaluates every annotation again at each call


class Fault(NamedTuple):
    place: Place
    cause: str
    is_absent: bool = False  # the key is missing, so the fault has no line of its own


class Invalid(Exception):
    def __init__(self, faults: list[Fault]) -> None:
        self.faults = faults


def validate(values: dict[str, Any]) -> Spec:
    """The spec that these values describe. Raises Invalid."""
    faults = [Fault(*found) for found in islice(rules.findings(values), MAX_BROKEN_RULES)]
    spec: Spec = _read(Spec, values, (), faults)
    if faults:
        raise Invalid(faults)
    return spec


def _read(kind: Any, value: Any, place: Place, faults: list[Fault]) -> Any:
    """Convert a value to its declared type. If that adds to `faults`, ignore the result."""
    try:
        if get_origin(kind) is Annotated:
            kind, *steps = get_args(kind)
            for step in steps:
                value = _require_within(step, value) if isinstance(step, Meta) else step(value)
        origin, inner = get_origin(kind), get_args(kind)
        if isinstance(kind, type) and issubclass(kind, Section):
            return _section(kind, kind.in_full(value), place, faults)
        if origin is Literal and value not in inner:
            hint = did_you_mean(str(value), inner)
            raise wrong_kind(value, f"{quoted(str(value))} is not one of {', '.join(inner)}{hint}")
        if origin is list:
            if not isinstance(value, list | tuple):
                raise wrong_kind(value, "should be a list")
            return [_read(inner[0], x, (*place, index), faults) for index, x in enumerate(value)]
        if origin is dict:
            return _by_name(inner[0], inner[1], value, place, faults)
        if inner[1:] == (NoneType,) and value is not None:
            return _read(inner[0], value, place, faults)
    except ValueError as error:
        faults.append(Fault(place, str(error)))
    return value


def _require_within(bounds: Meta, value: Any) -> Any:
    """Return the value, or raise ValueError if it is outside the bounds."""
    if bounds.gt is not None and value <= bounds.gt:
        raise ValueError(f"should be greater than {bounds.gt}")
    if bounds.ge is not None and value < bounds.ge:
        raise ValueError(f"should be greater than or equal to {bounds.ge}")
    if bounds.le is not None and value > bounds.le:
        raise ValueError(f"should be less than or equal to {bounds.le}")
    if bounds.min_length and not value:
        raise ValueError("needs at least one entry")
    return value


def _by_name(
    name_kind: Any, entry_kind: Any, value: object, place: Place, faults: list[Fault]
) -> dict[str, Any]:
    """Read a mapping whose keys the user chooses, such as `inputs`."""
    if not isinstance(value, dict):
        advice = "should be a mapping, with an indented 'name: ...' line for each entry"
        raise wrong_kind(value, advice)
    entries = {}
    for name, entry in value.items():
        at = (*place, name)
        entries[_read(name_kind, name, at, faults)] = _read(entry_kind, entry, at, faults)
    return entries


def _section(section: type[Section], value: object, place: Place, faults: list[Fault]) -> Any:
    keys, known_faults = section.__struct_fields__, len(faults)
    if not isinstance(value, dict):
        raise wrong_kind(value, f"should be a mapping with keys among {', '.join(keys)}")
    given = {}
    for field in _fields_of(section):
        if field.name in value:
            given[field.name] = _read(field.type, value[field.name], (*place, field.name), faults)
        elif field.required:
            faults.append(Fault((*place, field.name), "is required", is_absent=True))
    faults += (Fault((*place, x), _unknown_key(section, str(x))) for x in value if x not in keys)
    if len(faults) > known_faults:
        return None
    made = section(**given)
    made.check_together()
    return made


def _unknown_key(section: type[Section], key: str) -> str:
    if section is not Spec and key in Spec.__struct_fields__:
        return "unknown key here: it belongs at the top level, without indentation"
    if homes := [name for name, other in SECTIONS.items() if key in other.__struct_fields__]:
        return f"unknown key here: it belongs under {' or '.join(homes)}"
    if hint := did_you_mean(key, section.__struct_fields__):
        return f"unknown key{hint}"
    if key.isdigit():
        return "between braces a comma ends the value: write the number without one"
    if " " in key:
        return "unknown key: if this is text with ': ' or ',' in it, quote it"
    return f"unknown key: the keys here are {', '.join(section.__struct_fields__)}"
