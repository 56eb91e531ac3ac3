"""A failed check in a few KB, for the next prompt, and its fingerprint."""

import re
import zlib

from loopctl.text import without_repeats
from loopctl.toolchains.readers.excerpt import first_error, shorten_line
from loopctl.toolchains.readers.log import LogText, decode
from loopctl.toolchains.readers.tally import Tally

MAX_BYTES = 6000
MAX_WHOLE_BYTES = 1500  # output up to this size is its own digest
MAX_ERROR_CHARS = 1200
MAX_ROW_CHARS = 600
MIN_END_BYTES = 800
TAIL_READ_BYTES = 32 * 1024
MAX_SUSPECTS = 2000  # lines looked at in output that no reader knows

_ERROR_WORDS = (b"error", b"fail", b"fatal", b"panic", b"exception", b"not found", b"denied")
_HARMLESS = (
    r"\b(?:0|no|without) (?:error|fail)|(?:errors?|fail\w{0,4})[:=] ?0\b|-w(?:no-)?error"
    r"|^\s*+(?:ok \d|[✓✔] |pass(?:ed)?\b:? ).*"  # a passing test may be named after an error
)
# coverage.py's table, and Istanbul's, which jest, vitest, c8 and nyc print.
_COVERAGE_TABLE = r"^(?:Name ++Stmts ++Miss\b|File *+\| % Stmts ).*+(?:\n(?:-++|.*[%|].*+)$)++"
_FULL = r" 100(?:\.0+)?%$|(?:\| 100 ){4}"
_CONTROLS = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160), *range(0x202A, 0x202F)])
_VOLATILE = (
    r"(?a)(?:/tmp|/var/folders)/[^\s'\":]*+|\bpytest-\d++|\b0x[0-9a-fA-F]++"
    r"|\b(?:pid|PID|process|port|goroutine|seed|localhost|127\.0\.0\.1)[ :=]{1,2}\d++"
    r"|' \(\d++\)|\(node:\d++\)|==\d++==|\[\d{3,7}\]:|duration_ms:? [\d.]++|\(cached\)"
    r"|\b(?:\d{4}-\d\d-\d\dT?|[0-9a-f]{8}[0-9a-f-]{4,}+)|\d\d?:\d\d:\d\d[.,]?\d*+"
    r"|(?<![\d.])\d[\d.]*+ ?(?:[nuµm]?s|sec(?:ond)?s?|m(?:in)?(?:[\d.]++s)?)\b"
)


