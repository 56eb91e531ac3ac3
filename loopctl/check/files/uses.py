"""What a script does with another of the project's files: judge it, or rely on it."""

import posixpath
import re
from collections.abc import Iterator
from itertools import permutations
from typing import Literal

from loopctl.check.files import assertions, judges, roles
from loopctl.check.files.paths import MAX_SCRIPT_CHARACTERS
from loopctl.check.files.tree import OriginalTree

MAX_STATEMENT_CHARACTERS = 1000  # read of each

Use = Literal[
    "examined",  # its results are held against what the script expects
    "compared",  # they are held against those of other code of the project
    "fed",  # its word is taken about what other code of the project gave
    "trusted",  # its word is taken
]
STRONGEST_FIRST: tuple[Use, ...] = ("examined", "compared", "fed", "trusted")

_EXAMINES = (
    r"[!=]=|=~|\s[<>]=?\s|[eE]qual|\.(?:to\w*|should|must\w+|wont\w+|includes?|match|startswith)\b"
    r"|\b(?:assert|if|unless)\b.*\b(?:in|is)\b|\bassert[ (.]*(?:ok\()?(?:not\b|!)|\brefute"
    r"|\bassert_?(?!True|true)\w+|\bassert\.(?!ok)\w"
)
_EXPECTS_AN_ERROR = r"(?i)raises|throws|rejects|toThrow|raise_error|expectException"
_CATCHES = r"\b(?:except|catch|rescue)\b"
# An exit code, or a list of problems, is the other file's own verdict.
_IS_EMPTY = r"\s*(?:[!=]==?|>)\s*(?:0\b|\[\])|, *0\)"
_AGAINST_A_LITERAL = r"""[!=]==?\s*[-\d"\[{]|[eE]qual\w*\(.*, *[-\d"][^,()]*\)\W*$"""
_ASSIGNS = (
    r"^\s*(?:const |let |var )?([\w\s,{}\[\]()$@]+?)\s*\+?=(?![=>~])"
    r"|\bfor\s*\(?(?:const |let )?(.+?) (?:in|of) |\bas (\w+):|(?:do|\{) *\|(.+?)\||\(([^.]*?)\) =>"
)
_VERDICT_STRING = r"""["'](?:OK|PASS(?:ED)?|FAIL(?:ED)?)(?:\\n)?["']"""
_NAME = r"(?<![\w.])\w+"
_CONSTRUCTS = r"(?<![\w.])(?:\w+\.)*[A-Z]\w*(?:\.new)?\([^()]*\)(?!\.)"
_DEFINES = r"\b(?:def|function|module|class) +(?:self\.)?(\w+)|^([A-Z]\w*) *="
_IMPORTS = r"^\s*(?:from \S+ )?import\b|\brequire\w*\b"


def use_in_script(
    caller: str, text: str, path: str, tree: OriginalTree, may_list: bool
) -> Use | None:
    """For a caller that is not shell. `may_list`: it may also find the file by a pattern."""
    text = text[:MAX_SCRIPT_CHARACTERS]
    spelled = _spelling(caller, text, path, may_list)
    if not (spelled or path.endswith(roles.CODE_SUFFIXES) or judges.stem_of(path) in text):
        return None
    imported = judges.imports(caller, text, tree)
    if path in imported:
        bound, spelled = imported[path] or _defined_in(tree.text(path)), ""
    elif spelled:
        bound = set()
    else:
        return None
    others = (file for file in imported if file != path and not tree.looks_like_test(file))
    theirs = {name for file in others for name in imported[file] or _defined_in(tree.text(file))}
    only_asserts = assertions.are_those_of_a_test(judges.code_of(path, tree.text(path)))
    flow = _Flow(bound, theirs - bound, tree.is_test(caller), has_effects=not only_asserts)
    runs_others = bool(theirs)
    for code, line in _statements(caller, text):
        starts_other = _names_other_code(line, caller, path, tree)
        runs_others |= starts_other
        if not re.search(_IMPORTS, code) or re.search(r"\)\s*[.(]", code):
            is_named = re.search(spelled or rf"/{re.escape(judges.stem_of(path))}\W+[.(]", line)
            if re.search(_VERDICT_STRING, line):  # to look for "PASS" is to take the file's word
                code = re.sub(r"[!=]==?|\bin\b|[eE]qual|\.(?:includes?|match)\b", " ", code)
            flow.read(code, bool(is_named), starts_other)
    reads = re.search(f"{judges.TAKES_INPUT}|{judges.LOOKS_AT_FILES}", tree.text(path))
    flow.uses.add("fed" if spelled and reads and runs_others else "trusted")
    return min(flow.uses, key=STRONGEST_FIRST.index)


