"""Finds the files, under any name, to which a check's scripts or tests leave some of the judging.

Such a file gives a verdict or holds the answers, only the check's files reach it, and they take
its word. A file whose results they examine is the product, whatever it asserts. All of this is
read from the originals, and only for a file that has changed.
"""

import posixpath
import re
from functools import cached_property
from itertools import islice
from typing import Literal

from loopctl import toolchains
from loopctl.check.files import assertions, judges, roles
from loopctl.check.files.findings import CommandTrace
from loopctl.check.files.shell_uses import use_in_shell
from loopctl.check.files.tree import OriginalTree
from loopctl.check.files.uses import Use, use_in_script
from loopctl.process import syntax
from loopctl.toolchains.record import words

MAX_CALLERS = 300  # a file that more of them mention is the product
MAX_CHAIN = 8  # files that hand the judging on, one to the next

_WRITES = r"""\b(?:write\w*|dump|mkdir\w*|makedirs|copy\w*)\b|\bopen\(.*["'][wa]b?["']"""
_PRINTS = r"\b(?:print|console\.log|puts|echo)\b"
_TELLS_A_VERDICT = (
    r"(?i)(?<![a-z])(?:ok|pass|fail|expect|want|got|wrong|mismatch|differ|error|bad|good|check"
    r"|correct|works|stderr|usage|>&2)|[✓✔✗✘]"
)
_SAYS_IT_JUDGES = (
    r"\b(?:OK|ok|PASS|FAIL|(?i:works|passed|failed|failures?|expected|want|got|mismatch))\b"
)
_SOURCE_FOLDERS = frozenset(words("src lib app"))
_HELPER_WORDS = frozenset(words("helper helpers support testing test testutil testutils"))
_SETTING_WORDS = frozenset(words("config settings defaults constants locale locales lang i18n"))
_SHELL_JUDGES_WITH = words("[ [[ (( test diff cmp grep exit return set local shift cd true false :")


