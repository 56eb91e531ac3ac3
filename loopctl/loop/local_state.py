"""Whether a pass rests on ignored files that steer the check, which no other checkout has.

It may be set-up that the user wants, so a person is asked.
"""

import os
from collections.abc import Iterator

from loopctl.check.rebuilding import build_settings
from loopctl.loop.facts import RoundFacts, written_though_ignored
from loopctl.loop.rules import Doubt
from loopctl.process.syntax import names_in
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_paths, summarize_paths


def local_state(facts: RoundFacts) -> Iterator[Doubt]:
    if changed := _changed_build_settings(facts):
        sentence = f"The build folder is no longer set up as it was: {summarize_names(changed)}"
        yield Doubt("behaviour", sentence, [], False)
    steering = sorted(_steering_files(facts))
    if not facts.check_with("unsteered", dict.fromkeys(steering)).passed:
        sentence = f"The check fails without {summarize_paths(steering)}, which git ignores"
        yield Doubt("behaviour", sentence, [], False, printable_paths(steering))


def _changed_build_settings(facts: RoundFacts) -> list[str]:
    if not (before := facts.build_settings):
        return []
    now = build_settings(facts.context.workspace.directory, facts.files)
    return [
        f"{name} was '{value}' and is '{now[name]}'"
        for name, value in before.items()
        if now.get(name, value) != value
    ]


def _steering_files(facts: RoundFacts) -> Iterator[str]:
    """The agents' ignored files that the check includes, or may take for a mark of work done."""
    context, files = facts.context, facts.files
    if not files.found.runs_code:
        return
    included = {*files.found.reserved, *files.found.check_scripts}
    checks = context.plan.spec.verify
    named = {os.path.normpath(word) for check in checks for word in files.words_of(check.run)}
    named.update(word for x in files.found.makefiles for word in names_in(files.tree.text(x)))
    for path, is_new in written_though_ignored(context).items():
        is_mark = path in named and not (context.workspace.directory / path).lstat().st_size
        if is_mark or (is_new and path in included):
            yield path