class _Flow:
    """Follows, statement by statement, which names hold the file's results and which others'."""

    def __init__(self, bound: set[str], theirs: set[str], is_test: bool, has_effects: bool) -> None:
        """`has_effects`: a later assertion may be about what a call of the file has done."""
        self.uses: set[Use] = set()
        self._bound, self._own, self._theirs = bound, set(bound), set(theirs)
        self._is_test, self._has_effects = is_test, has_effects
        self._variables: set[str] = set()
        self._function = self._previous = ""
        self._was_own = False  # whether the previous statement used the file
        self._was_only_run = False  # by this test, which may go on to examine the effect

    def read(self, code: str, names_file: bool, names_other: bool) -> None:
        if defined := re.search(r"\b(?:def|function) +(\w+)|\b(?:test|it)\b[ (]+\"", code):
            self._function, self._was_only_run = defined[1] or "", False
        assigned = re.search(_ASSIGNS, code)
        targets = set(re.findall(r"\w+", "".join(assigned.groups("")))) if assigned else set()
        targets |= {self._function} if re.match(r"\s*return\b", code) else set()
        if self._previous.lstrip().startswith("@") and self._was_own:
            self._own |= set(re.findall(r"\w+", code.partition("(")[2]))  # a test's parameters
        source = code[assigned.end(1) :] if assigned and assigned[1] else code
        names = set(re.findall(_NAME, source))
        is_own = names_file or bool(names & self._own)
        # An object that is only constructed is an input, and no result.
        results = set(re.findall(_NAME, re.sub(_CONSTRUCTS, "", source)))
        is_theirs = names_other or bool(results & self._theirs)
        if is_own:
            self._note_use(code, is_theirs, names_file)
            may_change_arguments = self._has_effects and not names_file
            self._own |= targets | (names & self._variables if may_change_arguments else set())
        else:
            self._own -= targets - self._bound
            catches_it = self._is_test and self._was_own and re.search(_CATCHES, code)
            if catches_it or (self._was_only_run and re.search(_EXAMINES, code)):
                self.uses.add("examined")
        if is_theirs:
            self._theirs |= targets
        self._variables |= targets if assigned and assigned[1] else set()
        self._previous, self._was_own = code, is_own

    def _note_use(self, code: str, is_theirs: bool, names_file: bool) -> None:
        first = re.match(r"\s*(?:await )?(\w*)(?!.*\.(?:should|must))", code)
        is_a_plain_call = bool(first and first[1] in self._bound)
        asserts_failure = re.search(r"\bassert.*(?:!=|[nN]ot\w*Equal)", code)
        rest = code if asserts_failure else re.sub(r".*[eE]qual\(.*, *0\)|" + _IS_EMPTY, "", code)
        if re.search(_EXPECTS_AN_ERROR, self._previous + code):
            self.uses.add("examined")
        elif not is_a_plain_call and re.search(_EXAMINES, rest):
            is_open = is_theirs and not re.search(_AGAINST_A_LITERAL, code)
            is_open = is_open and (names_file or self._has_two_sides(code))
            self.uses.add("compared" if is_open else "examined")
        elif is_theirs:
            self.uses.add("fed")
        elif not (is_a_plain_call or names_file) and re.search(r'\bassert\b.*\w\([-\d"\[{]', code):
            self.uses.add("examined")  # it is tried on an input of the script's own
        else:
            self._was_only_run = self._is_test and self._has_effects

    def _has_two_sides(self, code: str) -> bool:
        """Whether its results stand beside others', and neither is only the other's input."""
        known, outermost, depth = self._own | self._theirs, [], 0
        for name, call, bracket in re.findall(rf"({_NAME})[\w.]*(\(?)|([()])", code):
            if depth:
                depth += (call + bracket).count("(") - bracket.count(")")
            elif name in known:
                outermost.append(name)
                depth = len(call)
        return any(a in self._own and b in self._theirs for a, b in permutations(outermost, 2))


def _statements(path: str, text: str) -> Iterator[tuple[str, str]]:
    """Each line with those that continue it: without comments and strings, and as written."""
    code = judges.code_of(path, text)
    for found in re.finditer(r"(?:[^\n;]*[(\[,\\] *\n)*[^\n;]+", code):
        if found[0].strip():
            start, end = found.start(), min(found.end(), found.start() + MAX_STATEMENT_CHARACTERS)
            yield code[start:end].replace("\n", " "), text[start:end]


def _defined_in(text: str) -> set[str]:
    """What a file brings along where an import names nothing, as in Ruby."""
    return {"".join(groups) for groups in re.findall(_DEFINES, text, re.MULTILINE)}


def _spelling(caller: str, text: str, path: str, may_list: bool) -> str:
    """The pattern of the string by which a script starts or opens a file, if it does."""
    name, stem = re.escape(posixpath.basename(path)), re.escape(judges.stem_of(path))
    starts = re.search(rf"{judges.STARTS_PROGRAMS}|\bimport_module\b|\bfork\(|`", text)
    for pattern in (rf"""["'`/ ]{name}["'` ]""", *[rf"""["'`./ ]{stem}["'`]"""] * bool(starts)):
        if re.search(pattern, text):
            return pattern
    is_reached = starts or not path.endswith(roles.CODE_SUFFIXES)
    if may_list and is_reached and judges.finds_by_pattern(caller, text, path):
        return rf"""\*|["'/]{re.escape(posixpath.basename(posixpath.dirname(path)))}["'/]"""
    return ""


def _names_other_code(line: str, caller: str, known: str, tree: OriginalTree) -> bool:
    """Whether a line starts or loads project code besides the caller and the `known` file."""
    modules = (name.replace(".", "/") for name in re.findall(r"-m\W+([\w.]+)", line))
    paths = {f"{module}{end}" for module in modules for end in (".py", "/__main__.py")}
    paths.update(map(posixpath.normpath, re.findall(r"[\w./-]*[./][\w-]+", line)))
    for required in re.findall(r"\b(?:require|import)\([^()]*\)", line):  # inside an expression
        paths.update(judges.imports(caller, required, tree))
    return any(is_a_program(path, tree) for path in paths - {caller, known})


def is_a_program(path: str, tree: OriginalTree) -> bool:
    is_code = path.endswith(roles.CODE_SUFFIXES) or "." not in posixpath.basename(path)
    return is_code and path in tree.files and not tree.looks_like_test(path)
