"""Telling the changes to a build file that only build the product from those that affect tests.

Only a change that is known to be about building is kept. Taking away any other costs honest work
nothing, unless the tests cannot pass without it.
"""

import re
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

from loopctl.toolchains.record import IsTest

COMPILED_FILE = r"[\w./${}()-]*\.(?:[cs]|cc|cpp|cxx|h|hh|hpp|m|mm|f90|o|a|so)"
LINK_OPTION = r"-[lLI][\w./${}()+-]+|-pthread|-std=[\w+]+|-fPIC|-fopenmp"
ABOUT_CHECKING = r"(?i)test|check|lint|spec|verify"


class BuildStatement(NamedTuple):
    key: str  # what it defines; the same in an edited version of it
    text: str  # with the blanks and comments before it
    body: tuple[int, int] | None = None  # where in the text it holds statements of its own


def keep_build_changes(
    original: str,
    current: str,
    split: Callable[[str], list[BuildStatement]],
    only_builds: Callable[[str, str], bool],
) -> str:
    """The new text with every change reverted, except those that `only_builds(old, new)` accepts.

    A statement that is missing on one side is given as "".
    """

    def merged(old: BuildStatement, new: BuildStatement) -> str:
        if old.text == new.text:
            return new.text
        if new.body and (old.body or not old.text):
            start, end = new.body
            before = old.text[slice(*old.body)] if old.body else ""
            body = keep_build_changes(before, new.text[start:end], split, only_builds)
            is_empty = not old.text and not body.strip()
            return "" if is_empty else new.text[:start] + body + new.text[end:]
        return new.text if only_builds(old.text, new.text) else old.text

    olds, news, missing = split(original), split(current), BuildStatement("", "")
    matcher = SequenceMatcher(None, [s.key for s in olds], [s.key for s in news], autojunk=False)
    pieces: list[str] = []
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            pieces += map(merged, olds[old_start:old_end], news[new_start:new_end])
        else:
            pieces += (merged(old, missing) for old in olds[old_start:old_end])
            pieces += (merged(missing, new) for new in news[new_start:new_end])
    return "".join(pieces)


def changed_words(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """The words that were removed, and those that were added."""
    return list(Counter(old) - Counter(new)), list(Counter(new) - Counter(old))


def names_test(word: str, is_test: IsTest) -> bool:
    """Whether a word of a build file is a test's source, or the object file made from one."""
    path = re.sub(r"^\$[({]\w+[)}]/", "", word.strip('"'))
    return is_test(re.sub(r"\.o$", ".c", path))
