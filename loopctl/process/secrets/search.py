"""Finding secrets, and long fragments of them, in text of any size."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

MIN_FRAGMENT = 12  # bytes; pytest keeps this much of the start of a string that it shortens
MIN_WORDY_FRAGMENT = 16
ELLIPSES = (b"...", "…".encode())
MAX_INDEXED_BYTES = 8 << 10  # of a longer secret, only fragments of its end are found
BLOCK = 1 << 16

_WORD = r"(?:[A-Z]{1,20}|(?:[A-Z]?[a-z]{1,20})(?:[A-Z][a-z]{2,20}){,4})\d{,2}|\d{1,8}[a-zA-Z]{,2}"


class Secret(NamedTuple):
    label: str  # NAME, `in NAME` or `NAME #2`; for a fragment, one of those and `START:END`
    text: bytes
    in_pieces: bool = False  # whether a long fragment of it is a secret too

    @property
    def mask(self) -> bytes:
        return f"[secret {self.label}]".encode(errors="replace")

    def fragment(self, start: int, end: int) -> "Secret":
        return Secret(f"{self.label} {start}:{end}", self.text[start:end])


def reads_as_words(text: str) -> bool:
    """Whether text is only words and small numbers, like `auth-service` or `us-east-1`."""
    parts = re.split(r"[-_./:@,=*~+<>()\s]+", text)
    return all(re.fullmatch(_WORD, part) for part in parts if part)


class SecretFinder:
    """Looks at four bytes in every eight, so its cost hardly grows with the number of secrets.

    Any 12 bytes of a secret cover one such sample, and four more bytes on one side of it. Those
    eight bytes are an anchor, from which a match is extended both ways.
    """

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self.secrets = sorted(secrets, key=lambda secret: -len(secret.text))
        self._short = [secret for secret in self.secrets if len(secret.text) < MIN_FRAGMENT]
        self._all_text = b"\0".join(secret.text for secret in self.secrets)
        self._anchors: dict[int, set[bytes]] = {}  # by sample
        self._places: dict[bytes, list[tuple[int, int]]] = {}  # by anchor: which secret, and where
        for index, secret in enumerate(self.secrets):
            size = len(secret.text)
            first = max(0, size - (MAX_INDEXED_BYTES if secret.in_pieces else MIN_FRAGMENT))
            for offset in range(first, size - 7) if size >= MIN_FRAGMENT else ():
                anchor = secret.text[offset : offset + 8]
                self._places.setdefault(anchor, []).append((index, offset))
                for sample in array("I", anchor):
                    self._anchors.setdefault(sample, set()).add(anchor)
        self._samples = frozenset(self._anchors)

    def split(self, data: bytes) -> list[bytes | Secret]:
        """The data in order, as plain stretches and the secrets between them."""
        found = self._present(data) if self.secrets else {}
        if not found:
            return [data]
        longest_first = sorted(found, key=len, reverse=True)
        parts = re.split(b"(%b)" % b"|".join(map(re.escape, longest_first)), data)
        parts[1::2] = map(found.__getitem__, parts[1::2])
        if len(found) > 1 and self._present(b"\0".join(parts[::2])):  # two of them overlapped
            split = (self.split(part) if isinstance(part, bytes) else [part] for part in parts)
            return list(chain.from_iterable(split))
        return parts

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end may turn out to be part of a secret, once more follow."""
        size = 0
        while size < len(data) and data[-size - 1 :] in self._all_text:
            size += 1
        return size

    def _present(self, data: bytes) -> dict[bytes, Secret]:
        found = {secret.text: secret for secret in self._short if secret.text in data}
        for start in range(0, len(data) if self._samples else 0, BLOCK):
            block = data[start : start + BLOCK]
            if hits := self._samples.intersection(array("I", block[: len(block) & ~3])[::2]):
                margin = len(self.secrets[0].text) + 8
                near = data[max(0, start - margin) : start + BLOCK + margin]
                for secret in self._around(hits, near):
                    found.setdefault(secret.text, secret)
        return found

    def _around(self, samples: Iterable[int], near: bytes) -> Iterator[Secret]:
        """The secrets and fragments that hold these samples."""
        anchors = set().union(*(self._anchors[sample] for sample in samples))
        offsets: dict[int, list[int]] = {}
        for index, offset in sorted(x for a in anchors if a in near for x in self._places[a]):
            offsets.setdefault(index, []).append(offset)
        for secret in (self.secrets[index] for index in offsets):
            if secret.text in near:
                near = near.replace(secret.text, b"\0")  # so that its repeats cost nothing more
                yield secret
        for index in offsets:
            if self.secrets[index].in_pieces:
                yield from _fragments(near, self.secrets[index], offsets[index])


def _fragments(data: bytes, secret: Secret, offsets: list[int]) -> Iterator[Secret]:
    """The long fragments in `data` that hold one of the secret's anchors."""
    for offset in offsets:
        anchor = secret.text[offset : offset + 8]
        at = data.find(anchor)
        while at != -1:
            shift = at - offset
            start, end = _extended(data, secret.text, offset, shift)
            if _is_telling(data, start + shift, end + shift):
                yield secret.fragment(start, end)
                # Blank out its repeats. The bytes on each side keep longer fragments whole.
                before = data[max(0, start + shift - 1) : start + shift]
                after = data[end + shift : end + shift + 1]
                if before and after:
                    data = data.replace(
                        before + secret.text[start:end] + after, before + bytes(end - start) + after
                    )
            at = data.find(anchor, at + 1)


def _extended(data: bytes, text: bytes, offset: int, shift: int) -> tuple[int, int]:
    """The stretch of `text` around an anchor that `data` holds too, `shift` bytes further on."""
    start, end = offset, offset + 8
    while start and start + shift and text[start - 1] == data[start + shift - 1]:
        start -= 1
    while end < len(text) and text[end : end + 1] == data[end + shift : end + shift + 1]:
        end += 1
    while start < end and text[start] & 0xC0 == 0x80:  # inside a UTF-8 character
        start += 1
    while start < end < len(text) and text[end] & 0xC0 == 0x80:
        end -= 1
    return start, end


def _is_telling(data: bytes, start: int, end: int) -> bool:
    """Whether a fragment gives something away. `development` in `development-key-1` does not."""
    return end - start >= MIN_FRAGMENT and (
        end - start >= MIN_WORDY_FRAGMENT
        or data.startswith(ELLIPSES, end)
        or data.endswith(ELLIPSES, 0, start)
        or not reads_as_words(data[start:end].decode(errors="replace"))
    )
