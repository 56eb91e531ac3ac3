"""Telling a diff's lines from the prose around it, as on an approval card."""

from collections.abc import Iterator

KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk", " ": "same"}


def with_kinds(text: str) -> Iterator[tuple[str, str]]:
    """Each line, after its kind. Outside a hunk, a dash only begins an item of a list."""
    is_in_hunk = False
    for line in text.split("\n"):
        is_in_hunk = line.startswith("@@ ") or (is_in_hunk and (not line or line[0] in KINDS))
        yield KINDS.get(line[:1], "same") if is_in_hunk else "prose", line
