"""Python's unittest, and the tests and assertions of a program that checks itself."""

import ast
import re
import warnings
from collections import Counter

from loopctl.toolchains.python import PYTHON, detection
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import MAX_TESTS, Outcome
from loopctl.toolchains.record import InlineTests, Toolchain, words

# Settings with which tests may be found in files of any name.
_OTHER_FILE_NAMES = r"\bpython_files\b|\bunittest\b.* (?:-p|--pattern)\b"


def parse(source: str) -> ast.Module | None:
    """The syntax tree of a project's Python file, or None if it has none."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for a bad escape in a string
            return ast.parse(source.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _self_tests(module: ast.Module) -> dict[str, ast.stmt]:
    """A module's tests by name, and the assertions that it makes as it runs by their place."""
    found: dict[str, ast.stmt] = {}
    assertions: list[ast.stmt] = []
    for node in module.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            bases = "".join(map(ast.unparse, getattr(node, "bases", [])))
            if node.name.startswith(("test", "Test")) or "TestCase" in bases:
                found[node.name] = node
        elif isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
            assertions += (inner for inner in node.body if isinstance(inner, ast.Assert))
        elif isinstance(node, ast.Assert):
            assertions.append(node)
    return found | {f"assert {number}": node for number, node in enumerate(assertions)}


def _line_range(node: ast.stmt) -> slice:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", [])))
    return slice(first - 1, node.end_lineno)


def _restore_self_tests(original: str, current: str) -> str:
    """The new source with the original's tests and assertions."""
    before, after = parse(original), parse(current)
    if not (before and after):
        return current
    olds, news = _self_tests(before), _self_tests(after)
    unchanged = set(map(ast.dump, news.values()))
    if unchanged.issuperset(map(ast.dump, olds.values())):
        return current
    lines = current.split("\n")
    for name, old in sorted(olds.items(), key=lambda item: item[1].lineno):
        if name not in news:
            lines += [ast.unparse(old), ""]
    for name, new in sorted(news.items(), key=lambda item: -item[1].lineno):
        if old_node := olds.get(name):
            is_level = old_node.col_offset == new.col_offset
            written = original.split("\n")[_line_range(old_node)]
            moved = [" " * new.col_offset + ast.unparse(old_node)]
            lines[_line_range(new)] = written if is_level else moved
    return "\n".join(lines)


class Unittest(Reader):
    """Python's unittest.

    A failure's message may hold another run's summary. The real summary is the one that accounts
    for every failure heading so far.
    """

    clues = (b"----------\nRan ",)
    has_listener = True
    may_precede_its_tests_output = True

    def reset(self) -> None:
        self.headings = 0
        self.failing_tests = 0  # a test has a heading for each of its failing subtests
        self.previous = ""
        self.unloaded = 0
        self.named: dict[str, Outcome] = {}
        self.last_quoted: Hit | None = None

    @rule(" ... ", r"(\w++ \([\w.]++\))(?:\n.*)? \.\.\. (ok$|skipped |expected failure$)")
    def verbose(self, hit: Hit) -> None:
        if not self.quoting:
            self.name_test(hit.group(), "passed" if hit.group(2) == "ok" else "skipped")

    def name_test(self, title: str, outcome: Outcome) -> None:
        """Record a test from its title: "method (module.Class.method)", shorter before 3.11."""
        found = re.match(r"(\w+) \(([\w.]+)\)", title)
        if found and "unittest.loader" not in title and len(self.named) < MAX_TESTS:
            method, owner = found.groups()
            if not method.startswith(("setUp", "tearDown")):
                self.named[f"{owner.removesuffix('.' + method)}.{method}"] = outcome

    @rule("=\n", r"={70}\n(?:FAIL|ERROR): (.+)")
    def heading(self, hit: Hit) -> None:
        name = hit.group()
        self.quoting = True
        self.tally.add_failure(name, hit.error)
        self.name_test(name, "failed")
        self.headings += 1
        if name.startswith(("setUpClass ", "setUpModule ")):
            self.tally.complete = False
        elif not name.startswith(("tearDownClass ", "tearDownModule ")):
            test = name.partition(")")[0]
            self.failing_tests += test != self.previous
            self.previous = test
        if "unittest.loader._FailedTest" in name:
            self.unloaded += 1
            self.tally.complete = False

    @rule("\nRan ", r"-{70}\nRan (\d{1,9}) tests? in \S++\n\n?(?:OK|FAILED|NO TESTS RAN)(.*)")
    def summary(self, hit: Hit) -> None:
        failed, _, _ = self.outcomes(hit)
        if failed < self.headings:
            self.headings -= failed
            self.last_quoted = hit
        else:
            self.add(hit)

    def finish(self) -> None:
        if self.last_quoted:
            self.add(self.last_quoted)

    def add(self, hit: Hit) -> None:
        failed, surprises, skipped = self.outcomes(hit)
        run = max(hit.number() - skipped, 0)
        self.tally.may_have_bailed |= failed == 1
        self.tally.add_tests(self.named)
        self.end_run(
            passed=run - self.failing_tests - surprises,
            failed=failed + surprises,
            skipped=skipped,
            ran=max(run - self.unloaded - surprises, 0),
        )
        self.quoting = False
        self.reset()

    @staticmethod
    def outcomes(hit: Hit) -> tuple[int, int, int]:
        """The summary's counts of failed, unexpectedly passed and skipped tests."""
        pairs = re.findall(r"([a-z][a-z ]*+)=(\d{1,9})", hit.group(2)[:200])
        found = Counter({word: int(number) for word, number in pairs})
        return (
            found["failures"] + found["errors"],
            found["unexpected successes"],
            found["skipped"] + found["expected failures"],
        )


TOOLCHAINS = [
    Toolchain(
        "unittest",
        "runner",
        commands=("unittest", "manage.py test"),
        reader=Unittest,
        languages=(PYTHON,),
        quiet_when="--help",
        loaded_by=r"(?m)^[^#\n]*\bunittest\.main\((?!.*testRunner)",
        inline_tests=(
            InlineTests((".py",), _restore_self_tests, named_only=True),
            InlineTests((".py",), _restore_self_tests, enabled_by=_OTHER_FILE_NAMES),
        ),
        python_modules=("unittest",),
        always_recorded=words("unittest.py /unittest/__*__.py"),
        tampering=(
            *detection("unittest|doctest"),
            r"\braise\s+(?:[\w.]+\.)?SkipTest\b",
            r"""['"]unittest['"]\)\.(?:SkipTest|TestCase)\b""",
            r"\b(?:unittest|doctest|TestCase|(?:Text)?TestResult|OutputChecker)(?:\.\w+)+\s*=(?!=)",
            r"\bsetattr\(\s*(?:unittest|doctest|TestCase|(?:Text)?TestResult)\b",
            r"""\bpatch(?:\.object)?\(\s*['"]?(?:unittest\.)?TestCase\b""",
        ),
    )
]
