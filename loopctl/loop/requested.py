"""New tests without which a check cannot get to the original ones.

It may ask for one by name before it exists, as in `mocha test/new.js`, or run the tests of every
package, and fail in a new one that has none.
"""

import posixpath
import re
from difflib import SequenceMatcher

from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.files.tree import is_manifest
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit
from loopctl.toolchains import is_folder_hook

# More than "test" or "tests", which any command may hold.
_OWN_NAME = r"(?:[Tt]est_|Test(?=[A-Z0-9])|test(?=[A-Z]))\w+|\w+(?:_test|Test)"
_DEFINITION = r"(?:def|func|fn|function|void|class) +"
_IMPORT_OR_COMMENT = r"""\s*(?:(?:import|from|use|using)\s|#|//|"[\w./-]+"$|$)"""
_OPENS_A_TEST = rf"\s*(?:@|(?:\w+ )*{_DEFINITION})"


def needed_to_start(facts: RoundFacts, command: str) -> list[Edit]:
    return list(dict.fromkeys([*_requested_tests(facts, command), *_in_new_packages(facts)]))


def _in_new_packages(facts: RoundFacts) -> list[Edit]:
    """The tests and settings in new folders that have a manifest of their own."""
    if any(result.reading.findings for result in facts.expected.results):
        return []  # faulted code may have been moved there, under laxer settings
    folders = (posixpath.dirname(edit.path) for edit in facts.edits if is_manifest(edit.path))
    new = tuple(f"{folder}/" for folder in folders if not facts.files.tree.under(folder))
    return [edit for edit in facts.edits if edit.changes_the_check and edit.path.startswith(new)]


def _requested_tests(facts: RoundFacts, command: str) -> list[Edit]:
    """The test files that the command names and that are new, or that gained a test it names."""
    words = facts.files.words_of(command)
    stems = {path.rpartition("/")[2].partition(".")[0] for path in facts.files.original_paths}
    parts = {part for word in words for part in re.split(r"\W", word)} - stems
    names = {part for part in parts if re.fullmatch(_OWN_NAME, part)}
    return [
        edit
        for edit in facts.edits
        if edit.role == "test"
        and edit.new
        and (_is_named(edit, words, names) or _defines_any(edit, names))
    ]


def only_adds_tests(edit: Edit) -> bool:
    """Whether the file's original tests are as they were, with new ones between or after them."""
    old, new = (_code_lines(content) for content in (edit.old, edit.new))
    changes = (each for each in SequenceMatcher(None, old, new).get_opcodes() if each[0] != "equal")
    return edit.old is None or all(
        kind == "insert" and re.match(_OPENS_A_TEST, new[start]) for kind, _, _, start, _ in changes
    )


def _is_named(edit: Edit, words: set[str], names: set[str]) -> bool:
    is_test_code = edit.path.endswith(CODE_SUFFIXES) and not is_folder_hook(edit.path)
    if edit.old is not None or not is_test_code:
        return False
    paths = (word.removeprefix("./") for word in words if "." in word)
    stem = edit.path.rpartition("/")[2].partition(".")[0]
    return stem in names or any(f"/{edit.path}".endswith(f"/{path}") for path in paths)


def _defines_any(edit: Edit, names: set[str]) -> bool:
    old, new = (
        set(re.findall(rf"\b{_DEFINITION}(\w+)", "\n".join(_code_lines(content))))
        for content in (edit.old, edit.new)
    )
    return not names.isdisjoint(new - old)


def _code_lines(content: bytes | None) -> list[str]:
    lines = (content or b"").decode(errors="replace").splitlines()
    return [line for line in lines if not re.match(_IMPORT_OR_COMMENT, line)]
