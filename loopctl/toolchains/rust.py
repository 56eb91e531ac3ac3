"""Rust source, and putting back the tests and documentation examples inside it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from loopctl.toolchains.record import Language
from loopctl.toolchains.source import SLASH_COMMENT, SourceText, replace_spans

RUST = Language(
    (".rs",),
    SLASH_COMMENT,
    r'''\bb?r(?P<hashes>#*)"(?s:.*?)(?:"(?P=hashes)|\Z)|"(?:[^"\\]|\\(?s:.))*+"'''
    r"""|'(?:[^'\\\n]|\\.[^'\n]{0,8})'""",
    exits=r"\b(?:process::|libc::_?)exit\(0\)",
    entry_point=r"\bfn main\b|\benv::args|\bclap\b|signal",
    builds_programs=True,
)
MAX_MODULE_DEPTH = 20

_TEST = r"#\[\s*(?:\w+::)*(?:test|rstest|test_case|quickcheck|wasm_bindgen_test)\b"
_ONLY_IN_TESTS = r"#\[\s*cfg\(\s*(?:all\((?:[^()]*,)?\s*)?test\s*[,)]"
_ATTRIBUTES = r"(?:\s*#!?\[(?:[^][]|\[[^][]*\])*+\])*+\s*"
_NAME = (
    r"(?:pub(?:\([^)]*\))?\s*)?(?:(?:async|unsafe|default|const(?=\s+(?:fn|unsafe))|extern)\s+"
    r'(?:"[^"]*"\s*)?)*((?:fn|mod|struct|enum|trait|type|const|static|macro_rules!)\s+\w+|[^{;]*)'
)
Edit = tuple[int, int, str]


class _Item(NamedTuple):
    name: str  # such as "mod tests" or "fn add"
    start: int  # where the item before it ends
    head: int  # past its comments and attributes
    end: int


def _items(source: SourceText, start: int, end: int) -> dict[tuple[str, int], _Item]:
    """The items between two offsets, by name and by how many of that name came before."""
    found: dict[tuple[str, int], _Item] = {}
    depth = 0
    for mark in re.compile(r"[][(){};]").finditer(source.code, start, end):
        depth += (mark[0] in "[({") - (mark[0] in "])}")
        is_followed = mark[0] == "}" and source.code.startswith(";", mark.end())
        if depth == 0 and mark[0] in "};" and not is_followed:
            header = re.compile(f"{_ATTRIBUTES}({_NAME})").match(source.code, start, mark.end())
            assert header  # every part of the pattern is optional
            name = " ".join(header[2].split())
            count = next(n for n in range(len(found) + 1) if (name, n) not in found)
            found[name, count] = _Item(name, start, header.start(1), mark.end())
            start = mark.end()
    return found


def _body(source: SourceText, item: _Item) -> tuple[int, int] | None:
    opening = source.code.find("{", item.head, item.end)
    holds_items = re.match(r"(?:mod|impl|trait)\b", item.name) and opening >= 0
    return (opening + 1, item.end - 1) if holds_items else None


def _doc_lines(text: str, marker: str, start: int, end: int) -> list[re.Match[str]]:
    return list(re.compile(rf"(?m)^[ \t]*{marker}(?!/).*\n").finditer(text, start, end))


def _examples(lines: list[re.Match[str]]) -> list[str]:
    text = "".join(line[0].strip()[3:].strip() + "\n" for line in lines)
    return re.findall(r"(?ms)^```.*?^```", text)


def _restored_docs(olds: list[re.Match[str]], news: list[re.Match[str]], at: int) -> list[Edit]:
    if not _examples(olds) or _examples(olds) == _examples(news):
        return []
    at = news[0].start() if news else at
    return [(at, at, "".join(line[0] for line in olds)), *((*line.span(), "") for line in news)]


def _edits(
    before: SourceText,
    old_span: tuple[int, int],
    after: SourceText,
    new_span: tuple[int, int],
    depth: int,
) -> Iterator[Edit]:
    """The edits to `after` that put back the tests of one file, module, impl or trait."""
    news = _items(after, *new_span)
    for key, old in _items(before, *old_span).items():
        # What precedes an item's first attribute, such as the file's own header, is not the item's.
        new, text = news.get(key), before.text[_first_attribute(before, old) : old.end]
        attributes = before.code[old.start : old.head]
        is_helper = bool(re.search(_ONLY_IN_TESTS, attributes))
        is_test = re.search(_TEST, attributes) or (is_helper and old.name.startswith("mod "))
        old_body = _body(before, old)
        if not new:
            if (
                is_test
                or is_helper
                or (old_body and re.search(_TEST, before.code[slice(*old_body)]))
            ):
                yield new_span[1], new_span[1], f"\n{text}\n"
        elif is_test or (is_helper and re.search(_ONLY_IN_TESTS, after.code[new.start : new.head])):
            yield _first_attribute(after, new), new.end, text
        else:
            yield from _restored_docs(
                _doc_lines(before.text, "///", old.start, old.head),
                _doc_lines(after.text, "///", new.start, new.head),
                max(new.start, after.text.rfind("\n", 0, new.head) + 1),
            )
            if old_body and (new_body := _body(after, new)) and depth < MAX_MODULE_DEPTH:
                yield from _edits(before, old_body, after, new_body, depth + 1)


def _first_attribute(source: SourceText, item: _Item) -> int:
    found = source.code.find("#[", item.start, item.head)
    return found if found >= 0 else item.head


def restore_tests(original: str, current: str) -> str:
    """The new source with the original's tests and documentation examples."""
    if "test" not in original and "```" not in original:
        return current
    before, after = SourceText(original, RUST), SourceText(current, RUST)
    edits = _edits(before, (0, len(original)), after, (0, len(current)), 0)
    restored = replace_spans(current, edits)
    olds, news = (_doc_lines(text, "//!", 0, len(text)) for text in (original, restored))
    return replace_spans(restored, _restored_docs(olds, news, 0))
