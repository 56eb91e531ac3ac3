"""Puts back the guarded sections of a file that also holds things an agent may change."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from loopctl.toolchains.source import QUOTED, SLASH_COMMENT

Key = tuple[str, ...]  # the way to a section, such as ("tool", "ruff")


def present(name: str, content: bytes, keys: Sequence[Key]) -> list[Key]:
    """Those of `keys` that the file has."""
    try:
        data = load(name, content)
    except ValueError:
        return []
    return [key for key in keys if _get(data, key) is not None]


def restore(
    name: str, original: bytes | None, current: bytes | None, keys: Sequence[Key]
) -> bytes | None:
    """`current` with the sections `keys` as they were in `original`."""
    try:
        before = load(name, original) if original else {}
    except ValueError:
        return current if _only_mended(name, original or b"", current, keys) else original
    if current is None:
        return original if any(_get(before, key) is not None for key in keys) else None
    try:
        after = load(name, current)
        changed = [key for key in keys if _is_changed(key, _get(before, key), _get(after, key))]
        if not changed:
            return current
        rewriters = {"json": _rewrite_json, "jsonc": _rewrite_json, "toml": _rewrite_toml}
        rewrite = rewriters.get(name.rpartition(".")[2], _rewrite_ini)
        mended = rewrite(
            (original or b"").decode("utf-8-sig"), current.decode("utf-8-sig"), changed
        )
        result = load(name, mended.encode())
    except (ValueError, TypeError, KeyError):
        return original
    if result == before or any(_get(before, key) != _get(result, key) for key in changed):
        return original
    return mended.encode()


def _is_changed(key: Key, old: Any, new: Any) -> bool:
    """A workspace may gain packages, as that takes no test away."""
    if (
        key[-1] in ("members", "workspaces")
        and isinstance(old or [], list)
        and isinstance(new, list)
    ):
        excludes = any(str(each).startswith("!") for each in new if each not in (old or []))
        return excludes or any(each not in new for each in old or [])
    return bool(old != new)


def _only_mended(name: str, broken: bytes, current: bytes | None, keys: Sequence[Key]) -> bool:
    """Whether a file that did not parse was only repaired, with its guarded parts as before."""
    try:
        data = load(name, current or b"{")
    except ValueError:
        return False
    guarded = json.dumps([_get(data, key) for key in keys], default=str, ensure_ascii=False)
    known = {*re.findall(r"\w+", broken.decode(errors="replace")), "null"}
    return known.issuperset(re.findall(r"\w+", guarded.replace("\\n", " ")))


def load(name: str, content: bytes) -> dict[str, Any]:
    """Parse JSON, TOML or INI, by the file's name. Raises ValueError."""
    import configparser
    import tomllib

    text = content.decode("utf-8-sig")
    try:
        if name.endswith((".json", ".jsonc", ".toml")):
            text = _without_comments(text) if name.rpartition("/")[2].startswith("deno.") else text
            data = tomllib.loads(text) if name.endswith(".toml") else json.loads(text)
            if not isinstance(data, dict):
                raise ValueError("not a table")
            return data
        parser = configparser.RawConfigParser()
        parser.read_string(text)
    except (configparser.Error, RecursionError) as error:
        raise ValueError(name) from error
    families: dict[str, Any] = {}
    for section in parser.sections():
        families.setdefault(_family(section), {})[section] = dict(parser[section])
    return families


def _without_comments(text: str) -> str:
    """JSON from Deno's dialect of it, which allows comments and a comma after the last item."""
    for extra in (SLASH_COMMENT, r",(?=\s*[]}])"):
        text = re.sub(f"({QUOTED})|{extra}", lambda found: found[1] or "", text)
    return text


def _family(section: str) -> str:
    """The tool that an INI section belongs to: "mypy" for [mypy-foo.*]."""
    return re.sub(r"^((?:tool:)?\w*).*", r"\1", section.strip())


def _get(data: Any, key: Key) -> Any:
    for part in key:
        data = data.get(part) if isinstance(data, Mapping) else None
    return data


def _copy(before: Any, after: Any, keys: Sequence[Key]) -> None:
    for key in keys:
        value, table = _get(before, key), after
        for part in key[:-1]:
            if part not in table:
                table[part] = {}
            table = table[part]
        if value is None:
            del table[key[-1]]
            if not table and len(key) == 2 and key[0] not in before:
                del after[key[0]]
        else:
            table[key[-1]] = value


def _rewrite_json(original: str, current: str, keys: Sequence[Key]) -> str:
    data = json.loads(_without_comments(current))
    _copy(json.loads(_without_comments(original or "{}")), data, keys)
    indent = re.search(r"\n([ \t]+)", current)
    text = json.dumps(data, indent=indent[1] if indent else None, ensure_ascii=False)
    text += "\n" if current.endswith("\n") else ""
    return text.replace("\n", "\r\n") if "\r\n" in current else text


def _rewrite_toml(original: str, current: str, keys: Sequence[Key]) -> str:
    import tomlkit

    document = tomlkit.parse(current)
    _copy(tomlkit.parse(original), document, keys)
    return tomlkit.dumps(document)


def _rewrite_ini(original: str, current: str, keys: Sequence[Key]) -> str:
    def chunks(text: str, guarded: bool) -> str:
        parts = re.split(r"(?m)^(?=\[)", text if text.endswith("\n") else f"{text}\n")
        return "".join(
            part
            for part in parts
            if guarded == (part.startswith("[") and (_family(part[1:].split("]")[0]),) in keys)
        )

    return chunks(current, guarded=False) + chunks(original, guarded=True)
