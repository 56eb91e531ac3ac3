"""Small helpers for text that came from agents, checks and users."""

import re
from collections.abc import Sequence

from loopctl.errors import UsageError

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def plain(text: str) -> str:
    """Without terminal escapes, control characters and direction overrides."""
    return _ESCAPES.sub("", text)


def require_text(text: str, what: str) -> None:
    """Refuse bytes from the operating system that are not text, which no journal could hold."""
    if re.search(r"[\ud800-\udfff]", text):
        shown = text[:200].encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise UsageError(f"{what} '{shown}' is not UTF-8 text.")


def clip(text: str, limit: int) -> str:
    """At most about `limit` bytes, keeping both ends."""
    data = text.encode(errors="replace")
    if len(data) > limit:
        data = data[: limit // 2] + b" [...] " + data[-(limit // 2) :]
    return data.decode(errors="ignore")


def without_repeats(text: str) -> str:
    """With a line, or a few lines, shown once where they come three or more times in a row."""
    return re.sub(r"(?m)^((?:.*+\n){1,8}?)\1{2,}+", _once, text)


def _once(repeats: re.Match[str]) -> str:
    return f"{repeats[1]}[repeated]\n" if repeats[1].strip() else "\n"


def one_line(text: str, limit: int = 120) -> str:
    line = " ".join(plain(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can end."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    if len(fence) > 80:  # GitHub's parser counts no further than 255, so a longer one could be shut
        text, fence = re.sub("`{80,}", "`" * 79, text), "`" * 80
    return f"{fence}text\n{text}\n{fence}"


def summarize_names(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def with_reason(status: str, reason: str | None) -> str:
    return f"{status} ({reason})" if reason else status


def money(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.1 else f"${usd:,.2f}"
