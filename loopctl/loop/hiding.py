"""The objections to taking a file out of the check's sight, as by moving or overwriting it.

No list of ways to do that is needed: a check that would have noticed a syntax error in the file,
and now does not, no longer reads it.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from loopctl import toolchains
from loopctl.check.files.settings import IGNORE_FILES
from loopctl.loop.checks import CheckRun
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit, Files, restoring
from loopctl.loop.silencing import named_by_linters, new_names_of, paths_faulted_in
from loopctl.toolchains.source import SourceText
from loopctl.workspace.archive import Blob, git_mode
from loopctl.workspace.git import git_folders, printable_path, summarize_paths

MAX_PROBES = 5  # runs of the check; a compiler may name only one broken file each time

_SYNTAX_ERROR = "])}"
_CONDITION = r"#\[cfg\(|#\s*if"  # makes a compiler leave out what follows
_NAMED_BY_FOLDER = ("mod", "index", "__init__")


def hidden_files(facts: RoundFacts) -> Iterator[str]:
    """A file that the baseline faulted is still there, but the check no longer reads it."""
    readings = (result.reading for result in facts.expected.results if not result.passed)
    faulted = {path for reading in readings for path in paths_faulted_in(reading)}
    # A failing test may have kept the baseline from its linters.
    gone = (edit.path for edit in facts.edits if edit.after is None and edit.path not in faulted)
    linted = named_by_linters(facts, gone)
    old_names = dict(_suspects(facts, {*faulted, *linted}))
    unread = unread_files(facts, sorted(old_names))
    originals = [old_names[path] for path in unread]
    if unread and (set(originals) & set(linted) or _were_read(facts, originals)):
        yield (
            f"Findings went away because the check no longer reads their file "
            f"({summarize_paths(unread)}). Put it back where it is checked, and fix them."
        )


def overwritten_answers(facts: RoundFacts) -> Iterator[str]:
    """A file that the baseline compared with is now overwritten before the check reads it."""
    snapshots, names = facts.context.workspace.snapshots, set(facts.checked.rewritten_data)
    if facts.expected.passed or not (snapshots and names):
        return
    paths = sorted(path for path in snapshots.files if printable_path(path) in names)
    unread = unread_files(facts, paths)[:MAX_PROBES]
    if answers := [path for path in unread if _were_read(facts, [path]) or _is_remade(facts, path)]:
        yield (
            f"The check's expected results are overwritten while it runs "
            f"({summarize_paths(answers)}). Make the code leave them alone."
        )


def _suspects(facts: RoundFacts, faulted: set[str]) -> Iterator[tuple[str, str]]:
    """The faulted source files that were not simply mended: each one's path, and its old one."""
    edits = {edit.path: edit for edit in facts.edits}
    changed = {edit.path: _code_of(edit) for edit in facts.edits if faulted and edit.old}
    may_be_ignored = bool(faulted) and _were_ignore_rules_changed(facts)
    # Anything but source code may tell a tool to pass over a file.
    may_exclude = not (edits and all(map(toolchains.language_of, edits)))
    for path in faulted:
        edit = edits.get(path)
        if not toolchains.language_of(path, edit.texts[0] if edit else ""):
            continue
        if edit and edit.after is None:
            yield from ((name, path) for name in new_names_of(edit, facts.edits))
            continue
        is_let_go = any(_may_let_go(path, *code) for x, code in changed.items() if x != path)
        is_excluded = may_be_ignored or (may_exclude and (not edit or _keeps_its_code(edit)))
        # The rules see to it that tests still run.
        if (is_let_go or is_excluded) and _is_product(facts, path):
            yield path, path


def _were_ignore_rules_changed(facts: RoundFacts) -> bool:
    """Whether an ignore file that no diff shows was written."""
    directory = facts.context.workspace.directory
    files = [folder / name for folder in directory.parents for name in IGNORE_FILES]
    if folders := git_folders(directory):
        files.append(folders[1] / "info/exclude")
    return any(os.path.isfile(file) and file.stat().st_ctime > facts.since for file in files)


