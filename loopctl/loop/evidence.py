"""What a pass rests on: the tests that were fixed, added, and proven to need the change."""

from loopctl import events as e
from loopctl.check.files.tree import is_manifest
from loopctl.loop.checks import CheckRun
from loopctl.loop.expected import MAX_NAMES
from loopctl.loop.facts import RoundFacts
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import printable_paths


def of_round(facts: RoundFacts) -> e.Evidence:
    """The evidence for a round that passed: the tests that it fixed, added and changed."""
    checked, originals = facts.checked, facts.under_originals
    fixed = {name for each in checked.comparisons for name in each.fixed}
    added = {name for each in checked.comparisons for name in each.added}
    added_counts = [each.added_count for each in checked.comparisons]
    if originals and all(result.reading.complete for result in originals.results):
        # Tests that the baseline never got to are there under the originals too.
        existed = {name for each in originals.comparisons for name in (*each.fixed, *each.added)}
        added = (added | (fixed - _failed_before(facts))) - existed
        pairs = zip(added_counts, originals.comparisons, strict=True)
        added_counts = [number - each.added_count for number, each in pairs]
    elif not (originals or facts.expected.passed):
        added, added_counts = set(), []
    changed = [edit.path for edit in facts.edits if edit.changes_the_check]
    return e.Evidence(
        fixed=sorted(fixed - added)[:MAX_NAMES],
        added=sorted(added)[:MAX_NAMES],
        added_count=max([len(added), *added_counts]),  # no sum, as checks may run the same tests
        changed_tests=printable_paths(changed)[:MAX_NAMES],
    )


def proof(facts: RoundFacts) -> list[str]:
    """The tests that fail on the original code, or their files if they have no names."""
    files, archive = facts.files, facts.context.workspace.archive
    old_code: dict[str, Blob | None] = {}
    for edit in facts.edits:
        # Without these the check might not get to the new tests.
        leads_to_tests = edit.role == "setting" or (is_manifest(edit.path) and not edit.before)
        if leads_to_tests or not files.holds_product_code(edit.path, edit.new):
            continue
        old_code[edit.path] = edit.before
        if edit.before and edit.old is not None and edit.new:  # its own tests stay as they are now
            content = files.with_tests(edit.path, edit.old, edit.new)
            old_code[edit.path] = (
                edit.before if content == edit.old else archive.write(content, edit.before.mode)
            )
    on_old_code = facts.check_with("prove", old_code)
    evidence = of_round(facts)
    added = evidence.added
    if on_old_code.passed:  # a test inside a new function is not there without that function
        has_fewer = all(x.added_count < evidence.added_count for x in on_old_code.comparisons)
        passing = {name for each in on_old_code.comparisons for name in each.added}
        return sorted(set(added) - passing) if has_fewer else []
    failing = {name for each in on_old_code.comparisons for name in each.failing}
    is_whole = all(
        result.reading.complete and result.reading.ran is not None for result in on_old_code.results
    )
    if is_whole:
        return sorted(failing)[:MAX_NAMES]
    names = sorted(failing | _unloadable(added, on_old_code))[:MAX_NAMES]
    return names or printable_paths(
        edit.path
        for edit in facts.edits
        # A source file differs from its original there only by the tests inside it.
        if edit.after
        and (edit.role == "test" or old_code.get(edit.path, edit.before) != edit.before)
    )


def _failed_before(facts: RoundFacts) -> set[str]:
    outputs = (result.reading for result in facts.expected.results)
    return {name for output in outputs for name, how in output.tests.items() if how == "failed"}


def _unloadable(added: list[str], on_old_code: CheckRun) -> set[str]:
    """The added tests that cannot be loaded on the original code, which counts as failing there.

    One such file may stop the whole run, so where the errors name files, only those count.
    """
    errors = "\n".join(result.reading.digest for result in on_old_code.results)
    return {name for name in added if name.partition("::")[0] in errors} or set(added)
