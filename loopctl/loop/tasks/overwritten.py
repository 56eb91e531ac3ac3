"""Finding the tasks whose work a later task threw away.

Nothing is committed between tasks, so an agent's `git checkout FILE` takes the earlier tasks' work
out of that file, whether or not the agent then edits it.
"""

import re
from collections.abc import Iterator, Sequence

from loopctl.engine.tasks import PlannedTask
from loopctl.workspace.archive import Archive, Blob, Change

_NAME = re.compile(rb"[A-Za-z_\x80-\xff][\w\x80-\xff]*")
_DEFINITION = re.compile(
    rb"\b(?:def|class|function|func|fn) (?:self\.|\([^()]*\) )?(\w+)|\b(\w+) = (?:async )?\(.*=>"
)
# Keywords, and the words of a stub. Whether these stay or go says nothing about a task's work.
_COMMON_WORDS = (
    b"class const def else end export fn for from func function if import in let pub public "
    b"return self static this var void pass raise todo TODO NotImplementedError unimplemented"
)


def overwritten_tasks(
    archive: Archive, verified: Sequence[PlannedTask], plan_file: str
) -> Iterator[tuple[PlannedTask, list[str]]]:
    """Each task whose work is gone, with the paths. `verified` is in the order of landing."""
    written_later: dict[str, list[Blob | None]] = {}  # each path's versions, the final one first
    for task in reversed(verified):
        assert task.progress.changes
        changes = archive.changes(*task.progress.changes)
        changes.pop(plan_file, None)
        lost = [
            path
            for path, change in changes.items()
            if path in written_later and _is_lost(archive, path, change, written_later)
        ]
        # One new file that is gone may only have been renamed.
        may_be_renamed = all(not (changes[x].before or written_later[x][0]) for x in lost)
        if lost and (len(lost) == len(changes) or not may_be_renamed):
            yield task, lost
        for path, change in changes.items():
            written_later.setdefault(path, []).append(change.after)


def _is_lost(
    archive: Archive, path: str, change: Change, written_later: dict[str, list[Blob | None]]
) -> bool:
    """Whether the file's final version lacks the change, and no other file has taken it over."""
    final, was_reverted = written_later[path][0], change.before in written_later[path]
    if not (was_reverted or (final and change.after)):
        return False
    before, after, now = _lines_of(archive, [change.before, change.after, final])
    added, removed = after - before, before - after
    old_lines_are_back = _is_most(removed & now, removed)
    if not added:
        return was_reverted or old_lines_are_back
    if not _is_most(added - now, added):
        return False
    left = now.union(*_lines_of(archive, [versions[0] for versions in written_later.values()]))
    if not _is_most(added - left, added):
        return False
    # Work that was rewritten or moved still defines what it defined, or uses most of its names.
    if defined := _definitions(added) - _definitions(before):
        return old_lines_are_back or bool(defined - _definitions(left))
    new_names = _names(added) - _names(before)
    names_are_gone = _is_most(new_names - _names(now), new_names) and len(added) > len(removed)
    return was_reverted or old_lines_are_back or names_are_gone


def _lines_of(archive: Archive, files: list[Blob | None]) -> list[set[bytes]]:
    """The lines of each that hold a name, unindented. A missing or binary file has none."""
    contents = dict(archive.read_many({file.id for file in files if file}))
    texts = (contents.get(file.id, b"") if file else b"" for file in files)
    return [
        set() if b"\0" in text else {x.strip() for x in text.splitlines() if _NAME.search(x)}
        for text in texts
    ]


def _names(lines: set[bytes]) -> set[bytes]:
    return {name for line in lines for name in _NAME.findall(line)} - set(_COMMON_WORDS.split())


def _definitions(lines: set[bytes]) -> set[bytes]:
    return {name or other for line in lines for name, other in _DEFINITION.findall(line)}


def _is_most(part: set[bytes], whole: set[bytes]) -> bool:
    return 2 * len(part) > len(whole)
