"""Which JSON Schemas the Messages API can hold a reply to."""

from collections.abc import Iterator

from loopctl.agents.messages import Json


def is_enforceable(schema: Json) -> bool:
    """Whether the API can enforce a schema: it takes only closed objects, and no recursion."""

    def fits(node: Json, entered: frozenset[str]) -> bool:
        if isinstance(ref := node.get("$ref"), str):
            target = schema.get("$defs", {}).get(ref.removeprefix("#/$defs/"))
            return ref not in entered and isinstance(target, dict) and fits(target, entered | {ref})
        if "object" in _types(node) and not _is_closed(node):
            return False
        if "array" in _types(node) and "prefixItems" in node:
            return False
        return all(isinstance(part, dict) and fits(part, entered) for part in _parts(node))

    return schema.get("type") == "object" and fits(schema, frozenset())


def _types(node: Json) -> list[str]:
    kind = node.get("type", [])
    return kind if isinstance(kind, list) else [kind]


def _is_closed(node: Json) -> bool:
    """Whether an object that has only the listed properties can say all that it should."""
    properties = node.get("properties", {})
    has_others = node.get("additionalProperties", False) is not False or "patternProperties" in node
    return bool(properties) and not has_others and set(node.get("required", ())) <= set(properties)


def _parts(node: Json) -> Iterator[object]:
    yield from node.get("properties", {}).values()
    yield from [node["items"]] if "items" in node else []
    for keyword in ("anyOf", "oneOf", "allOf"):
        yield from node.get(keyword, ())
