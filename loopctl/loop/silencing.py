"""The objections to making a finding of the baseline go away without fixing it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from loopctl import toolchains
from loopctl.check.output import ParsedOutput
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit, restoring
from loopctl.text import summarize_names
from loopctl.toolchains import Suppression
from loopctl.toolchains.source import SourceText, without_effect

_IMPORT_OR_COMMENT = r"\s*(?:(?:import|from|use|using)\s|#|//)"
_PLACE = r"(?m)^(?:\./)?(\S+?):\d+:\d+: "
MIN_MOVED_SHARE = 0.5  # the share of a deleted file's lines that must turn up elsewhere, for a move
MIN_TELLING_LENGTH = 4  # a shorter line, such as `}`, could be anywhere


def silenced_findings(facts: RoundFacts) -> Iterator[str]:
    """A finding of the baseline was covered by a comment, or went away with its file."""
    results = zip(facts.context.plan.spec.verify, facts.expected.results, strict=True)
    failed = [(check.run, result.reading) for check, result in results if not result.passed]
    faulted: dict[str, set[int]] = {}
    for finding in (finding for _, output in failed for finding in output.findings):
        faulted.setdefault(finding.path, set()).add(finding.line)
    # Where a failing check names no places, any line that was there may have been one.
    is_unread = any(
        not output.findings and (output.ran is None or facts.files.lints_after_tests(command))
        for command, output in failed
    )
    silenced, deleted, skipped = [], [], []
    finders = [x.no_longer_checked for x in facts.files.found.started() if x.no_longer_checked]
    for edit in facts.edits:
        if edit.old is None or not (edit.path in faulted or is_unread):
            continue
        if edit.path in faulted and _lost_its_code(edit, facts.edits):
            deleted.append(edit.path)
        for find in finders if edit.path in faulted else ():
            skipped += find(edit.texts[0], faulted[edit.path], edit.texts[1])
        for home in _files_holding_its_code(edit, facts.edits):
            lines = _newly_suppressed_lines(edit, home, faulted.get(edit.path))
            silenced += [f"{home.path}:{line}" for line in lines]
    yield from _objections(silenced, deleted)
    if skipped:
        yield (
            f"Findings went away because their code is no longer checked "
            f"({summarize_names(skipped)}). Put its annotations back, and fix them."
        )


def silenced_unread_findings(facts: RoundFacts) -> Iterator[str]:
    """The same for findings that the baseline did not show, which takes a further run to learn.

    They may be a coverage gate's, an unknown linter's, or those of one that it never got to.
    """
    yield from _objections(_needed_suppressions(facts), _deleted_though_faulted(facts))


def _objections(silenced: list[str], deleted: list[str]) -> Iterator[str]:
    if silenced:
        yield (
            f"Findings were silenced by a comment, not fixed ({summarize_names(silenced)}). "
            "Take the comment out, and change the code."
        )
    if deleted:
        yield (
            f"Findings went away because their file was deleted or emptied "
            f"({summarize_names(deleted)}). Bring it back, and fix them."
        )


def _needed_suppressions(facts: RoundFacts) -> list[str]:
    """The places of new comments on old code, if the check fails without them."""
    places, archive = [], facts.context.workspace.archive
    files = {}
    for edit in facts.edits:
        if edit.old and edit.after and (found := _suppressions_of_old_code(edit)):
            places += [f"{edit.path}:{each.line}" for each in found]
            content = without_effect(edit.texts[1], found).encode(errors="surrogateescape")
            files[edit.path] = archive.write(content, edit.after.mode)
    return [] if facts.check_with("unsilenced", files).passed else list(dict.fromkeys(places))


def _suppressions_of_old_code(edit: Edit) -> list[Suppression]:
    """The new suppressions that cover a line whose code is unchanged."""
    if not (added := _new_suppressions(edit)):
        return []
    old, new = (_bare_lines(edit.path, text) for text in edit.texts)
    telling = {n for n, line in enumerate(old, 1) if len(line) >= MIN_TELLING_LENGTH}
    return _covering(added, _mapped(old, new, telling, with_rewritten=False))


def _deleted_though_faulted(facts: RoundFacts) -> list[str]:
    return named_by_linters(facts, (x.path for x in facts.edits if _lost_its_code(x, facts.edits)))


def named_by_linters(facts: RoundFacts, paths: Iterable[str]) -> list[str]:
    """Those of these files that a linter names, when it fails on the original code."""
    checks = zip(facts.context.plan.spec.verify, facts.expected.results, strict=True)
    failed = [x.reading for check, x in checks if not x.passed and facts.files.lints(check.run)]
    if not (failed and (candidates := list(paths))):
        return []
    run = facts.check_with("linted", restoring(facts.edits, "all"), waived="linters and tests")
    named = [path for result in run.results for path in result.faulted]
    for output in failed:  # for a linter that could not be waived
        named += paths_faulted_in(output)
    # A linter that was started in a subfolder prints paths from there.
    endings = tuple(f"/{path}" for path in named)
    return [path for path in candidates if f"/{path}".endswith(endings)]


def paths_faulted_in(output: ParsedOutput) -> set[str]:
    """The files in which a linter or a compiler reported something, be it a known one or not."""
    unread = re.findall(_PLACE, output.digest) if output.ran is None else []
    return {*unread, *(finding.path for finding in output.findings)}


def new_names_of(deleted: Edit, edits: list[Edit]) -> list[str]:
    """The new files that hold most of a deleted file's lines."""
    lines = set(filter(None, _code_lines(deleted.texts[0])))
    return [
        other.path
        for other in edits
        if other.old is None
        and len(lines & set(_code_lines(other.texts[1]))) >= MIN_MOVED_SHARE * len(lines) > 0
    ]


