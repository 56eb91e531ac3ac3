"""Keeps secrets out of the database, and still gives every record back exactly as it was.

A stored record has masks in place of its secrets, and starts with a list of seals that say where.
A mask that was in the record already has no seal, so nobody gets a secret by writing its mask.
Seals are opened from the reader's environment, or from a keyring: a private file, on the machine
that wrote the record, with the secrets that were taken out. A seal that stays shut reads as a mask.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl.process.secrets import in_json, split_json, variable_of
from loopctl.process.secrets.known import Fingerprint, known
from loopctl.process.secrets.search import Secret

SEALED_START = '{"sealed":'


class ModelOutput(bytes):
    """A record that must go back to a model's API unchanged, from whichever machine takes over."""


class PythonStepStart(bytes):
    """A record of a key, a function's name and a hash. No file's or command's text is in it."""


class Seal(msgspec.Struct, array_like=True, omit_defaults=True):
    offset: int  # of the mask, in the record's bytes
    label: str
    checksum: int  # tells two values of one variable apart
    text: bytes | None = None  # only in a model's output


class KeyringLine(msgspec.Struct, omit_defaults=True):
    secrets: list[Secret] = []
    fingerprints: list[Fingerprint] = []
    late: list[Fingerprint] = []  # those of them that were saved during the run


class Keyring:
    def __init__(self, file: Path) -> None:
        self._file = file

    def load(self) -> KeyringLine:
        """Have this process mask all that the keyring knows of, whatever its own environment."""
        whole = KeyringLine()
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with suppress(msgspec.DecodeError):  # a line that a crash cut short
                    part = msgspec.json.decode(line, type=KeyringLine)
                    whole.secrets += part.secrets
                    whole.fingerprints += part.fingerprints
                    whole.late += part.late
        if whole.secrets:
            known().add(whole.secrets)
        known().add_fingerprints(whole.fingerprints)
        return whole

    def keep(self, secrets: Iterable[Secret]) -> None:
        if new := set(secrets) - set(self.load().secrets):
            self._append(KeyringLine(secrets=sorted(new)), sync=True)

    def keep_fingerprints(self) -> None:
        """Let later readers mask this process's secrets in files that agents wrote.

        What an earlier driver found late stays so, though this one read it at its start.
        """
        earlier, secrets = self.load(), known()
        texts = {Fingerprint.of(secret): secret.text for secret in secrets.finder.secrets}
        secrets.add_late(texts[each] for each in earlier.late if each in texts)
        if new := sorted(texts.keys() - earlier.fingerprints):
            late = [each for each in new if texts[each] in secrets.late]
            self._append(KeyringLine(fingerprints=new, late=late), sync=False)

    def _append(self, line: KeyringLine, sync: bool) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
            file.write(b"\n" + msgspec.json.encode(line))
            file.flush()
            if sync:
                os.fsync(file.fileno())


def seal(record: bytes, keyring: Callable[[], Keyring], is_shared: bool = False) -> str:
    """A JSON object as it is stored."""
    parts = split_json(record)
    # One whose own first key is "sealed" gets an empty list, or that key would be taken for it.
    if len(parts) == 1 and not is_sealed(stored := record.decode()):
        return stored
    travels = is_shared and isinstance(record, ModelOutput)
    masked, seals = bytearray(), []
    for part in parts:
        if isinstance(part, Secret):
            text = part.text if travels else None
            seals.append(Seal(len(masked), part.label, _checksum(part), text))
        masked += in_json(part.mask) if isinstance(part, Secret) else part
    keyring().keep(part for part in parts if isinstance(part, Secret))
    return f"{SEALED_START}{msgspec.json.encode(seals).decode()},{masked[1:].decode()}"


def is_sealed(stored: str) -> bool:
    return stored.startswith(SEALED_START)


def unseal(stored: str) -> tuple[bytes, list[str]]:
    """The record that was sealed, and the names of the variables whose seals stayed shut."""
    listed, end = json.JSONDecoder().raw_decode(stored, len(SEALED_START))
    seals = msgspec.convert(listed, list[Seal])
    masked = b"{" + stored[end:].removeprefix(",").encode()
    if carried := [Secret(seal.label, seal.text) for seal in seals if seal.text]:
        known().add(carried)
    record, done, missing = bytearray(), 0, []
    for seal in seals:
        candidates = (*carried, *known().labelled(seal.label))
        matches = (x for x in candidates if (x.label, _checksum(x)) == (seal.label, seal.checksum))
        if secret := next(matches, None):
            record += masked[done : seal.offset] + in_json(secret.text)
            done = seal.offset + len(in_json(secret.mask))
        else:
            missing.append(variable_of(seal.label))
    return bytes(record + masked[done:]), missing


def _checksum(secret: Secret) -> int:
    return zlib.crc32(secret.text) & 0xFFFF