class Delegates:
    def __init__(self, found: CommandTrace, tree: OriginalTree) -> None:
        self._found, self._tree = found, tree
        task_files = (name for tool in found.started() for name in tool.task_files)
        self._scripts = [x for x in (*found.check_scripts, *task_files) if x in tree.files]

    def role(self, path: str, chain: tuple[str, ...] = ()) -> Literal["test", "setting"] | None:
        """`chain` holds the files that this one is being asked about for."""
        tree = self._tree
        is_data = judges.is_data(path, tree.text(path))
        if is_data and _SETTING_WORDS.intersection(roles.name_words(path)):
            return None
        holds_answers = self._is_compared_with(path) if is_data else judges.is_reference(path)
        is_relay = not self._gives_a_verdict(path) and self._hands_on(path, MAX_CHAIN)
        if not (holds_answers or is_relay or self._gives_a_verdict(path)):
            return None
        uses = {"": use_in_shell(self._found.shell, path, tree)}
        if uses[""] == "examined" or len(chain) == MAX_CHAIN:
            return None
        if len(callers := self._possible_callers(path)) > MAX_CALLERS:
            return None
        for caller in tree.texts(callers):
            if use := self._use(caller, path):
                uses[caller] = use
                is_tested = use == "examined" or (not is_data and _is_named_after(caller, path))
                if is_tested or not self._is_the_checks(caller, (*chain, path)):
                    return None
        if "compared" in uses.values():
            return "test" if holds_answers else None
        trusting = [
            caller
            for caller, use in uses.items()
            if use and (is_relay or self._judges_for(caller, use, path))
        ]
        return None if not trusting else "test" if all(map(tree.is_test, trusting)) else "setting"

    def is_in_doubt(self, path: str) -> bool:
        """Whether a file that has a role could as well be what the job was to change."""
        text = self._tree.text(path)
        if judges.is_data(path, text):
            return True
        if judges.is_reference(path):  # naive_bayes.py
            return len(roles.name_words(judges.stem_of(path))) > 1
        code = judges.code_of(path, text)
        if assertions.are_those_of_a_test(code) or re.search(assertions.EXPECTS_A_VALUE, code):
            return False
        if re.search(judges.TAKES_INPUT, code):  # a command that exits with 1 may be the product
            return self._gives_a_verdict(path)
        is_sure = re.search(_SAYS_IT_JUDGES, text) or _judges_the_project(path, text, self._tree)
        return not is_sure and self._gives_a_verdict(path)

    def _is_compared_with(self, path: str) -> bool:
        """A round may change data files by the hundred, so this searches only the check's code."""
        if use_in_shell(self._found.shell, path, self._tree) == "compared":
            return True
        names = _names_of(path)
        if not any(name in self._text_of_the_check for name in names):
            return False
        callers = (
            x for x, text in self._code_of_the_check.items() if any(n in text for n in names)
        )
        return any(self._use(x, path) == "compared" for x in islice(callers, MAX_CALLERS))

    @cached_property
    def _text_of_the_check(self) -> str:
        """All of its code, since one search of that is much faster than one for each file."""
        return "\0".join(self._code_of_the_check.values())

    @cached_property
    def _code_of_the_check(self) -> dict[str, str]:
        """Its tests and its scripts, and what those scripts name."""
        tree, scripts = self._tree, self._scripts
        paths = [*scripts, *(callee for script in scripts for callee in self._callees(script))]
        paths += filter(tree.looks_like_test, tree.files)
        return tree.texts([path for path in paths if path.endswith(judges.SCRIPT_SUFFIXES)])

    def _possible_callers(self, path: str) -> list[str]:
        """The product comes first, since one caller there settles the matter."""
        tree = self._tree
        files = {file for word in _names_of(path) for file in tree.mentioning(word)}
        code = (x for x in files if x.endswith(roles.CODE_SUFFIXES) or "." not in x[1:])
        return sorted({*code, *self._scripts} - {path}, key=lambda x: (tree.looks_like_test(x), x))

    def _use(self, caller: str, path: str) -> Use | None:
        text = self._tree.text(caller)
        if judges.is_shell_script(caller, text):
            return use_in_shell([syntax.parse(text).statements], path, self._tree)
        may_list = caller in self._scripts or not path.endswith(roles.CODE_SUFFIXES)
        is_code = caller.endswith(roles.CODE_SUFFIXES) or text.startswith("#!")
        is_read = is_code or (caller in self._scripts and caller not in self._found.check_scripts)
        return use_in_script(caller, text, path, self._tree, may_list) if is_read else None

    def _is_the_checks(self, caller: str, chain: tuple[str, ...]) -> bool:
        is_known = caller in self._scripts or self._tree.is_test(caller)
        return is_known or caller in chain or self.role(caller, chain) is not None

    def _judges_for(self, caller: str, use: Use, path: str) -> bool:
        """Whether a file whose word is taken judges something other than itself."""
        tree, text = self._tree, self._tree.text(path)
        is_for_a_script = bool(caller) and not tree.is_test(caller)
        # A test that asserts what a function answers is testing that function.
        if use not in ("trusted", "fed") or not self._gives_a_verdict(path, is_for_a_script):
            return False
        if not judges.is_shell_script(path, text):
            code = judges.code_of(path, text)
            if assertions.only_guard(code):
                return False
            if caller and not is_for_a_script:
                if assertions.are_those_of_a_test(code) and not _makes_something(path, text):
                    return True
                if _may_be_a_validator(path, code, tree):
                    return False
        if _judges_the_project(path, text, tree):
            return True
        if _makes_something(path, text):
            return False
        # Without that, it must look at files that it knows by itself, for a script of the check.
        looks = re.search(judges.LOOKS_AT_FILES, text) and not re.search(judges.TAKES_INPUT, text)
        return use == "fed" or (is_for_a_script and bool(looks))

    def _gives_a_verdict(self, path: str, may_answer: bool = True) -> bool:
        text = self._tree.text(path)
        if judges.is_generated(text):
            return False
        if judges.is_shell_script(path, text):
            return any(map(_compares, syntax.calls(text))) or _starts_a_checker(text)
        if judges.is_test_support(path, text):
            return True
        if judges.is_data(path, text) or judges.hands_out_values(path, text):
            return False
        gives_one = judges.gives_a_verdict(path, text, may_answer)
        return gives_one or judges.acts_as_judge(path, text, self._tree)

    def _hands_on(self, path: str, depth: int) -> bool:
        """Whether it does nothing but take the word of a judge further on."""
        text = self._tree.text(path)
        if not depth or judges.is_generated(text):
            return False
        if judges.is_data(path, text) or re.search(_WRITES, text):
            return False
        if judges.hands_out_values(path, text) or judges.stem_of(path) == "__init__":
            return False
        for callee in self._callees(path)[:MAX_CHAIN]:
            use = self._use(path, callee)
            if use in ("trusted", "fed") and (
                self._judges_for(path, use, callee) or self._hands_on(callee, depth // 2)
            ):
                return True
        return False

    def _callees(self, path: str) -> list[str]:
        """The project's files that a script imports or names."""
        tree, text = self._tree, self._tree.text(path)
        spelled = re.findall(r"[\w./-]+", text)
        spelled += [f"{word.replace('.', '/')}.py" for word in spelled] * ("-m" in spelled)
        folders = ("", posixpath.dirname(path))
        paths = {posixpath.normpath(posixpath.join(x, word)) for x in folders for word in spelled}
        named = (file for file in paths if file in tree.files)
        return sorted({*judges.imports(path, text, tree), *named} - {path})


def _names_of(path: str) -> list[str]:
    """The words of which any file that uses this one has at least one."""
    folder, name = posixpath.split(path)
    stem = judges.stem_of(path)
    if path.endswith(roles.CODE_SUFFIXES) and stem not in ("index", "__init__"):
        return [stem]
    return [name, posixpath.basename(folder)] if folder else [name]


def _is_named_after(test: str, path: str) -> bool:
    """As test_rules.py, rules.spec.ts and RulesTest.php are after rules."""
    name = roles.name_words(judges.stem_of(test))
    subject = [word for word in name if word not in ("test", "tests", "spec")]
    return subject != name and subject == roles.name_words(judges.stem_of(path))


def _may_be_a_validator(path: str, code: str, tree: OriginalTree) -> bool:
    """For a file that a test calls: whether it lies in the product, or is a command to test."""
    if _HELPER_WORDS.intersection(roles.name_words(path)) or re.search(judges.TEST_BASE, code):
        return False
    folder = posixpath.dirname(path)
    is_shipped = _SOURCE_FOLDERS.intersection(folder.split("/")) or tree.has(folder, "__init__.py")
    is_a_command = re.search(judges.TAKES_INPUT, code)
    return bool(is_shipped or (is_a_command and not re.search(assertions.EXPECTS_A_VALUE, code)))


def _judges_the_project(path: str, text: str, tree: OriginalTree) -> bool:
    if not judges.is_shell_script(path, text):
        code = judges.code_of(path, text)
        tries_an_example = re.search(assertions.EXAMPLE, code) and judges.imports(path, text, tree)
        if not (tries_an_example or judges.acts_as_judge(path, text, tree)):
            return bool(re.search(judges.TEST_BASE, code))
        # A program that does a job may check its own work on the way.
        is_plain = judges.names_runner(text) or re.search(_SAYS_IT_JUDGES, text)
        return bool(is_plain) or not _makes_something(path, text)
    compares_files = any(call[0] in ("diff", "cmp") for call in syntax.calls(text))
    takes_input = re.search(r"\$\{?[1@*]", text)
    return (
        _starts_a_checker(text)
        or judges.tests_other_scripts(path, text, tree)
        or (compares_files and not takes_input and judges.names_project_code(path, text, tree))
    )


def _compares(call: list[str]) -> bool:
    if call[0] in ("[", "[[", "test"):
        return any(word in ("=", "==", "!=", "-eq", "-ne") for word in call)
    return judges.only_answers(call[0], call[1:])


def _starts_a_checker(text: str) -> bool:
    calls = filter(None, map(syntax.unwrap, syntax.calls(text)))
    modules = (call[2:] if call[1:2] == ["-m"] and call[2:] else call for call in calls)
    tools = (toolchains.started_by(posixpath.basename(name), args) for name, *args in modules)
    return any(tool and tool.kind in ("runner", "linter") and tool.name != "rg" for tool in tools)


def _makes_something(path: str, text: str) -> bool:
    """Whether it writes files, or prints more than a verdict."""
    if judges.is_shell_script(path, text):
        return _shell_makes_something(text)
    printed = (line for line in text.splitlines() if re.search(_PRINTS, line))
    return bool(re.search(_WRITES, re.sub(r"stderr\.write", "", text))) or not all(
        re.search(_TELLS_A_VERDICT, line) for line in printed
    )


def _shell_makes_something(text: str) -> bool:
    block = syntax.parse(text).statements
    commands = list(syntax.commands(block))
    captured = [c for outer in commands for x in outer.substitutions for c in syntax.commands(x)]
    harmless = {"", *_SHELL_JUDGES_WITH, *(c.words[0] for c in commands if c.kind == "function")}
    for last in (pipeline.commands[-1] for pipeline in syntax.pipelines(block)):
        name, line = syntax.program(last), text[last.start : last.end]
        tells = name in ("echo", "printf") and re.search(_TELLS_A_VERDICT, line)
        if not (name in harmless or tells or last in captured):
            return True
    return False
