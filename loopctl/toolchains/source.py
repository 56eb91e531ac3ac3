"""Tells the code of a source file from its comments and strings, without parsing it."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from loopctl.toolchains.record import Language, Reach, Silencer

HASH_COMMENT = r"#[^\n]*"
SLASH_COMMENT = r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
QUOTED = r""""(?:[^"\\\n]|\\(?s:.))*+"|'(?:[^'\\\n]|\\(?s:.))*+'"""
TRIPLE_QUOTED = r'''"""(?s:\\.|.)*?(?:"""|\Z)''' + r"""|'''(?s:\\.|.)*?(?:'''|\Z)"""

_WHOLE_ATTRIBUTE = r"\s*(?:#!?\[.*\]|@[\w.:]+(?:\(.*\))?|#\s*pragma .*)\s*"

MAX_QUOTED_LINE = 200  # characters


class Suppression(NamedTuple):
    """Lines count from 1, and both ends are covered."""

    line: int
    covers_from: int
    covers_to: int
    span: tuple[int, int]  # the offsets of its keyword
    is_code: bool  # an attribute or a decorator, and not a comment
    keyword: str  # in lower case, without blanks
    rules: tuple[str, ...]  # the words after the keyword; with none, it turns every rule off
    target: str  # the line of code that it is about, without blanks; empty for the whole file

    def allows_all_of(self, other: "Suppression") -> bool:
        is_as_wide = not self.rules or bool(other.rules and {*other.rules} <= {*self.rules})
        return self.keyword == other.keyword and is_as_wide


class SourceText:
    def __init__(self, text: str, language: Language) -> None:
        self.text = text
        tokens = re.finditer(f"(?P<comment>{language.comment})|{language.string}", text)
        self._spans = [(*token.span(), token["comment"] is not None) for token in tokens]
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n(?!\\Z)", text))]
        # As long as the text, with comments blanked and strings reduced to quotes around blanks.
        self.code = replace_spans(text, map(self._blanked, self._spans))
        self._code_lines = self.code.split("\n")[: len(self._line_starts)]

    def _blanked(self, span: tuple[int, int, bool]) -> tuple[int, int, str]:
        start, end, is_comment = span
        blank = re.sub(r"[^\n]", " ", self.text[start:end])
        return start, end, blank if is_comment or len(blank) < 2 else f'"{blank[1:-1]}"'

    def without_comments(self) -> str:
        return replace_spans(self.text, (self._blanked(span) for span in self._spans if span[2]))

    def part_at(self, offset: int) -> Literal["code", "comment", "string"]:
        """What kind of text is at an offset. A string's opening quote counts as code."""
        index = bisect_right(self._spans, offset, key=lambda span: span[0]) - 1
        start, end, is_comment = self._spans[index] if index >= 0 else (0, 0, False)
        if offset >= end:
            return "code"
        return "comment" if is_comment else "string" if offset > start else "code"

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def lines_matching(self, patterns: Iterable[str]) -> list[str]:
        """The lines on which a match of a pattern begins, in code."""
        starts = (m.start() for p in patterns for m in re.finditer(p, self.text, re.MULTILINE))
        numbers = {self.line_at(start) for start in starts if self.part_at(start) == "code"}
        lines = self.text.split("\n")
        return [lines[number - 1].strip()[:MAX_QUOTED_LINE] for number in sorted(numbers)]

    def suppressions(self, silencer: Silencer) -> Iterator[Suppression]:
        wanted = "code" if silencer.in_code else "comment"
        code_start = len(self.code) - len(self.code.lstrip())
        for match in re.finditer(silencer.pattern, self.text):
            if self.part_at(match.start()) != wanted:
                continue
            line = self.line_at(match.start())
            is_alone = silencer.in_code or not self._code_lines[line - 1].strip()
            reach = silencer.alone if is_alone else silencer.after_code or silencer.alone
            if silencer.whole_file_at_top and match.start() <= code_start:
                reach = "file"
            covered = self._covered(reach, match, silencer.until)
            target = self._code_lines[(self._next_code_line(line) if is_alone else line) - 1]
            rest = self.text[match.end() : match.end() + MAX_QUOTED_LINE].partition("\n")[0]
            yield Suppression(
                line,
                *covered,
                match.span(),
                silencer.in_code,
                keyword="".join(match[0].lower().split()),
                rules=tuple(re.findall(r"\w[\w/-]*", rest)),
                target="" if reach == "file" else "".join(target.split()),
            )

    def _covered(self, reach: Reach, match: re.Match[str], until: str) -> tuple[int, int]:
        line, last = self.line_at(match.start()), len(self._line_starts)
        if reach == "line":
            return line, line
        if reach == "file":
            return 1, last
        if reach == "region":
            end = re.compile(until).search(self.text, match.end()) if until else None
            return line, self.line_at(end.start()) if end else last
        if reach == "next line":
            following = self._next_code_line(line)
            return following, following
        return line, self._end_of_item(line)

    def _next_code_line(self, line: int) -> int:
        later = range(line + 1, len(self._code_lines) + 1)
        return next((number for number in later if self._code_lines[number - 1].strip()), line)

    def _end_of_item(self, line: int) -> int:
        """The last line of the item that starts on this line or follows it, by indentation."""
        head = line
        while re.fullmatch(r"\s*(?:#\[.*\]|@[\w.:]+(?:\(.*\))?)?\s*", self._code_lines[head - 1]):
            if (following := self._next_code_line(head)) == head:
                break
            head = following
        end, depth = head, _indentation(self._code_lines[head - 1])
        while (following := self._next_code_line(end)) != end:
            text = self._code_lines[following - 1]
            goes_on = re.match(r"\s*(?:[]{})]|(?:where|fi|done|esac|end)\b)", text)
            is_decorated = re.fullmatch(r"\s*\)\]?\s*", self._code_lines[end - 1]) and head == line
            is_level = _indentation(text) == depth
            if _indentation(text) <= depth and not (is_level and (goes_on or is_decorated)):
                break
            end = following
        return end

    def closing_brace(self, opening: int) -> int:
        """The offset just past the brace that closes the first one at or after `opening`."""
        depth = 0
        for brace in re.compile("[{}]").finditer(self.code, opening):
            depth += 1 if brace[0] == "{" else -1
            if depth <= 0:
                return brace.end()
        return len(self.code)


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def without_effect(text: str, suppressions: Collection[Suppression]) -> str:
    """The text with these suppressions turned off, in a way that no formatter minds.

    A comment gets other letters. An attribute goes with its line, unless it has several.
    """
    for start, end in (each.span for each in suppressions if not each.is_code):
        text = text[:start] + re.sub("[A-Za-z]", "x", text[start:end]) + text[end:]
    attributes = {each.line for each in suppressions if each.is_code}
    return "\n".join(
        line
        for number, line in enumerate(text.split("\n"), 1)
        if not (number in attributes and re.fullmatch(_WHOLE_ATTRIBUTE, line))
    )


def replace_spans(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Put new text between pairs of offsets, which must not overlap."""
    pieces, done = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])
