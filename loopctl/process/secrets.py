"""Which environment variables are secrets, and keeping their values out of what is recorded."""

import json
import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

import msgspec

_SECRET_NAME = re.compile(
    r"(^|_)(KEYS?|PASS|PAT|AUTH|DSN|JWT|COOKIE|WEBHOOK|CUSTOM_HEADERS)(_|$)|_PWD$"
    r"|TOKEN(?!IZER|S)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|APIKEY|ACCESSKEY|PRIVATEKEY"
    r"|^LOOPCTL_DATABASE_URL$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
SHORTEST = 8  # masking a shorter value, or a plain word, would garble ordinary text
SHORTEST_LINE = 16


def is_secret(name: str, value: str) -> bool:
    if name.startswith(("LOOPCTL_INPUT_", "GIT_CONFIG_KEY_")):
        return False
    return bool(_SECRET_NAME.search(name) or _URL_PASSWORD.search(value))


def without_secrets(env: dict[str, str], keep: Collection[str] = ()) -> dict[str, str]:
    return {
        name: value for name, value in env.items() if name in keep or not is_secret(name, value)
    }


@cache
def _masks() -> dict[str, str]:
    """Each form of each secret and what stands in for it, longest first."""
    masks = {}
    for name, value in os.environ.items():
        value = value.strip()
        if is_secret(name, value) and _stands_out(name, value):
            masks[value] = f"[secret {name}]"
            if (password := _URL_PASSWORD.search(value)) and _stands_out("PASS", password[1]):
                masks.setdefault(password[1], f"[secret in {name}]")
            for number, form in enumerate(_other_forms(value), 1):
                if _stands_out(name, form):
                    masks.setdefault(form, f"[secret {name} #{number}]")
    return {value: masks[value] for value in sorted(masks, key=len, reverse=True)}


def _stands_out(name: str, value: str) -> bool:
    """Whether masking this value would leave ordinary text whole."""
    if len(value) < SHORTEST:  # hunter2 does, but not the sha256 of JWT_ALGORITHM
        is_password = name.upper().endswith(("PASS", "PASSWORD", "SECRET", "TOKEN"))
        return is_password and bool(re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d)[!-~]{6,}", value))
    return (
        "".join(value.split()).isprintable()
        and not re.fullmatch(r"[a-z]{,10}", value)
        and not (value.startswith("/") and os.path.exists(value))
    )


def _other_forms(value: str) -> Iterator[str]:
    """The shapes in which programs print a value, or the part of it that matters."""
    for only_ascii in (True, False):
        yield json.dumps(value, ensure_ascii=only_ascii)[1:-1]
    yield from re.findall(r"(?i)\b(?:bearer|basic) +(\S+)", value)
    yield from map(unquote, _URL_PASSWORD.findall(value))
    for line in map(str.strip, value.splitlines()):  # a diff marks each line of a key
        if len(line) >= SHORTEST_LINE and not line.startswith("-----"):
            yield line


def mask(text: str) -> str:
    for value, stand_in in _masks().items():
        text = text.replace(value, stand_in)
    return text


def unmask(text: str) -> str:
    """Put secrets back. Only for text that the user wrote: an agent could ask for any of them."""
    for value, stand_in in _masks().items():
        text = text.replace(stand_in, value)
    return text


def map_text(value: Any, change: Any) -> Any:
    """Apply `change` to every string in a JSON value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_text(item, change) for key, item in value.items()}
    return value


@cache
def _json_forms() -> list[bytes]:
    return [msgspec.json.encode(value)[1:-1] for value in _masks()]


def mask_json(body: bytes) -> bytes:
    for form in _json_forms():
        if form in body:
            return msgspec.json.encode(map_text(msgspec.json.decode(body), mask))
    return body


class StreamMask:
    """Masks a stream of bytes, also where a secret is split between two chunks."""

    def __init__(self) -> None:
        self._masks = [(value.encode(), text.encode()) for value, text in _masks().items()]
        self.held = b""

    def feed(self, chunk: bytes) -> bytes:
        if not self._masks:
            return chunk
        data = self.held + chunk
        for value, stand_in in self._masks:
            data = data.replace(value, stand_in)
        cut = min(_partial_start(data, value) for value, _ in self._masks)
        self.held = data[cut:]
        return data[:cut]


def _partial_start(data: bytes, value: bytes) -> int:
    """Where `data` ends in the beginning of `value`, or its length."""
    at = data.find(value[:1], max(0, len(data) - len(value) + 1))
    while at != -1 and not value.startswith(data[at:]):
        at = data.find(value[:1], at + 1)
    return len(data) if at == -1 else at
