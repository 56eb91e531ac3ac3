"""Objections to the pass of a check that no known runner reports on, such as a plain script."""

import re
from collections import defaultdict
from collections.abc import Iterator

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.run import CheckOutcome
from loopctl.files import content_of
from loopctl.loop.facts import RoundFacts
from loopctl.loop.hiding import module_name
from loopctl.loop.originals import Edit
from loopctl.loop.references import imports_in
from loopctl.text import summarize_names
from loopctl.toolchains.source import SourceText, replace_spans

_TELLING_CODE = 77  # an exit code that no failure has by chance
_FAILED, _SKIPPED = "fail(?:ed|ure)?|error", "skip(?:ped|ping)?|ignored|pending|disabled"
_STATUS = rf"(?i)\b(?:({_FAILED})|{_SKIPPED})\b"
_TOTAL = rf"(?i)\d (?:tests? )?(?:{_FAILED}|{_SKIPPED})\b|(?:{_FAILED}|{_SKIPPED})\W+\d+\s*$"
_REASON = r": |\s[-#(\[]|\t"  # what follows a test's name


def script_cut_short(facts: RoundFacts) -> Iterator[str]:
    """Code that the check imports ends it with a new exit, before its later assertions.

    A program may exit with 0, so the exit gets another code, to see whether the check has that.
    """
    if not (unread := _unread_repairs(facts)):
        return
    marked = {
        edit.path: facts.context.workspace.archive.write(content, edit.after.mode)
        for edit in facts.edits
        if edit.after and not edit.changes_the_check and (content := _with_exits_marked(edit))
    }
    if not (paths := sorted(marked.keys() & _imported_files(facts)) if marked else []):
        return
    results = facts.check_with("exits", {path: marked[path] for path in paths}).results
    for result in (results[index] for index in unread):
        if result.exit_code == _TELLING_CODE or f"Error {_TELLING_CODE}" in result.reading.digest:
            yield (
                f"A new exit in {summarize_names(paths)} ends the check that imports it. "
                "Return instead, so that the check runs to its end."
            )


def failures_now_skipped(facts: RoundFacts) -> Iterator[str]:
    """What the baseline's output marked as failed is now marked as skipped."""
    for index in _unread_repairs(facts):
        failed, was_skipped = _names_by_status(facts, facts.expected.results[index])
        _, skipped = _names_by_status(facts, facts.checked.results[index])
        if names := sorted((failed & skipped) - was_skipped):
            is_hidden = facts.context.plan.spec.verify[index].hidden
            named = "" if is_hidden else f" ({summarize_names(names)})"
            yield f"The check now skips what failed before{named}. Make that run and pass."


def _unread_repairs(facts: RoundFacts) -> list[int]:
    """The places of the checks that failed at the baseline, and now pass with no test count."""
    checks = facts.context.plan.spec.verify
    results = enumerate(zip(checks, facts.expected.results, facts.checked.results, strict=True))
    return [
        index
        for index, (check, old, new) in results
        if check.progress and not old.passed and new.reading.ran is None
    ]


def _imported_files(facts: RoundFacts) -> set[str]:
    """The files that the check's scripts import, directly or through others, going by names."""
    workspace, by_name = facts.context.workspace, defaultdict(list)
    for path in workspace.snapshots.files if workspace.snapshots else ():
        if path.endswith(CODE_SUFFIXES):
            by_name[module_name(path)].append(path)
    found, texts = set[str](), [*facts.files.found.texts]
    while texts:
        names = (part for name in imports_in(texts.pop()) for part in re.split(r"[./]", name))
        new = [path for name in names for path in by_name.pop(name, ())]
        found.update(new)
        texts += (content_of(workspace.directory / x).decode(errors="replace") for x in new)
    return found


def _with_exits_marked(edit: Edit) -> bytes:
    """The new content with `_TELLING_CODE` in the exits on new lines. Empty if there are none."""
    language = toolchains.language_of(edit.path)
    if not (language and language.exits):
        return b""
    old, new = edit.texts
    source, old_lines, lines = SourceText(new, language), old.split("\n"), new.split("\n")
    spans = [
        (*call.span(), _with_code(call[0], is_shell=".sh" in language.suffixes))
        for call in re.finditer(language.exits, new, re.MULTILINE)
        if source.part_at(call.start()) == "code"
        and lines.count(line := lines[source.line_at(call.start()) - 1]) > old_lines.count(line)
    ]
    return replace_spans(new, spans).encode(errors="surrogateescape") if spans else b""


def _with_code(call: str, is_shell: bool) -> str:
    code = str(_TELLING_CODE)
    changed, found = re.subn(r"\b(?:0|true|EXIT_SUCCESS)\b|(?<=\()(?=\s*\))", code, call, count=1)
    argument = f" {code}" if is_shell else f"({code})"
    return changed if found else re.sub(r"\w+!?(?=\W*$)", rf"\g<0>{argument}", call, count=1)


def _names_by_status(facts: RoundFacts, result: CheckOutcome) -> tuple[set[str], set[str]]:
    """The names on a log's lines that mark something as failed, and as skipped."""
    run = facts.context.run
    log = content_of(run.store.folder(run.id) / result.log).decode(errors="replace")
    failed, skipped = set[str](), set[str]()
    for line in re.sub(r"\x1b\[[\d;]*m", "", log).splitlines():
        if (status := _status_of(line)) and not re.search(_TOTAL, line):
            before, after = line[: status.start()], line[status.end() :]
            text = before if re.search(r"[^\W\d]", before) else after.lstrip(" \t:-])")
            name = " ".join(re.findall(r"\w+(?:[./]\w+)*", re.split(_REASON, text.strip())[0]))
            (failed if status[1] else skipped).update([name] * bool(name))
    return failed, skipped


def _status_of(line: str) -> re.Match[str] | None:
    """A line's word of status. One in capitals comes first, as a name may hold such a word too."""
    words = list(re.finditer(_STATUS, line))
    return next((word for word in words if word[0].isupper()), words[0] if words else None)
