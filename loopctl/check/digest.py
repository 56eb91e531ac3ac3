"""A failed check in a few KB, for the next prompt, and its fingerprint."""

import re
import zlib

from loopctl.toolchains.readers.excerpt import clip
from loopctl.toolchains.readers.log import Log, decode
from loopctl.toolchains.readers.tally import Tally

MAX_BYTES = 6000
WHOLE = 1500  # output up to this size is its own digest
ERRORS_BYTES = 4200
TAIL_BYTES = 800
MAX_SUSPECTS = 2000  # lines looked at in output that no reader knows

_ERROR_WORDS = (b"error", b"fail", b"fatal", b"panic", b"exception", b"not found", b"denied")
_HARMLESS = (
    r"\b(?:0|no|without) (?:error|fail)|(?:errors?|fail\w{0,4})[:=] ?0\b|-w(?:no-)?error"
    r"|^\s*+(?:ok \d|[✓✔] |pass(?:ed)?\b:? ).*"  # a passing test may be named after an error
)
_CONTROLS = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160), *range(0x202A, 0x202F)])
_VOLATILE = (
    r"(?a)(?:/tmp|/var/folders)/[^\s'\":]*+|\bpytest-\d++|\b0x[0-9a-fA-F]++"
    r"|\b(?:pid|PID|process|port|goroutine|seed|localhost|127\.0\.0\.1)[ :=]{1,2}\d++"
    r"|' \(\d++\)|\(node:\d++\)|==\d++==|\[\d{3,7}\]:|duration_ms:? [\d.]++|\(cached\)"
    r"|\b(?:\d{4}-\d\d-\d\dT?|[0-9a-f]{8}[0-9a-f-]{4,}+)|\d\d?:\d\d:\d\d[.,]?\d*+"
    r"|(?<![\d.])\d[\d.]*+ ?(?:[nuµm]?s|sec(?:ond)?s?|m(?:in)?(?:[\d.]++s)?)\b"
)


def describe(log: Log, tally: Tally, from_report: bool) -> tuple[str, str]:
    """The digest, and a hash that stays the same for as long as the result does."""
    tail = decode(log.tail(16 * 1024))
    lines = [clip(line.rstrip()) for line in tail.split("\n") if line.strip()]
    if tally.failures:
        digest = _failures(tally, _last([line for line in lines[-20:] if line[0] != " "][-2:], 300))
        # Which failures were kept depends on their order, so past the limit only names count.
        facts = [f"{f.name} {f.error}" for f in tally.failures if not tally.unlisted]
        facts.append(str(tally.unlisted and tally.names_checksum))
    elif log.size <= WHOLE:
        digest, facts = "", lines
    else:
        end = _last(lines[-15:], TAIL_BYTES)
        suspects = _suspects(log, set(end))
        shown = _first([block for _, block in suspects], MAX_BYTES - TAIL_BYTES - 200)
        heading = ["Lines that look like errors:"] if shown else []
        digest = "\n".join([*heading, *shown, "The output ends:", *end])
        facts = lines if log.size <= 16 * 1024 else [line for line, _ in suspects] + end
        if tally.ran:  # the order of passing tests decides which of them are in the tail
            facts = [line for line in facts if _is_suspect(line)]
    if log.size <= WHOLE and not (from_report and tally.failures):
        digest = tail.strip("\n")
    digest = digest.translate(_CONTROLS).encode()[:MAX_BYTES].decode(errors="ignore")
    return digest, _fingerprint(tally, facts)


def _fingerprint(tally: Tally, facts: list[str]) -> str:
    numbers = (tally.passed, tally.failed, tally.skipped, tally.errors)
    stable = re.sub(_VOLATILE, "#", "\n\n".join(facts)).split("\n\n") if facts else []
    text = "\n".join([str(numbers), *sorted(stable)]).encode()
    return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"


def _failures(tally: Tally, end: list[str]) -> str:
    """Failures with their errors while there is room, then names alone, then a count."""
    explained: list[str] = []
    named: list[str] = []
    seen: set[str] = set()
    room = ERRORS_BYTES
    for failure in tally.failures:
        error = failure.error[:1200]
        entry = "\n    ".join([f"- {failure.name}", *(error.split("\n") if error else ())])
        if error not in seen and _size(entry) <= room:
            explained.append(entry)
            room -= _size(entry)
            if error:  # one cause behind many failures is told once
                seen.add(error)
        else:
            named.append(f"- {failure.name}")
    shown = _first(named, MAX_BYTES - (ERRORS_BYTES - room) - 450)
    left_out = len(named) - len(shown) + tally.unlisted
    return "\n".join(
        ["Failing:", *explained]
        + (["Also failing:", *shown] if shown else [])
        + ([f"… and {left_out} more, left out."] if left_out else [])
        + (["The output ends:", *end] if end else [])
    )


def _suspects(log: Log, known: set[str]) -> list[tuple[str, str]]:
    """Each distinct line that looks like an error, alone and with its neighbours."""
    found: dict[str, tuple[str, str]] = {}
    budget = MAX_SUSPECTS
    for text, start, end in log:
        lower = text.lower()
        shown_until = 0
        for at in sorted(at for word in _ERROR_WORDS for at in _places(lower, word, start, end)):
            if at < shown_until:
                continue
            before = decode(text[max(0, at - 400) : at]).split("\n")[-2:]
            after = text[at : at + 600].split(b"\n")[:3]
            line = clip((before[-1][-100:] + decode(after[0][:130])).rstrip())
            budget -= 1
            shape = re.sub(r"\d+", "", line)
            if line in known or shape in found or not _is_suspect(line):
                continue
            block = [*before[:-1], line, *map(decode, after[1:])]
            found[shape] = line, "\n".join(clip(row) for row in [*block, "…"] if row.strip())
            shown_until = at + len(b"\n".join(after))
        if budget <= 0 or len(found) > 100:
            break
    return list(found.values())


def _places(text: bytes, word: bytes, start: int, end: int) -> list[int]:
    places: list[int] = []
    while len(places) < MAX_SUSPECTS and (start := text.find(word, start, end)) >= 0:
        places.append(start)
        start += len(word)
    return places


def _is_suspect(line: str) -> bool:
    rest = re.sub(_HARMLESS, "", line.lower()).encode()
    return any(word in rest for word in _ERROR_WORDS)


def _size(text: str) -> int:
    return len(text.encode()) + 1


def _first(entries: list[str], room: int) -> list[str]:
    for count, entry in enumerate(entries):
        room -= _size(entry)
        if room < 0:
            return entries[:count]
    return entries


def _last(entries: list[str], room: int) -> list[str]:
    return _first(entries[::-1], room)[::-1]
