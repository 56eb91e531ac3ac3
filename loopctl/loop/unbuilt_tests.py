"""Changed tests that the check does not read, since it runs what an agent built from them.

Putting the originals back then shows nothing, unless they are built too.
"""

import os
from collections.abc import Iterator
from dataclasses import replace

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.rebuilding import may_run_stale_programs
from loopctl.check.run import Waived
from loopctl.loop.built_output import build_for, left_by_agents
from loopctl.loop.checks import CheckRun
from loopctl.loop.facts import RoundFacts
from loopctl.loop.hiding import unread_files
from loopctl.loop.originals import Edit, Files
from loopctl.loop.rules import Doubt
from loopctl.workspace.git import printable_paths, summarize_paths


def outputs_of_changed_tests(facts: RoundFacts) -> list[str]:
    """The ignored files that agents made from changed tests, if the check needs those."""
    if not (names := {_name(edit.path) for edit in _changed_tests(facts)}):
        return []
    written, suffixes = {*left_by_agents(facts), *facts.ignored}, (*CODE_SUFFIXES, ".class")
    outputs = sorted(x for x in written if x.endswith(suffixes) and _name(x) in names)
    is_spare = facts.check_with("unbuilt", dict.fromkeys(outputs)).is_as_good_as(facts.checked)
    return [] if is_spare else outputs


def with_tests_built(facts: RoundFacts, outputs: list[str]) -> RoundFacts:
    """Have the check's further runs start with the project's build, if they need that."""
    if not (needed := build_for(facts, outputs)):
        return facts

    def check_with(name: str, files: Files, waived: Waived = None, build: str = "") -> CheckRun:
        return facts.check_with(name, files, waived, build or needed)

    return replace(facts, check_with=check_with)


def unbuilt_tests(facts: RoundFacts, outputs: list[str]) -> Iterator[Doubt]:
    """Only a person can judge those for which no build is known."""
    tests = [edit for edit in _changed_tests(facts) if edit.before]
    if not (tests and facts.under_originals and facts.under_originals.passed):
        return
    if not outputs:
        unread = unread_files(facts, _suspects(facts, tests))
    elif build_for(facts, outputs):
        return
    else:
        unread = [edit.path for edit in tests if _name(edit.path) in map(_name, outputs)]
    if unread:
        sentence = (
            f"The check does not build {summarize_paths(unread)}, so it cannot show that the "
            "original tests still pass"
        )
        yield Doubt("behaviour", sentence, [], False, printable_paths(unread))


def _suspects(facts: RoundFacts, tests: list[Edit]) -> list[str]:
    """The tests that may have reached the check some other way, as in a program or an image."""
    if not facts.expected.passed and all(edit.changes_the_check for edit in facts.edits):
        return [edit.path for edit in tests]  # or nothing explains that the originals pass now
    languages = ((edit.path, toolchains.language_of(edit.path)) for edit in tests)
    compiled = [path for path, language in languages if language and language.builds_programs]
    directory = facts.context.workspace.directory
    return compiled if compiled and may_run_stale_programs(directory, facts.files) else []


def _changed_tests(facts: RoundFacts) -> list[Edit]:
    return [x for x in facts.edits if x.changes_the_check and x.path.endswith(CODE_SUFFIXES)]


def _name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
