"""Whether a pass rests on files that no diff shows and no other checkout has.

It may be set-up that the user wants, so a person is asked.
"""

import os
from collections.abc import Iterator, Mapping, Sequence

from loopctl.check.rebuilding import build_settings
from loopctl.engine.context import Context
from loopctl.loop.built_output import check_without, left_by_agents, unexplained_outputs
from loopctl.loop.checker import Checker
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit
from loopctl.loop.references import code_outside
from loopctl.loop.rules import Doubt
from loopctl.process.syntax import names_in
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_path, printable_paths


def local_state(facts: RoundFacts, checker: Checker) -> Iterator[Doubt]:
    if changed := changed_build_settings(facts.context, checker):
        names = [f"{name} was '{old}' and is '{new}'" for name, (old, new) in changed.items()]
        sentence = f"The build folder is no longer set up as it was: {summarize_names(names)}"
        yield Doubt("behaviour", sentence, [], False)
    if outside := code_outside(facts.context, facts.edits, facts.since):
        names = printable_paths(outside)
        sentence = f"The change uses code written outside the project: {summarize_names(names)}"
        yield Doubt("behaviour", sentence, [], False)


def needed_ignored_files(facts: RoundFacts, checker: Checker) -> tuple[list[Doubt], list[str]]:
    """A doubt if the pass needs such files, or an objection if a build makes them otherwise."""
    found = steering_files(facts.context, checker, left_by_agents(facts), facts.edits)
    programs = (path for path in facts.programs if path == printable_path(path))
    paths = sorted({*found, *programs}.difference(facts.ignored))  # an objection covers those
    holds, objection = check_without(facts, paths)
    if holds or objection:
        return [], [objection] * bool(objection)
    sentence = f"The check fails without {summarize_names(paths)}, which git ignores"
    return [Doubt("behaviour", sentence, [], False, paths)], []


def changed_build_settings(context: Context, checker: Checker) -> dict[str, tuple[str, str]]:
    """The options of build folders that have another value now, with the old and the new one."""
    before = checker.baseline.build_settings | checker.start.build_settings
    now = build_settings(context.workspace.directory, checker.files) if before else {}
    return {name: (old, now[name]) for name, old in before.items() if now.get(name, old) != old}


def steering_files(
    context: Context, checker: Checker, written: Mapping[str, bool], edits: Sequence[Edit]
) -> list[str]:
    """The agents' ignored files that the check includes, or may take for work that was done."""
    files, directory = checker.files, context.workspace.directory
    found = {path for path in checker.start.ignored if os.path.lexists(directory / path)}
    if written and files.found.runs_code:
        included = {*files.found.reserved, *files.found.check_scripts}
        texts = [*files.found.texts, *map(files.tree.text, files.found.makefiles)]
        named = {os.path.normpath(word) for text in texts for word in names_in(text)}
        found.update(path for path in written.keys() & included if written[path])
        found.update(x for x in written.keys() & named if not (directory / x).lstat().st_size)
    found.update(unexplained_outputs(context, files, written, edits, not checker.baseline.passed))
    return sorted(path for path in found if path == printable_path(path))  # a journal holds text
