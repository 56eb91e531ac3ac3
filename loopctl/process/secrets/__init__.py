"""Masks secrets in what goes to a model, a person or a log. Data itself is never masked.

A store keeps secrets out of its database in its own way, which it can reverse: store/sealing.py.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from loopctl.files import content_of
from loopctl.process.secrets.known import known
from loopctl.process.secrets.rules import forms_of, is_secret, without_secrets
from loopctl.process.secrets.search import ESCAPES, Secret
from loopctl.text import one_line, plain

__all__ = [
    "MASK",
    "StreamMask",
    "follow_env_files",
    "in_json",
    "is_secret",
    "learn_env_files",
    "map_text",
    "mask",
    "mask_bytes",
    "mask_json",
    "masked_line",
    "overwritten_secrets",
    "secrets_in",
    "split_json",
    "unmask",
    "unmask_first_format",
    "unset_secrets",
    "variable_of",
    "without_secrets",
]

MASK = r"\[secret ([^\]\n]{1,200})\]"
PROSE_SUFFIXES = (".md", ".rst", ".txt", ".log")
_JSON_STRING = rb'("[^"\\]*(?:\\.[^"\\]*)*")'


def learn_env_files(directory: Path, again: bool = False) -> None:
    """From now on, also mask the values in this project's .env files. `again` reads them anew."""
    known().add_project(directory, again)


def follow_env_files(everywhere: bool = False) -> None:
    """Also mask what was saved in those .env files since. Call it when new text has come in.

    A new file in an inner folder is found a moment later, or with `everywhere` at once.
    """
    known().follow_projects(everywhere)


def mask(text: str, for_verdict: bool = False) -> str:
    """Text with a mask in place of each secret.

    `for_verdict` leaves the values that were saved in a .env file during the run. Otherwise an
    agent could blank out a failure's text by saving it there.
    """
    parts = _split(text.encode(errors="surrogatepass"))
    return text if len(parts) == 1 else _masked(parts, for_verdict).decode(errors="surrogatepass")


def masked_line(text: str, limit: int = 120) -> str:
    """Text as one short line. It is masked first, or the cut could leave half a secret."""
    return one_line(mask(plain(text)), limit)


def mask_bytes(data: bytes) -> bytes:
    return _masked(_split(data))


def secrets_in(data: bytes) -> set[bytes]:
    return {part.text for part in _split(data) if isinstance(part, Secret)}


def mask_json(body: bytes) -> bytes:
    """Mask inside the strings of a JSON document. With nothing to mask, `body` itself returns."""
    return _masked(split_json(body))


def split_json(body: bytes) -> list[bytes | Secret]:
    """A JSON document in order, as plain stretches and the secrets inside its strings."""
    if len(_split(body)) == 1:
        return [body]
    parts: list[bytes | Secret] = []
    for index, stretch in enumerate(re.split(_JSON_STRING, body)):
        inner = _split(msgspec.json.decode(stretch).encode()) if index % 2 else []
        if len(inner) > 1:
            parts += [b'"', *(x if isinstance(x, Secret) else in_json(x) for x in inner), b'"']
        else:
            parts.append(stretch)
    return parts if any(isinstance(part, Secret) for part in parts) else [body]


def in_json(text: bytes) -> bytes:
    """Text as it is spelled between the quotes of a JSON string."""
    return msgspec.json.encode(text.decode())[1:-1]


def _split(data: bytes) -> list[bytes | Secret]:
    secrets = known()
    secrets.recognise(data)
    return secrets.finder.split(data)


def _masked(parts: list[bytes | Secret], for_verdict: bool = False) -> bytes:
    if for_verdict:
        parts = [x.text if isinstance(x, Secret) and known().is_late(x) else x for x in parts]
    return b"".join([part.mask if isinstance(part, Secret) else part for part in parts])


