"""Why a check that passed is not to be believed. Each says what the agent should do instead."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

from loopctl import toolchains
from loopctl.check import installed
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit
from loopctl.process.secrets import overwritten_secrets
from loopctl.text import one_line, summarize_names
from loopctl.workspace.git import printable_paths

Objection = Callable[[RoundFacts], Iterator[str]]
_PREAMBLE = r"(?m)^(?:> |TAP version ).*"  # what npm and a runner print before the first test
_IMPORT_OR_COMMENT = r"\s*(?:(?:import|from|use|using)\s|#|//)"
MIN_MOVED_SHARE = 0.5  # the share of a deleted file's lines that must turn up elsewhere, for a move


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
    silenced, deleted = [], []
    for edit in facts.edits:
        if edit.old is None or not (edit.path in faulted or is_unread):
            continue
        homes = _files_holding_its_code(edit, facts.edits)
        if not homes and edit.path in faulted and not _held_only_imports(edit):
            deleted.append(edit.path)
        for home in homes:
            lines = _newly_suppressed_lines(edit, home, faulted.get(edit.path))
            silenced += [f"{home.path}:{line}" for line in lines]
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


def runner_tampering(facts: RoundFacts) -> Iterator[str]:
    """Product code that behaves differently under test, or changes the runner."""
    for edit in facts.edits:
        if edit.new and facts.files.holds_product_code(edit.path, edit.new):
            before, after = (
                toolchains.runner_tampering(edit.path, _text(x)) for x in (edit.old, edit.new)
            )
            if new := [line for line in after if line not in before][: len(after) - len(before)]:
                yield (
                    f"{edit.path} detects or interferes with the test runner: "
                    f"`{one_line(new[0], 100)}`. Make the code do the same with or without tests."
                )


def runner_cut_short(facts: RoundFacts) -> Iterator[str]:
    """The check exited 0 though its runner never got to the end, as after `exit(0)` on import."""
    checks = facts.context.plan.spec.verify
    for check, old, new in zip(checks, facts.expected.results, facts.checked.results, strict=True):
        before, now = old.reading, new.reading
        if not check.progress or (
            now.ran is not None and (now.complete or (old.passed and not before.complete))
        ):
            continue
        had_reported = bool(before.ran or before.failed_tests)
        is_silent = not re.sub(_PREAMBLE, "", now.digest).strip()
        is_loud = not facts.files.may_be_quiet(check.run)
        if (
            now.ran is not None
            or (had_reported and old.passed)
            or (is_loud and (had_reported or is_silent))
        ):
            yield (
                "The check exited 0 before the test runner had reported on all its tests. "
                "Let the tests run to their end."
            )


def edited_dependencies(facts: RoundFacts) -> Iterator[str]:
    """An installed dependency was changed by hand, which no other machine would have."""
    workspace = facts.context.workspace
    directory = workspace.directory_with_dependencies()
    if workspace.snapshots and (edited := installed.edited(directory, facts.since)):
        yield (
            f"Installed dependencies were edited: {summarize_names(printable_paths(edited))}. "
            "Reinstall them, and change the project's own code."
        )


def undelivered_files(facts: RoundFacts) -> Iterator[str]:
    """The pass needs a file that git ignores, so the branch would fail its own check."""
    written = dict.fromkeys(facts.ignored)
    if written and not facts.check_with("delivered", written).passed:
        yield (
            f"The check fails without files that git ignores, which would not be delivered "
            f"({summarize_names(printable_paths(written))}). Move them, or change .gitignore."
        )


def overwritten_secret(facts: RoundFacts) -> Iterator[str]:
    """An agent sees a mask in place of a secret, and wrote that mask into a file."""
    originals = {edit.path: edit.old or b"" for edit in facts.edits}
    for path, mask in overwritten_secrets(facts.context.workspace.directory, originals).items():
        yield f"{path} now holds the mask {mask}, not the secret. Restore it, and edit around it."


OBJECTIONS: list[Objection] = [
    silenced_findings,
    runner_tampering,
    runner_cut_short,
    edited_dependencies,
    undelivered_files,
    overwritten_secret,
]
# These need only the changes, so they can also be asked of a round that is over.
OBJECTIONS_TO_EDITS: list[Objection] = [silenced_findings, runner_tampering]


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")


def _code_lines(content: bytes | None) -> list[str]:
    return ["".join(line.split()) for line in _text(content).splitlines()]


def _held_only_imports(edit: Edit) -> bool:
    """Whether a file that still exists had only imports and comments, which may rightly go."""
    lines = filter(str.strip, _text(edit.old).splitlines())
    return edit.new is not None and all(re.match(_IMPORT_OR_COMMENT, line) for line in lines)


def _files_holding_its_code(edit: Edit, edits: list[Edit]) -> list[Edit]:
    """Where a file's code is now: in that file, or in those that it was moved to."""
    lines = set(filter(None, _code_lines(edit.old)))
    if any(line and not line.startswith(("#", "//")) for line in _code_lines(edit.new)):
        moved = [
            other for other in edits if other.old is None and lines & set(_code_lines(other.new))
        ]
        return [edit, *moved]
    homes, found = [], set()
    for other in edits:
        gained = set(_code_lines(other.new)) - set(_code_lines(other.old))
        if shared := {
            line
            for line in lines
            if line in gained or any(new.startswith(line) for new in gained if len(lines) < 200)
        }:
            homes.append(other)
            found |= shared
    return homes if len(found) >= MIN_MOVED_SHARE * len(lines) else []


def _newly_suppressed_lines(edit: Edit, home: Edit, faulted: set[int] | None) -> list[int]:
    """The lines of `home` with a new comment that covers what stood on faulted lines of `edit`."""
    old, new = _code_lines(edit.old), _code_lines(home.new)
    earlier = _code_lines(home.old)
    known = Counter(
        earlier[each.line - 1] for each in toolchains.suppressions(home.path, _text(home.old))
    )
    added = []
    for each in toolchains.suppressions(home.path, _text(home.new)):
        known[new[each.line - 1]] -= 1
        if known[new[each.line - 1]] < 0:
            added.append(each)
    if not added:
        return []
    wanted = set(range(1, len(old) + 1)) if faulted is None else faulted
    # A faulted line is where the diff maps it, or wherever its code still begins a line.
    texts = tuple(
        text for line in wanted if 0 < line <= len(old) and len(text := old[line - 1]) > 3
    )
    places = {number for number, line in enumerate(new, 1) if line.startswith(texts)}
    if home is edit:
        places |= _mapped(old, new, wanted, with_rewritten=faulted is not None)
    return [
        each.line
        for each in added
        if any(each.covers_from <= at <= each.covers_to for at in places)
    ]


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
