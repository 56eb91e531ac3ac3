"""What a run changed, file by file and line by line."""

import os
from itertools import groupby
from typing import NamedTuple

from loopctl.engine.state import State
from loopctl.process.secrets import mask
from loopctl.run.history import undo
from loopctl.store import Store
from loopctl.text import clip
from loopctl.views.diff_lines import KINDS
from loopctl.views.words import with_reasons
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_path

MAX_FILES = 200
MAX_LINES = 10_000
MAX_LINES_PER_FILE = 1500
MAX_LINE_CHARS = 2000


class FileDiff(NamedTuple):
    path: str
    added: int
    removed: int
    lines: list[tuple[str, str]]  # each with its kind
    left_out: int


class ShownDiff(NamedTuple):
    files: list[FileDiff]
    left_out: int
    also_reverted: list[str]  # ignored and large files, folders, modes and what git lost
    left_alone: list[str]  # each with the reason


def diff(store: Store, state: State, round: int | None = None) -> ShownDiff:
    archive = Archive(store.home)
    changes, other_files, left_alone, git = undo.diff(store, state, archive, round)
    notes = ([*other_files, *git], with_reasons(left_alone))
    paths = sorted(changes, key=os.fsencode)[:MAX_FILES]  # git's order
    if not paths:
        return ShownDiff([], 0, *notes)
    patch = archive.patch({path: changes[path] for path in paths}, "-p")
    parts = f"\n{mask(patch.decode(errors='replace'))}".rstrip("\n").split("\ndiff --git ")[1:]
    # A file that became a link has two parts under the same heading.
    by_file = groupby(parts, lambda part: part.partition("\n")[0])
    files, room = [], MAX_LINES
    for path, (_, own) in zip(paths, by_file, strict=False):
        lines = [line for part in own for line in _lines(part)]
        kept = [(kind, clip(text, MAX_LINE_CHARS)) for kind, text in lines[:MAX_LINES_PER_FILE]]
        kept = kept[:room]
        room -= len(kept)
        kinds = [kind for kind, _ in lines]
        added, removed = kinds.count("added"), kinds.count("removed")
        files.append(FileDiff(printable_path(path), added, removed, kept, len(lines) - len(kept)))
    return ShownDiff(files, len(changes) - len(paths), *notes)


def _lines(part: str) -> list[tuple[str, str]]:
    head, marker, hunks = part.partition("\n@@")
    notes = [
        ("hunk", line)
        for line in head.split("\n")[1:]
        if not line.startswith(("index ", "--- ", "+++ "))
    ]
    body = (marker + hunks).split("\n")[1:]
    return notes + [(KINDS.get(line[:1], "hunk"), line) for line in body]