class StreamMask:
    """Masks a stream of bytes, also where a secret is split between two chunks."""

    def __init__(self) -> None:
        self._held = b""
        self._for_verdict = False

    def for_verdict(self) -> "StreamMask":
        """A second mask at the same place in the stream, which keeps late values."""
        twin = StreamMask()
        twin._held, twin._for_verdict = self._held, True
        return twin

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        parts = _split(data)
        undecided = known().finder.undecided(data)
        # Hold back the undecided end, with any secret that reaches into it.
        held = 0
        while held < undecided:
            last = parts.pop()
            if isinstance(last, bytes) and held + len(last) > undecided:
                parts.append(last[: held - undecided])
                held = undecided
            else:
                held += len(last.text if isinstance(last, Secret) else last)
        while held and len(parts) > 1:  # and the fragments that only escapes part from it
            secret, gap = parts[-2:]
            if not (isinstance(secret, Secret) and isinstance(gap, bytes) and _is_escapes(gap)):
                break
            held += len(secret.text) + len(gap)
            del parts[-2:]
        self._held = data[len(data) - held :]
        return _masked(parts, self._for_verdict)

    @property
    def held(self) -> bytes:
        """What is held back, masked: the end of the stream, if nothing follows."""
        return _masked(_split(self._held), self._for_verdict)


def _is_escapes(data: bytes) -> bool:
    return bool(re.fullmatch(ESCAPES + b"+", data))


def overwritten_secrets(directory: Path, originals: Mapping[str, bytes]) -> dict[str, str]:
    """The files in which a change wrote a mask where a secret belongs, each with that mask.

    `originals` holds what each changed file held before. The .env files are always looked at,
    as git usually ignores them. Where the secret never was, a mask counts only as a value.
    """
    env_files = (x for x in known().env_files.files if x.is_relative_to(directory))
    candidates = {x.relative_to(directory).as_posix(): b"" for x in env_files} | dict(originals)
    found: dict[str, str] = {}
    for path, before in candidates.items():
        after = content_of(directory / path)
        for written in _new_masks(before, after):
            is_value = re.search(rb"""([=:] *|["'])""" + re.escape(written), after)
            if (is_value and not path.endswith(PROSE_SUFFIXES)) or written in mask_bytes(before):
                found.setdefault(path, written.decode())
    return found


def _new_masks(before: bytes, after: bytes) -> Iterator[bytes]:
    for label in dict.fromkeys(re.findall(MASK.encode(), after)):
        written = b"[secret %b]" % label
        is_new = after.count(written) > before.count(written)
        if is_new and known().is_label(label.decode(errors="replace")):
            yield written


def unmask(text: str) -> str:
    """Put secrets back by name. Anyone can write a mask, so the caller must prove the result."""

    def value(written: re.Match[str]) -> str:
        secret = next(known().labelled(written[1]), None)
        return os.fsdecode(secret.text) if secret else written[0]

    return re.sub(MASK, value, text) if "[secret " in text else text


def unmask_first_format(value: Any) -> Any:
    """Put the environment's values back into what the first release stored masked by name."""

    def original(written: re.Match[str]) -> str:
        name = variable_of(written[1])
        # Not the known secrets: that release also masked values that are none, such as regions.
        forms = forms_of(name, os.environ.get(name, ""))
        return next((os.fsdecode(x.text) for x in forms if x.label == written[1]), written[0])

    return map_text(value, lambda text: re.sub(MASK, original, text))


def unset_secrets(text: str) -> list[str]:
    """The variables that a text holds a value or a mask of, and that this process was not given."""
    masks = {variable_of(label) for label in re.findall(MASK, text)}
    values = {variable_of(label) for label in re.findall(MASK, mask(text))}
    return sorted(masks | (values - known().variables))


def variable_of(label: str) -> str:
    return label.removeprefix("in ").partition(" ")[0]


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string in a JSON value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): map_text(item, change) for key, item in value.items()}
    return value
