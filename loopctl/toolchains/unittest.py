"""Python's unittest, and the tests and assertions of a program that checks itself."""

import ast

from loopctl.toolchains.python import PYTHON, detection
from loopctl.toolchains.record import InlineTests, Toolchain, words

# Settings with which tests may be found in files of any name.
_OTHER_FILE_NAMES = r"\bpython_files\b|\bunittest\b.* (?:-p|--pattern)\b"


def parse(source: str) -> ast.Module | None:
    try:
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


TOOLCHAINS = [
    Toolchain(
        "unittest",
        "runner",
        commands=("unittest", "manage.py test"),
        languages=(PYTHON,),
        quiet_when="--help",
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
