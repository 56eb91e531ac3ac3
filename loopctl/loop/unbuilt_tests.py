"""Changed tests that the check does not read, since it runs what an agent built from them.

Putting the originals back then shows nothing, unless they are built too.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.rebuilding import build_in_folders, may_run_stale_programs
from loopctl.check.run import Waived
from loopctl.loop.built_output import build_for, left_by_agents
from loopctl.loop.checks import CheckRun
from loopctl.loop.facts import RoundFacts
from loopctl.loop.hiding import unread_files
from loopctl.loop.originals import Edit, Files
from loopctl.loop.rules import Doubt
from loopctl.workspace.git import printable_paths, summarize_paths

MAX_OTHER_TESTS = 20  # that are broken to see whether the check builds any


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
    if not (needed := build_for(facts, outputs) or _build_of_programs(facts)):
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
        unread = _unread(facts, tests)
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


def _unread(facts: RoundFacts, tests: list[Edit]) -> list[str]:
    """The tests that may have reached the check some other way, as in a program or an image."""
    if not facts.expected.passed and all(edit.changes_the_check for edit in facts.edits):
        # Nothing else explains that the originals pass now.
        return unread_files(facts, [edit.path for edit in tests])
    unread = unread_files(facts, _compiled(facts, (edit.path for edit in tests)))
    if not unread or may_run_stale_programs(facts.context.workspace.directory, facts.files):
        return unread
    # If the check builds other tests, these are simply no part of it.
    others = _compiled(facts, filter(facts.files.tree.is_test, facts.files.tree.files))
    others = [path for path in others if path not in unread][:MAX_OTHER_TESTS]
    return unread if unread_files(facts, others) == others else []


def _build_of_programs(facts: RoundFacts) -> str:
    """The build of a build folder, if the check runs its programs and does not build them."""
    tests = {edit.path: edit.after for edit in _changed_tests(facts) if edit.before}
    if not unread_files(facts, _compiled(facts, tests)):
        return ""
    build = build_in_folders(facts.context.workspace.directory, facts.files, toolchains.known())
    works = build and facts.check_with("delivered", tests, build=build).is_as_good_as(facts.checked)
    return build if works else ""


def _compiled(facts: RoundFacts, paths: Iterable[str]) -> list[str]:
    """Those that become programs, unless the check's runner compiles them, as `go test` does."""
    runners = (tool for tool in facts.files.found.started() if tool.kind == "runner")
    fresh = {language for tool in runners if not tool.build_files for language in tool.languages}
    languages = ((path, toolchains.language_of(path)) for path in paths)
    return sorted(path for path, x in languages if x and x.builds_programs and x not in fresh)


def _changed_tests(facts: RoundFacts) -> list[Edit]:
    return [x for x in facts.edits if x.changes_the_check and x.path.endswith(CODE_SUFFIXES)]


def _name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
