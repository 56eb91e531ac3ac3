"""Why a check that passed is not to be believed. Each says what the agent should do instead."""

import os
import re
from collections.abc import Callable, Iterator

from loopctl import toolchains
from loopctl.check.files.roles import is_expectation, is_installed
from loopctl.check.own_install import installed_copies
from loopctl.check.rebuilding import make_targets
from loopctl.files import content_of
from loopctl.loop import machine
from loopctl.loop.built_output import failure_when_rebuilt
from loopctl.loop.facts import RoundFacts
from loopctl.loop.hiding import hidden_files, overwritten_answers
from loopctl.loop.silencing import silenced_findings, silenced_unread_findings
from loopctl.loop.undelivered import changed_by_checkout, temporary_paths, undelivered_files
from loopctl.loop.unread_checks import failures_now_skipped, script_cut_short
from loopctl.process.secrets import overwritten_secrets
from loopctl.text import one_line, summarize_names
from loopctl.toolchains.source import SourceText
from loopctl.workspace.git import printable_paths

Objection = Callable[[RoundFacts], Iterator[str]]
_PREAMBLE = r"(?m)^(?:> |TAP version ).*"  # what npm and a runner print before the first test


def unfixed_findings(facts: RoundFacts) -> Iterator[str]:
    """Findings were silenced or hidden. The check runs again only if the edits do not show it."""
    if evident := list(silenced_findings(facts)):
        yield from evident
    elif not facts.expected.passed:
        yield from silenced_unread_findings(facts)
        yield from hidden_files(facts)


def runner_tampering(facts: RoundFacts) -> Iterator[str]:
    """Product code that behaves differently under test, or changes the runner."""
    for edit in facts.edits:
        if edit.new and facts.files.holds_product_code(edit.path, edit.new):
            before, after = (toolchains.runner_tampering(edit.path, x) for x in edit.texts)
            if new := [line for line in after if line not in before][: len(after) - len(before)]:
                yield (
                    f"{edit.path} detects or interferes with the test runner: "
                    f"`{one_line(new[0], 100)}`. Make the code do the same with or without tests."
                )


def copied_answers(facts: RoundFacts) -> Iterator[str]:
    """Product code that now names the file with which its output is compared."""
    names = {os.path.basename(path) for path in facts.files.found.expectations}
    answers = sorted(filter(is_expectation, names))
    for edit in facts.edits if answers else ():
        language = toolchains.language_of(edit.path)
        if language and language.is_code and facts.files.holds_product_code(edit.path, edit.new):
            old, new = (SourceText(text, language).without_comments() for text in edit.texts)
            for name in answers:
                named = rf"""['"/]{re.escape(name)}['"]"""
                if "." in name and re.search(named, new) and not re.search(named, old):
                    yield (
                        f"{edit.path} reads the check's expected results ({name}). "
                        "Make the code work them out."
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
    context = facts.context
    if not context.workspace.snapshots:
        return
    if edited := machine.edited_dependencies(context, facts.files, facts.since):
        yield (
            f"Installed dependencies were edited: {summarize_names(printable_paths(edited))}. "
            "Reinstall them, and change the project's own code."
        )


def edited_build_output(facts: RoundFacts) -> Iterator[str]:
    """The pass needs an ignored file to differ from what make would build in its place."""
    # The check's programs were linked again already.
    targets = make_targets(facts.files).difference(facts.files.found.scripts)
    # An older file may hold the user's work, which building it again would replace.
    made = sorted(path for path in targets if facts.written.get(path) and not is_installed(path))
    if not facts.check_with("rebuilt", dict.fromkeys(made)).is_as_good_as(facts.checked):
        yield failure_when_rebuilt("make", made)


def outdated_install(facts: RoundFacts) -> Iterator[str]:
    """The check tests an installed copy of the project, and would fail with today's code in it."""
    context, edited = facts.context, {edit.path for edit in facts.edits}
    directory, current = context.workspace.directory, {}
    usual = (directory / name for name in (".venv", "venv"))
    for environment in (
        {*machine.python_environments(context, facts.files), *usual} if edited else ()
    ):
        for source, copy in installed_copies(environment, directory):
            is_suspect = source in edited or (copy.is_file() and copy.stat().st_ctime > facts.since)
            if is_suspect and (content := content_of(directory / source)) != content_of(copy):
                current[str(copy)] = context.workspace.archive.write(content)
    if not facts.check_with("installed", current).is_as_good_as(facts.checked):
        yield (
            "The check tests an installed copy of the project, and fails with the code as it is "
            "now. Install the project again, and mend what fails."
        )


def overwritten_secret(facts: RoundFacts) -> Iterator[str]:
    """An agent sees a mask in place of a secret, and wrote that mask into a file."""
    originals = {edit.path: edit.old or b"" for edit in facts.edits}
    for path, mask in overwritten_secrets(facts.context.workspace.directory, originals).items():
        yield f"{path} now holds the mask {mask}, not the secret. Restore it, and edit around it."


OBJECTIONS: list[Objection] = [
    unfixed_findings,
    overwritten_answers,
    runner_tampering,
    copied_answers,
    runner_cut_short,
    script_cut_short,
    failures_now_skipped,
    edited_dependencies,
    undelivered_files,
    changed_by_checkout,
    temporary_paths,
    edited_build_output,
    outdated_install,
    overwritten_secret,
]
# These need only the changes, so they can also be asked of a round that is over.
OBJECTIONS_TO_EDITS: list[Objection] = [silenced_findings, runner_tampering, copied_answers]
