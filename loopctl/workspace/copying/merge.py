"""Bringing changes made in a copy into a directory that may have changed too."""

import io
import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from loopctl.workspace.archive import Archive, Blob, Change
from loopctl.workspace.paths import parents


class Hunk(NamedTuple):
    """Lines `start` up to `end` of the base become `lines`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def merge(
    archive: Archive, directory: Path, tree: str, changes: Mapping[str, Change]
) -> dict[str, Change]:
    """Apply changes to a directory whose snapshot is `tree`. Returns those that clash with it."""
    current = archive.blobs(tree)
    files: dict[str, Blob | None] = {}
    clashes = {}
    for path, (base, theirs) in changes.items():
        ours = current.get(path)
        if ours == theirs:
            continue
        if ours == base:
            files[path] = theirs
        elif base and ours and theirs and (both := _merged(archive, base, ours, theirs)):
            files[path] = both
        else:
            clashes[path] = changes[path]
    # A file and a folder cannot share a name, and git would settle that by deleting one.
    staying = {path for path in current if files.get(path, True)}
    folders = {folder for path in staying for folder in parents(path)}
    for path in [path for path, blob in files.items() if blob and path not in current]:
        is_unrecorded = os.path.isfile(directory / path) and not files.keys() & parents(path)
        if path in folders or staying.intersection(parents(path)) or is_unrecorded:
            clashes[path] = changes[path]
            del files[path]
    archive.check_out(directory, files)
    return clashes


def _merged(archive: Archive, base: Blob, ours: Blob, theirs: Blob) -> Blob | None:
    """A file with both sides' edits. None if they touch the same line.

    git's own merge is not used, since it also refuses edits to neighbouring lines.
    """
    if base.is_link or ours.is_link or theirs.is_link:
        return None
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    if base.id in (ours.id, theirs.id) or ours.id == theirs.id:
        return Blob(mode, theirs.id if ours.id == base.id else ours.id)
    sides = [_hunks(archive, base, side) for side in (ours, theirs)]
    hunks = sorted({*sides[0], *sides[1]})
    if not all(sides) or any(b.start < a.end or a[:2] == b[:2] for a, b in pairwise(hunks)):
        return None
    old, lines, done = _lines(archive, base), list[bytes](), 0
    for hunk in hunks:
        lines += [*old[done : hunk.start], *hunk.lines]
        done = hunk.end
    lines += old[done:]
    if not all(line.endswith(b"\n") for line in lines[:-1]):
        return None
    return archive.write(b"".join(lines), mode)


def _hunks(archive: Archive, base: Blob, side: Blob) -> list[Hunk]:
    """The edits that turn `base` into `side`. Empty for a binary file."""
    patch, new = archive.git("diff", "-U0", base.id, side.id), _lines(archive, side)
    hunks = []
    for numbers in re.findall(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", patch):
        at, removed, new_at, added = (int(number or 1) for number in numbers)
        start = at - 1 if removed else at  # an insertion names the line before it
        hunks.append(Hunk(start, start + removed, tuple(new[new_at - 1 : new_at - 1 + added])))
    return hunks


def _lines(archive: Archive, blob: Blob) -> list[bytes]:
    return io.BytesIO(archive.read(blob.id)).readlines()
