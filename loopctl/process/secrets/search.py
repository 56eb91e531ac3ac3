"""Finding secrets, and long fragments of them, in text of any size."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import NamedTuple

MIN_FRAGMENT = 12  # bytes; pytest keeps this much of the start of a string that it shortens
MIN_WORDY_FRAGMENT = 16
ELLIPSES = (b"...", "…".encode())
MAX_INDEXED_BYTES = 8 << 10  # of a longer secret, only fragments of its end are found
MAX_ESCAPE_BYTES = 64
BLOCK = 1 << 16

# Terminal escapes, also as JSON spells them. `grep --color` puts them inside a secret.
ESCAPES = rb"((?:\x1b|\\u001b)(?:\[[0-?]*[@-~]|\(B))"
_UNFINISHED_ESCAPE = rb"(?:(?:\x1b|\\u001b)(?:\[[0-?]*|\()?|\\(?:u0{,2}1?)?)\Z"
_WORD = r"(?:[A-Z]{1,20}|(?:[A-Z]?[a-z]{1,20})(?:[A-Z][a-z]{2,20}){,4})\d{,2}|\d{1,8}[a-zA-Z]{,2}"


class Secret(NamedTuple):
    label: str  # NAME, `in NAME` or `NAME #2`; for a fragment, one of those and `START:END`
    text: bytes
    in_pieces: bool = False  # whether a long fragment of it is a secret too

    @property
    def mask(self) -> bytes:
        return f"[secret {self.label}]".encode(errors="replace")

    def fragment(self, start: int, end: int) -> "Secret":
        span = re.fullmatch(r"(.*) (\d+):\d+", self.label)
        label, shift = (span[1], int(span[2])) if span else (self.label, 0)
        return Secret(f"{label} {start + shift}:{end + shift}", self.text[start:end])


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
        if not (self.secrets and _has_escapes(data)):
            return self._split_plain(data)
        pieces = re.split(ESCAPES, data)
        parts = self._split_plain(b"".join(pieces[::2]))
        return list(_with_escapes(parts, pieces)) if len(parts) > 1 else [data]

    def _split_plain(self, data: bytes) -> list[bytes | Secret]:
        found = self._present(data) if self.secrets else {}
        if not found:
            return [data]
        longest_first = sorted(found, key=len, reverse=True)
        parts = re.split(b"(%b)" % b"|".join(map(re.escape, longest_first)), data)
        parts[1::2] = map(found.__getitem__, parts[1::2])
        if len(found) > 1 and self._present(b"\0".join(parts[::2])):  # two of them overlapped
            split = (self._split_plain(x) if isinstance(x, bytes) else [x] for x in parts)
            return list(chain.from_iterable(split))
        return parts

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end may turn out to be part of a secret, once more follow."""
        if not self.secrets:
            return 0
        data = data[-MAX_ESCAPE_BYTES * len(self.secrets[0].text) :]
        unfinished = re.search(_UNFINISHED_ESCAPE, data[-MAX_ESCAPE_BYTES:])
        size = len(unfinished[0]) if unfinished else 0
        if not _has_escapes(data):
            return size + self._shared_end(data[: len(data) - size])
        pieces = re.split(ESCAPES, data[: len(data) - size])
        left = self._shared_end(b"".join(pieces[::2]))
        while left > len(pieces[-1]):
            text, escape = pieces.pop(), pieces.pop()
            size, left = size + len(text) + len(escape), left - len(text)
        return size + left

    def _shared_end(self, data: bytes) -> int:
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


def _has_escapes(data: bytes) -> bool:
    return b"\x1b" in data or (b"\\" in data and b"\\u001b" in data)


def _with_escapes(parts: list[bytes | Secret], pieces: list[bytes]) -> Iterator[bytes | Secret]:
    """Put the escapes among `pieces` back into `parts`. They cut a secret into fragments."""
    data = b"".join(pieces)
    starts = [0, *accumulate(map(len, pieces[::2]))]  # of each text, without the escapes
    shifts = [0, *accumulate(map(len, pieces[1::2]))]
    done = end = 0
    for part in parts:
        start, end = end, end + len(part.text if isinstance(part, Secret) else part)
        if isinstance(part, bytes):
            continue
        for index in range(bisect_right(starts, start) - 1, bisect_left(starts, end)):
            first, last = max(start, starts[index]), min(end, starts[index + 1])
            if first < last:
                yield data[done : first + shifts[index]]
                is_whole = (first, last) == (start, end)
                yield part if is_whole else part.fragment(first - start, last - start)
                done = last + shifts[index]
    yield data[done:]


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