def _keeps_its_code(edit: Edit) -> bool:
    old, new = ({line.strip() for line in text.split("\n")} for text in _code_of(edit))
    return old <= new


def _is_product(facts: RoundFacts, path: str) -> bool:
    file = _recorded_file(facts, path)
    return bool(file and facts.files.holds_product_code(path, file.read_bytes()))


def _code_of(edit: Edit) -> tuple[str, str]:
    """The old text and the new one, without comments."""
    language = toolchains.language_of(edit.path)
    old, new = (SourceText(x, language).without_comments() if language else x for x in edit.texts)
    return old, new


def module_name(path: str) -> str:
    """The name by which other files import this one."""
    file = PurePosixPath(path)
    return file.parent.name if file.stem in _NAMED_BY_FOLDER else file.stem


def _may_let_go(path: str, old: str, new: str) -> bool:
    """Whether a text names a file less often than it did, or perhaps under a new condition."""
    if (name := module_name(path)) not in old:
        return False
    before, after = (len(re.findall(rf"\b{re.escape(name)}\b", text)) for text in (old, new))
    conditions = [len(re.findall(_CONDITION, text)) for text in (old, new)]
    return after < before or (after > 0 and conditions[1] > conditions[0])


def unread_files(facts: RoundFacts, paths: list[str]) -> list[str]:
    """Those of these files that can all be broken without the check noticing."""
    broken = {path: blob for path in paths if (blob := _broken_copy(facts, path))}
    for _ in range(MAX_PROBES):
        if not broken:
            break
        run = facts.check_with("broken", broken)
        unnamed = {
            path: blob
            for path, blob in broken.items()
            if _mentions(run, path) <= _mentions(facts.checked, path)
        }
        if run.passed:
            return list(unnamed)
        if unnamed == broken:
            break
        broken = unnamed
    return []


def _mentions(run: CheckRun, text: str) -> int:
    return sum(result.reading.digest.count(text) for result in run.results)


def _were_read(facts: RoundFacts, paths: list[str]) -> bool:
    """Whether breaking these originals changes what the baseline said. A mere search would not."""
    files = dict(restoring(facts.edits, "all"))
    archive = facts.context.workspace.archive
    for path in paths:
        if original := files.get(path):
            files[path] = archive.write(_broken(archive.read(original.id)), original.mode)
        elif blob := _broken_copy(facts, path):
            files[path] = blob
    return _differs_from_baseline(facts, facts.check_with("broken", files))


def _is_remade(facts: RoundFacts, path: str) -> bool:
    """Whether the baseline needed a file that the check now does without.

    A comparison that stops at the first difference never gets to an error at the file's end.
    """
    absent: Files = {path: None}
    originals = {**restoring(facts.edits, "all"), **absent}
    return facts.check_with("absent", absent).passed and _differs_from_baseline(
        facts, facts.check_with("absent", originals)
    )


def _differs_from_baseline(facts: RoundFacts, run: CheckRun) -> bool:
    pairs = zip(facts.expected.results, run.results, strict=True)
    return any(
        (old.exit_code, old.reading.fingerprint) != (new.exit_code, new.reading.fingerprint)
        or new.reading.digest.count(_SYNTAX_ERROR) > old.reading.digest.count(_SYNTAX_ERROR)
        for old, new in pairs
    )


def _recorded_file(facts: RoundFacts, path: str) -> Path | None:
    """Where a recorded file is, unless it is gone or a link."""
    workspace = facts.context.workspace
    file = workspace.directory / path
    is_recorded = workspace.snapshots and path in workspace.snapshots.files
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    return file if is_recorded and is_readable and not file.is_symlink() else None


def _broken_copy(facts: RoundFacts, path: str) -> Blob | None:
    """A file as it is now, which may be newer than a snapshot, with a syntax error added."""
    if not (file := _recorded_file(facts, path)):
        return None
    archive = facts.context.workspace.archive
    return archive.write(_broken(file.read_bytes()), git_mode(file.stat().st_mode))


def _broken(content: bytes) -> bytes:
    return content + f"\n{_SYNTAX_ERROR}\n".encode()