def describe(log: LogText, tally: Tally, log_explains: bool) -> tuple[str, str]:
    """The digest, and a hash that stays the same for as long as the result does.

    `log_explains`: the failures were read from the log, so a short one says all that is known.
    """
    tail = decode(log.tail(TAIL_READ_BYTES))
    rows = [shorten_line(line.rstrip()) for line in tail.split("\n") if line.strip()]
    lines = without_repeats("".join(f"{row}\n" for row in rows)).split("\n")[:-1]
    parts = _unfinished(tally, lines)
    if tally.failures:
        # Which failures were kept depends on their order, so past the limit only names count.
        facts = [f"{f.name} {f.error}" for f in tally.failures if not tally.unlisted]
        facts.append(str(tally.unlisted and tally.names_checksum))
    if log.size <= MAX_WHOLE_BYTES:
        if tally.failures and not log_explains:
            parts.append(_failures(tally, MAX_BYTES - MAX_WHOLE_BYTES - _size(*parts)))
        parts.append(tail.strip("\n"))
        facts = facts if tally.failures else rows
    elif any(failure.error for failure in tally.failures) or (tally.failures and log_explains):
        end = _last([line for line in lines[-20:] if line[0] != " "][-2:], 300)
        closing = [*_coverage(tail), *(["The output ends:", *end] if end else [])]
        parts += [_failures(tally, MAX_BYTES - _size(*parts, *closing)), *closing]
    else:
        parts += [_failures(tally, MAX_BYTES // 3)] if tally.failures else []
        parts += _coverage(tail)
        room = MAX_BYTES - _size(*parts) - 100
        end = _last(lines[-15:], MIN_END_BYTES)
        suspects = _suspects(log, set(end))
        shown = _first([block for _, block in suspects], room - _size(*end))
        parts += ["Lines that look like errors:", *shown] if shown else []
        earlier = lines[: len(lines) - len(end)]  # it gets the room that is left
        parts += ["The output ends:", *_last(earlier, room - _size(*shown, *end)), *end]
        if not tally.failures:
            facts = rows if log.size <= TAIL_READ_BYTES else [line for line, _ in suspects] + end
            if tally.ran:  # the order of passing tests decides which of them are in the tail
                facts = [line for line in facts if _is_suspect(line)]
    digest = "\n".join(parts).translate(_CONTROLS).encode()[:MAX_BYTES].decode(errors="ignore")
    return digest, _fingerprint(tally, facts + tally.unfinished)


def _unfinished(tally: Tally, lines: list[str]) -> list[str]:
    """The tests that hung or died, and the place at which Python was interrupted."""
    parts = [f"Never finished: {shorten_line(name)}" for name in tally.unfinished[:5]]
    for at, line in enumerate(lines):
        if re.fullmatch(r"\S+:\d+: KeyboardInterrupt", line):
            return [*parts, f"Interrupted at {line.rpartition(': ')[0]}"]
        if line == "KeyboardInterrupt":
            return [*parts, "Interrupted at:", first_error("\n".join(lines[: at + 1]))]
    return parts


def _coverage(tail: str) -> list[str]:
    """A coverage table's heading and the rows that are short of 100%, with their missing lines."""
    table = re.search(_COVERAGE_TABLE, tail, re.MULTILINE)
    rows = [" ".join(row.split()) for row in table[0].split("\n")] if table else []
    short = [row[:MAX_ROW_CHARS] for row in rows if row.strip("-| ") and not re.search(_FULL, row)]
    return _first(short, MAX_BYTES // 2)


def _fingerprint(tally: Tally, facts: list[str]) -> str:
    numbers = (tally.passed, tally.failed, tally.skipped, tally.errors)
    stable = re.sub(_VOLATILE, "#", "\n\n".join(facts)).split("\n\n") if facts else []
    text = "\n".join([str(numbers), *sorted(stable)]).encode()
    return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"


def _failures(tally: Tally, room: int) -> str:
    """List failures with their errors while there is room, then by name, then as a count."""
    room -= 100  # for the headings
    explained: list[str] = []
    named: list[str] = []
    seen: set[str] = set()
    names_bytes = _size(*(f"- {failure.name}" for failure in tally.failures))
    for failure in tally.failures:
        name, error = f"- {failure.name}", failure.error[:MAX_ERROR_CHARS]
        entry = "\n    ".join([name, *(error.split("\n") if error else ())])
        kept_for_names = min(names_bytes - _size(name), MAX_BYTES // 4)
        if error not in seen and _size(entry) <= room - kept_for_names:
            explained.append(entry)
            room -= _size(entry)
            names_bytes -= _size(name)
            if error:  # one cause behind many failures is told once
                seen.add(error)
        else:
            named.append(name)
    shown = _first(named, room)
    left_out = len(named) - len(shown) + tally.unlisted
    return "\n".join(
        ["Failing:", *explained]
        + (["Also failing:", *shown] if shown else [])
        + ([f"… and {left_out} more, left out."] if left_out else [])
    )


def _suspects(log: LogText, known: set[str]) -> list[tuple[str, str]]:
    """Each distinct line that looks like an error, alone and with its neighbours."""
    found: dict[str, tuple[str, str]] = {}
    budget = MAX_SUSPECTS
    for text, start, end, _ in log:
        lower = text.lower()
        shown_until = 0
        for at in sorted(at for word in _ERROR_WORDS for at in _places(lower, word, start, end)):
            if at < shown_until:
                continue
            before = decode(text[max(0, at - 400) : at]).split("\n")[-2:]
            after = text[at : at + 600].split(b"\n")[:3]
            line = shorten_line((before[-1][-100:] + decode(after[0][:130])).rstrip())
            budget -= 1
            shape = re.sub(r"\d+", "", line)
            if line in known or shape in found or not _is_suspect(line):
                continue
            block = [*before[:-1], line, *map(decode, after[1:])]
            found[shape] = (
                line,
                "\n".join(shorten_line(row) for row in [*block, "…"] if row.strip()),
            )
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


def _size(*lines: str) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _first(entries: list[str], room: int) -> list[str]:
    for count, entry in enumerate(entries):
        room -= _size(entry)
        if room < 0:
            return entries[:count]
    return entries


def _last(entries: list[str], room: int) -> list[str]:
    return _first(entries[::-1], room)[::-1]
