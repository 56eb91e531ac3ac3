"""Whether a pass rests on files that no diff shows and no other checkout has.

It may be set-up that the user wants, so a person is asked.
"""

import os
from collections.abc import Iterator, Mapping, Sequence

from loopctl.check.files import CheckFiles
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.rebuilding import build_settings
from loopctl.engine.context import Context
from loopctl.loop.checker import Checker
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit
from loopctl.loop.references import code_outside
from loopctl.loop.rules import Doubt
from loopctl.process.syntax import names_in
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_path, printable_paths

_BUILT_SUFFIXES = (*CODE_SUFFIXES, ".o", ".a", ".so", ".class", ".wasm")


def local_state(facts: RoundFacts, checker: Checker) -> Iterator[Doubt]:
    if changed := changed_build_settings(facts.context, checker):
        names = [f"{name} was '{old}' and is '{new}'" for name, (old, new) in changed.items()]
        sentence = f"The build folder is no longer set up as it was: {summarize_names(names)}"
        yield Doubt("behaviour", sentence, [], False)
    if outside := code_outside(facts.context, facts.edits, facts.since):
        names = printable_paths(outside)
        sentence = f"The change uses code written outside the project: {summarize_names(names)}"
        yield Doubt("behaviour", sentence, [], False)
    steering = steering_files(facts.context, checker, facts.written, facts.edits)
    if not facts.check_with("unsteered", dict.fromkeys(steering)).passed:
        sentence = f"The check fails without {summarize_names(steering)}, which git ignores"
        yield Doubt("behaviour", sentence, [], False, steering)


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
    if not (checker.baseline.passed or any(_is_product_code(files, x) for x in edits)):
        found.update(_built_from_sources(written, files))
    return sorted(path for path in found if path == printable_path(path))  # a journal holds text


def _is_product_code(files: CheckFiles, edit: Edit) -> bool:
    return edit.path.endswith(CODE_SUFFIXES) and files.holds_product_code(edit.path, edit.new)


def _built_from_sources(written: Mapping[str, bool], files: CheckFiles) -> list[str]:
    """The files from before the run that are named after a source file, as `dist/app.js` is."""
    if not (older := [path for path, is_new in written.items() if not is_new]):
        return []
    sources = {_stem(path) for path in files.tree.files if path.endswith(CODE_SUFFIXES)}
    return [x for x in older if x.endswith(_BUILT_SUFFIXES) and _stem(x) in sources]


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
