"""Values from the command line that take the place of a spec's, such as `--set budget.usd=5`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loopctl.errors import UsageError
from loopctl.spec.document import Document
from loopctl.spec.fields import listed
from loopctl.spec.model import SECTIONS
from loopctl.spec.rules import text_kind
from loopctl.spec.units import quoted

_LISTS = ("agents", "verify")
_BY_NAME = ("inputs", "steps")
_SHELL_BRACKET = r"(?:\[\[?|\{)\s"  # as in `[ -f done ]`, which is no YAML list


def parse_setting(setting: str) -> tuple[str, object]:
    """The key and value of KEY=VALUE. The value is text, unless it is a YAML list or mapping."""
    key, equals, text = setting.partition("=")
    key = key.strip()
    if not equals or not all(key.split(".")):
        raise UsageError(f"--set takes KEY=VALUE, as in budget.usd=5, not {quoted(setting)}.")
    place = tuple(part for part in key.split(".") if not part.isdecimal())
    if place[:1] == ("agents",) and len(place) == 3:  # the middle part names an agent
        place = place[::2]
    kind = text_kind(place)
    is_text = kind == "prose" or place[1:] == ("pattern",) or (kind == "input" and len(place) > 1)
    is_shell = kind == "command" and re.match(_SHELL_BRACKET, text)
    if is_text or is_shell or not text.startswith(("[", "{")):
        return key, text
    document = Document(f"value: {text}".encode(), f"--set {key}")
    if document.problems:
        raise UsageError(*map(str, document.problems))
    return key, document.values["value"]


def apply(values: Mapping[str, Any], overrides: Mapping[str, object]) -> dict[str, Any]:
    """`values` with each dotted key set.

    An empty text removes its key, and None changes nothing.
    """
    result = dict(values)
    for key, value in overrides.items():
        if value is None:
            continue
        top, *inner = (_of_metric(result, key) if key == "target" else key).split(".")
        if not inner:
            result = _set(result, [top], value, key)
        elif top in _LISTS:
            result[top] = _set_in_list(top, result.get(top) or {}, inner, value, key)
        elif top in _BY_NAME and len(inner) > 1:
            entries = result[top] if isinstance(result.get(top), dict) else {}
            name = ".".join(inner[:-1])  # a step's key may have dots of its own
            entry = _set(_in_full(top, entries.get(name)), inner[-1:], value, key)
            result[top] = entries | {name: entry}
        else:
            section = result.get(top) if top in _BY_NAME else _in_full(top, result.get(top))
            result[top] = _set(section, inner, value, key)
    return result


def _of_metric(values: Mapping[str, Any], key: str) -> str:
    """The dotted key for a metric's setting, under whichever of minimize and maximize is used."""
    for direction in ("minimize", "maximize"):
        if values.get(direction):
            return f"{direction}.{key}"
    raise UsageError(f"--{key} needs --minimize or --maximize.")


def _set_in_list(top: str, given: object, path: list[str], value: object, key: str) -> list[Any]:
    """Set a key in the entry that `path` picks by its position or name, or else in all of them."""
    entries = [_in_full(top, entry) for entry in listed(given)]
    names = [entry.get("name") if isinstance(entry, dict) else None for entry in entries]
    chosen = list(range(len(entries)))
    if path[0].isdecimal():
        if path[0] not in map(str, chosen):
            raise UsageError(f"--set {key}: {top} has only the entries 0 to {chosen[-1]}.")
        chosen, path = [int(path[0])], path[1:]
    elif path[0] in names and len(path) > 1:
        chosen, path = [names.index(path[0])], path[1:]
    for index in chosen:
        entries[index] = _set(entries[index], path, value, key) if path else value
    return entries


def _in_full(top: str, value: object) -> object:
    """Expand a section's shorthand, such as `verify: make`, to the mapping that it stands for."""
    if top in SECTIONS and value is not None and not isinstance(value, dict):
        with suppress(ValueError):  # it is reported with the spec's other problems
            return SECTIONS[top].in_full(value)
    return value


def _set(section: object, path: list[str], value: object, key: str) -> dict[str, Any]:
    if section is not None and not isinstance(section, dict):
        raise UsageError(f"--set {key}: there are no keys inside {quoted(str(section))}.")
    changed = dict(section or {})
    if len(path) > 1:
        changed[path[0]] = _set(changed.get(path[0]), path[1:], value, key)
    elif value == "":
        changed.pop(path[0], None)
    else:
        changed[path[0]] = value
    return changed
