"""Keeping secrets out of what is pushed."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process.secrets import secrets_in
from loopctl.workspace.git import git, printable_path
from loopctl.workspace.repository import lfs


def refuse_secrets(checkout: Path, head: str, tip: str) -> None:
    """Raise if any commit after `head` adds a secret, even one that a later commit removes."""
    for path, old, new in chain(_edits(checkout, head, tip), lfs.changes(checkout, head, tip)):
        if secrets_in(new) - secrets_in(old):
            raise UsageError(
                f"{printable_path(path)} holds one of your secrets, so nothing was pushed."
            )


def _edits(checkout: Path, head: str, tip: str) -> Iterator[tuple[str, bytes, bytes]]:
    """Each commit's files, with the lines that it removes and those that it adds."""
    options = ("--format=", "--patch", "--text", "--unified=0", "--no-color", "--no-renames")
    plain = ("--no-ext-diff", "--no-textconv", "--no-show-signature", "--no-prefix")
    patches = git("log", *options, *plain, f"{head}..{tip}", "--", cwd=checkout)
    for patch in re.split(rb"(?m)^diff --git .*\n(?:.*\n){1,4}?\+\+\+ ", patches)[1:]:
        path, *lines = patch.split(b"\n")
        removed, added = (
            b"\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in (b"-", b"+")
        )
        yield path.decode(errors="surrogateescape").strip(), removed, added
