"""Objections to the pass of a check that no known runner reports on, such as a plain script."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.run import CheckOutcome
from loopctl.files import content_of
from loopctl.loop.facts import RoundFacts
from loopctl.loop.hiding import module_name
from loopctl.loop.originals import Edit
from loopctl.text import plain, summarize_names
from loopctl.toolchains.source import SourceText, replace_spans

_TELLING_CODE = 77  # an exit code that no failure has by chance
_EXIT = r"\b(?:_?[eE]xit|quit|die|reallyExit|SystemExit)\b!?"
_ARGUMENTS = r"""(\s*\((?:[^()]|\([^()]*\))*\)|(?: +[\w$?"]+)?)"""
_IMPORT = r"(?m)(?:\b(?:import\w*|from|require\w*|include\w*|use|source|load)\b|^\s*\. )([^;&|\n]*)"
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
    """The files that the check's scripts and tests import, also through others, going by names."""
    workspace, by_name = facts.context.workspace, defaultdict(list)
    recorded = workspace.snapshots.files if workspace.snapshots else ()
    for path in (code := [path for path in recorded if path.endswith(CODE_SUFFIXES)]):
        by_name[module_name(path)].append(path)

    def read(paths: Iterable[str]) -> Iterator[str]:
        return (content_of(workspace.directory / x).decode(errors="replace") for x in paths)

    found = set[str]()
    texts = [*facts.files.found.texts, *read(filter(facts.files.tree.is_test, code))]
    while texts:
        names = re.findall(r"[\w-]+", " ".join(re.findall(_IMPORT, texts.pop())))
        new = [path for name in names for path in by_name.pop(name, ())]
        found.update(new)
        texts += read(new)
    # A file that the check starts may well exit. Shell files are listed there also when sourced.
    return found.difference(x for x in facts.files.found.scripts if not x.endswith(".sh"))


def _with_exits_marked(edit: Edit) -> bytes:
    """The new content with `_TELLING_CODE` in the exits on new lines. Empty if there are none."""
    if not ((language := toolchains.language_of(edit.path)) and language.exits):
        return b""
    old, new = edit.texts
    if not re.search(_EXIT, new):
        return b""
    source, lines = SourceText(new, language), new.split("\n")
    added = Counter(lines) - Counter(old.split("\n"))
    argument = f" {_TELLING_CODE}" if ".sh" in language.suffixes else f"({_TELLING_CODE})"
    spans = [
        (*call.span(1), argument)
        for call in re.finditer(_EXIT + _ARGUMENTS, source.code)
        if lines[source.line_at(call.start()) - 1] in added
    ]
    return replace_spans(new, spans).encode(errors="surrogateescape") if spans else b""


def _names_by_status(facts: RoundFacts, result: CheckOutcome) -> tuple[set[str], set[str]]:
    """The names on a log's lines that mark something as failed, and as skipped."""
    run = facts.context.run
    log = content_of(run.store.folder(run.id) / result.log).decode(errors="replace")
    failed, skipped = set[str](), set[str]()
    for line in map(plain, log.splitlines()):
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
