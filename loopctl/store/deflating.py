"""Compressing what is large in a shared store: steps' results, and pieces of files.

zlib leaves less of a log, a prompt or a reply than PostgreSQL's own compression does.
"""

import zlib

import msgspec

from loopctl.store.sealing import is_sealed

MIN_BYTES = 2000  # PostgreSQL keeps a smaller value in its row, where it takes little room

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def deflated(data: bytes) -> bytes | None:
    """The data compressed, if that is worth it."""
    if len(data) < MIN_BYTES:
        return None
    smaller = zlib.compress(data, level=1)
    return smaller if len(smaller) < len(data) else None


def split_event(record: str) -> tuple[str, bytes | None]:
    """An event with null in place of a large result, and that result deflated."""
    # A sealed one stays whole, since `require_secrets` reads it straight from its column.
    if len(record) < MIN_BYTES or is_sealed(record):
        return record, None
    fields = _decode_fields(record)
    if result := deflated(bytes(fields.get("result", b""))):
        return msgspec.json.encode(fields | {"result": None}).decode(), result
    return record, None


def join_event(body: str, result: bytes | None) -> str:
    """The record that `split_event` was given."""
    if result is None:
        return body
    fields = _decode_fields(body) | {"result": msgspec.Raw(zlib.decompress(result))}
    return msgspec.json.encode(fields).decode()
