"""Tells the assertions of a test from those with which a program guards its own work.

`code` is a script's text with its comments and the insides of its strings blanked.
"""

import re

# A call on fixed arguments, held against a fixed value.
EXAMPLE = r"""\w\([-\d"][^()]*\)\s*[!=]==?\s*[-\d"[]"""
OF_A_FRAMEWORK = (
    r"(?<![\w.])(?<!def )expect\(|\b(?:self\.|testing\.|this->)assert\w+\(|\bpytest\.fail\("
    r"|\bassert\.\w*[eE]qual\(|(?m:^[ \t]*assert_\w+ \w)"
)
# An assertion that it defines for other files, and does not call itself.
DEFINES_ONE = r"\b(?:def|function|const) +(?P<f>(?:assert|expect)[_A-Z]\w*)\b(?!(?s:.*)\b(?P=f)\()"
EXPECTS_A_VALUE = rf"{EXAMPLE}|(?<![a-z])(?:got|want|wanted|expected|actual)\b"
# The right side is a variable or a call, and no constant.
_TWO_VALUES = r"\bassert\b.*== *(?!true\b|false\b|null\b|nil\b|undefined\b)\$?[a-z]"
_STOPS = r"(?i)\bassert|\b(?:expect|raise|throw|abort|die|fail\w*|\w*exit\w*)\b"
_STARTS_A_FUNCTION = r"\b(?:def|function)\b|\) *=> *\{|\bif __name__\b"
_CALL_OR_UPDATE = (
    r"(?m)^[ \t]*(?:await )?(?!(?:if|for|while)\b)([\w.$>-]+)\(|^[ \t]*(\w+\.\w+|@\w+) [-+]?= "
)
_REPORTS_OR_TIDIES = (
    r"(?i)print|console|log|puts|std(?:out|err)|append|push|report|main|clos|kill|terminate|stop"
    r"|quit|shutdown|remove|unlink|\brm|clean|teardown|wait|chdir|restore|rollback"
)


def are_those_of_a_test(code: str) -> bool:
    """Whether it asserts in the words of tests, or holds one given value against another."""
    signs = (OF_A_FRAMEWORK, DEFINES_ONE, _TWO_VALUES)
    return any(re.search(sign, code) for sign in signs) and not only_guard(code)


def only_guard(code: str) -> bool:
    """Whether every function that can stop goes on to do some work. A judge ends on its verdict."""
    if re.search(EXPECTS_A_VALUE, code):
        return False
    parts = [re.split(_STOPS, part) for part in re.split(_STARTS_A_FUNCTION, code)]
    endings = [pieces[-1] for pieces in parts if len(pieces) > 1]
    own = set(re.findall(r"\b(?:def|function) +(\w+)", code))
    return bool(endings) and all(_does_work(ending, own) for ending in endings)


def _does_work(ending: str, own_functions: set[str]) -> bool:
    """`ending` begins in the middle of the last statement that can stop."""
    while (shorter := re.sub(r"[(\[][^()\[\]]*[)\]]", "\0", ending)) != ending:
        ending = shorter  # so that the lines of a long assertion are not taken for statements
    rest = ending.partition("\n")[2].replace("\0", "()")
    names = {"".join(groups) for groups in re.findall(_CALL_OR_UPDATE, rest)} - own_functions
    return any(not re.search(_REPORTS_OR_TIDIES, name) for name in names)