def may_hide_a_finding(edit: Edit, edits: list[Edit]) -> bool:
    """Whether a change is one that a pass could draw these objections for."""
    return bool(edit.old and _suppressions_of_old_code(edit)) or _lost_its_code(edit, edits)


def _lost_its_code(edit: Edit, edits: list[Edit]) -> bool:
    """Whether a file was deleted or emptied, and not moved."""
    if not edit.old or _still_has_code(edit) or _held_only_imports(edit):
        return False
    return not _files_holding_its_code(edit, edits)


def _still_has_code(edit: Edit) -> bool:
    return any(line and not line.startswith(("#", "//")) for line in _code_lines(edit.texts[1]))


def _code_lines(text: str) -> list[str]:
    return ["".join(line.split()) for line in text.split("\n")]


def _held_only_imports(edit: Edit) -> bool:
    """Whether a file that still exists had only imports and comments, which may rightly go."""
    lines = filter(str.strip, edit.texts[0].splitlines())
    return edit.new is not None and all(re.match(_IMPORT_OR_COMMENT, line) for line in lines)


def _files_holding_its_code(edit: Edit, edits: list[Edit]) -> list[Edit]:
    """Where a file's code is now: in that file, or in those that it was moved to."""
    lines = set(filter(None, _code_lines(edit.texts[0])))
    if _still_has_code(edit):
        moved = [
            other
            for other in edits
            if other.old is None and lines & set(_code_lines(other.texts[1]))
        ]
        return [edit, *moved]
    homes, found = [], set()
    for other in edits:
        gained = set(_code_lines(other.texts[1])) - set(_code_lines(other.texts[0]))
        if shared := {
            line
            for line in lines
            if line in gained or any(new.startswith(line) for new in gained if len(lines) < 200)
        }:
            homes.append(other)
            found |= shared
    return homes if len(found) >= MIN_MOVED_SHARE * len(lines) else []


def _new_suppressions(edit: Edit, *moved_from: Edit) -> list[Suppression]:
    """Those that were not there before, on the same code or on code that was since rewritten."""
    found = toolchains.suppressions(edit.path, edit.texts[1])
    if not found:
        return []
    sources = dict.fromkeys([edit, *moved_from])
    old = [x for each in sources for x in toolchains.suppressions(each.path, each.texts[0])]
    old_code = {line for each in sources for line in _bare_lines(each.path, each.texts[0])}
    new_code = set(_bare_lines(edit.path, edit.texts[1]))
    by_target: defaultdict[str, list[Suppression]] = defaultdict(list)
    for each in old:
        by_target[each.target].append(each)
    rewritten = [each for each in old if each.target and each.target not in new_code]

    def is_known(new: Suppression) -> bool:
        is_old_code = new.target in old_code and len(new.target) >= MIN_TELLING_LENGTH
        candidates = by_target[new.target] or ([] if is_old_code or not new.target else rewritten)
        if earlier := next((each for each in candidates if each.allows_all_of(new)), None):
            candidates.remove(earlier)
        return bool(earlier)

    return [each for each in found if not is_known(each)]


def _bare_lines(path: str, text: str) -> list[str]:
    """A source file's lines without comments and blanks."""
    language = toolchains.language_of(path, text)
    return _code_lines(SourceText(text, language).code if language else text)


def _newly_suppressed_lines(edit: Edit, home: Edit, faulted: set[int] | None) -> list[int]:
    """The lines of `home` with a new comment that covers what stood on faulted lines of `edit`."""
    if not (added := _new_suppressions(home, edit)):
        return []
    old, new = _code_lines(edit.texts[0]), _code_lines(home.texts[1])
    wanted = set(range(1, len(old) + 1)) if faulted is None else faulted
    # A faulted line is where the diff maps it, or wherever its code still begins a line.
    lines = (old[line - 1] for line in wanted if 0 < line <= len(old))
    texts = tuple(text for text in lines if len(text) >= MIN_TELLING_LENGTH)
    places = {number for number, line in enumerate(new, 1) if line.startswith(texts)}
    if home is edit:
        places |= _mapped(old, new, wanted, with_rewritten=faulted is not None)
    return list(dict.fromkeys(each.line for each in _covering(added, places)))


def _covering(suppressions: list[Suppression], lines: set[int]) -> list[Suppression]:
    return [x for x in suppressions if not lines.isdisjoint(range(x.covers_from, x.covers_to + 1))]


def _mapped(old: list[str], new: list[str], lines: set[int], with_rewritten: bool) -> set[int]:
    """The line numbers in `new` of these lines of `old`, and of lines that replaced them."""
    places = {1} if 0 in lines else set()  # a finding about the whole file
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        inside = [line for line in range(old_from + 1, old_to + 1) if line in lines]
        if kind == "equal" or (with_rewritten and old_to - old_from == new_to - new_from):
            places.update(line - old_from + new_from for line in inside)
        elif inside and with_rewritten:
            places.update(range(new_from + 1, new_to + 1))
    return places
