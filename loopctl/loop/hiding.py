"""The objection to taking a faulted file out of the check's sight, by a move or by unhooking it.

No list of ways to do that is needed: if the check passes with a syntax error in the file, it
does not read it.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from loopctl import toolchains
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit
from loopctl.loop.silencing import new_names_of, paths_faulted_in, silenced_findings
from loopctl.text import summarize_names
from loopctl.toolchains.source import SourceText
from loopctl.workspace.archive import Blob

MAX_PROBES = 5  # runs of the check; a compiler may name only one broken file each time

_SYNTAX_ERROR = b"\n)]}\n"
_CONDITION = r"#\[cfg\(|#\s*if"  # makes a compiler leave out what follows
_NAMED_BY_FOLDER = ("mod", "index", "__init__")


def hidden_files(facts: RoundFacts) -> Iterator[str]:
    """A file that the baseline faulted is still there, but the check no longer reads it."""
    if facts.expected.passed or any(silenced_findings(facts)):
        return
    if unread := _unread(facts, _suspects(facts)):
        yield (
            f"Findings went away because the check no longer reads their file "
            f"({summarize_names(unread)}). Put it back where it is checked, and fix them."
        )


def _suspects(facts: RoundFacts) -> list[str]:
    """The faulted source files that were moved, or that another file may have let go of."""
    readings = (result.reading for result in facts.expected.results if not result.passed)
    edits = {edit.path: edit for edit in facts.edits}
    changed = {edit.path: _code_of(edit) for edit in facts.edits if edit.old}
    suspects: set[str] = set()
    for path in {path for reading in readings for path in paths_faulted_in(reading)}:
        edit = edits.get(path)
        if not toolchains.language_of(path, edit.texts[0] if edit else ""):
            continue
        if edit and edit.after is None:
            suspects.update(new_names_of(edit, facts.edits))
        elif any(_may_let_go(path, *code) for other, code in changed.items() if other != path):
            suspects.add(path)
    return sorted(suspects)


def _code_of(edit: Edit) -> tuple[str, str]:
    """The old text and the new one, without comments."""
    language = toolchains.language_of(edit.path)
    old, new = (SourceText(x, language).without_comments() if language else x for x in edit.texts)
    return old, new


def _may_let_go(path: str, old: str, new: str) -> bool:
    """Whether a text names a file less often than it did, or perhaps under a new condition."""
    file = PurePosixPath(path)
    name = file.parent.name if file.stem in _NAMED_BY_FOLDER else file.stem
    if name not in old:
        return False
    before, after = (len(re.findall(rf"\b{re.escape(name)}\b", text)) for text in (old, new))
    conditions = [len(re.findall(_CONDITION, text)) for text in (old, new)]
    return after < before or (after > 0 and conditions[1] > conditions[0])


def _unread(facts: RoundFacts, paths: list[str]) -> list[str]:
    """Those of these files that can all be broken without the check noticing."""
    broken = {path: blob for path in paths if (blob := _broken(facts, path))}
    for _ in range(MAX_PROBES):
        if not broken:
            break
        run = facts.check_with("broken", broken)
        output = "\n".join(result.reading.digest for result in run.results)
        unnamed = {path: blob for path, blob in broken.items() if path not in output}
        if run.passed:
            return list(unnamed)
        if unnamed == broken:
            break
        broken = unnamed
    return []


def _broken(facts: RoundFacts, path: str) -> Blob | None:
    """A recorded file with a syntax error at its end."""
    workspace = facts.context.workspace
    file = workspace.directory / path
    is_recorded = workspace.snapshots and path in workspace.snapshots.files
    if not (is_recorded and not file.is_symlink() and (blob := Blob.of_file(file))):
        return None
    return workspace.archive.write(file.read_bytes() + _SYNTAX_ERROR, blob.mode)
