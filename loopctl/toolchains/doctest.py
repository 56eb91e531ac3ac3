"""Python's doctests: the examples in docstrings and text files."""

import ast
import re
from collections.abc import Iterator

from loopctl.toolchains.record import InlineTests, Toolchain, words
from loopctl.toolchains.source import TRIPLE_QUOTED, replace_spans
from loopctl.toolchains.unittest import parse

Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def _examples(text: str) -> list[str]:
    """Each line from a prompt to the next blank line, without its indentation."""
    blocks = re.findall(r"(?m)>>>.*(?:\n[ \t]*\S.*)*", text)
    return [line.strip() for block in blocks for line in block.split("\n")]


def definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Documented]]:
    """The classes and functions at any depth, by their dotted names."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield f"{prefix}{child.name}", child
            yield from definitions(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from definitions(child, prefix)


def _by_name(module: ast.Module) -> dict[str, Documented]:
    """Of several definitions with one name, such as overloads, the last that has examples."""
    found: dict[str, Documented] = {"": module}
    for name, node in definitions(module):
        if name not in found or _examples(_docstring(node)) or ">>>" not in _docstring(found[name]):
            found[name] = node
    return found


def _docstring(node: Documented) -> str:
    return ast.get_docstring(node, clean=False) or ""


def _offset(source: str, line: int, utf8_column: int) -> int:
    *before, own = source.split("\n", line)[:line]
    return sum(len(text) + 1 for text in before) + len(own.encode()[:utf8_column].decode())


def _with_docstring(source: str, node: Documented, literal: str) -> tuple[int, int, str]:
    """The edit that gives a definition this docstring."""
    if not node.body:
        return 0, 0, f"{literal}\n"
    first = node.body[0]
    line = min(part.lineno for part in (first, *getattr(first, "decorator_list", [])))
    start = _offset(source, line, first.col_offset)
    if ast.get_docstring(node) is not None:
        return start, _offset(source, first.end_lineno or line, first.end_col_offset or 0), literal
    lead = source[_offset(source, line, 0) : start]
    return start, start, literal + ("; " if lead.strip() else f"\n{lead}")


def _restore_docstrings(original: str, current: str) -> str:
    """The new source with the original's examples, also those whose definition is gone."""
    bom = "\ufeff" * current.startswith("\ufeff")
    original, source = original.removeprefix("\ufeff"), current.removeprefix("\ufeff")
    if ">>>" not in original or not (after := parse(source)):
        return current
    news, edits, orphaned = _by_name(after), [], []
    if before := parse(original):
        for name, old in _by_name(before).items():
            examples = _examples(_docstring(old))
            if not examples or (name in news and examples == _examples(_docstring(news[name]))):
                continue
            literal = ast.get_source_segment(original, old.body[0]) or ""
            if name in news:
                edits.append(_with_docstring(source, news[name], literal))
            else:
                orphaned.append(literal)
    else:  # a syntax error may be the very thing to repair
        kept = [_examples(text) for text in re.findall(TRIPLE_QUOTED, source)]
        texts = re.findall(TRIPLE_QUOTED, original)
        orphaned = [text for text in texts if _examples(text) not in ([], *kept) and parse(text)]
    if orphaned:  # doctest also runs the strings of a module's __test__
        entries = ", ".join(f'"original_{n}": {literal}' for n, literal in enumerate(orphaned))
        at = guard.start() if (guard := re.search(r"(?m)^if __name__", source)) else len(source)
        edits.append((at, at, f"\n__test__ = {{{entries}}}\n"))
    return bom + replace_spans(source, edits)


def _restore_text(original: str, current: str) -> str:
    examples = _examples(original)
    return original if examples and examples != _examples(current) else current


_ENABLED_BY = "(?i)doctest"

TOOLCHAINS = [
    Toolchain(
        "doctest",
        "runner",
        commands=words("doctest xdoctest"),
        inline_tests=(
            InlineTests((".py",), _restore_docstrings, _ENABLED_BY),
            InlineTests(words(".txt .rst .md"), _restore_text, _ENABLED_BY),
        ),
        python_modules=("doctest",),
    )
]
