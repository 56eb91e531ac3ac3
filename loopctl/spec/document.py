"""YAML as plain values with line numbers.

Every scalar stays text, so that its field decides what `off`, `9:30` or `3.10` means. Building on
the parser's events shows what a loader would drop unseen: tags, anchors, comments, repeated keys.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import yaml

from loopctl.spec import typos
from loopctl.spec.problems import Place, Problem, SpecError, label
from loopctl.spec.rules import text_kind

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 10_000
MAX_REPAIRED_ROWS = 20
_NAMED_BY_USER = (("inputs",), ("steps",))
_SHELL_BRACKETS = re.compile(r'\{ [^:]*;|\[\[|\[ +[-$]|\[ +"\$')
_CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff\ud800-\udfff]"


class _Node(NamedTuple):
    event: Any
    children: list["_Node"]

    @property
    def row(self) -> int:
        return int(self.event.start_mark.line)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.event, yaml.ScalarEvent)

    @property
    def is_plain(self) -> bool:
        return self.is_scalar and not self.event.style


class _Misread(Exception):
    """A row that YAML would misread, with advice for the user and a repair to go on with."""

    def __init__(self, row: int, advice: str, mended: str) -> None:
        self.row, self.advice, self.mended = row, advice, mended


class Document:
    """A spec file's `values`, the `lines` that they stand on, and the `problems` met on the way."""

    def __init__(self, data: bytes, file: str) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self.lines: dict[Place, int] = {}
        self._rows = self._decode(data)
        # A bad row is mended in memory and reading starts again, to find the problems after it.
        for _ in range(MAX_REPAIRED_ROWS):
            try:
                self.values = self._read()
                return
            except _Misread as misread:
                known = any(problem.line == misread.row + 1 for problem in self.problems)
                if not known:
                    self._report(misread.row, misread.advice)
                self._rows[misread.row] = misread.mended
        raise SpecError(self.problems)

    def _report(self, row: int, message: str, place: Place = ()) -> None:
        prefix = f"{label(place)}: " if place else ""
        self.problems.append(Problem(self.file, row + 1, prefix + message))

    def _refusal(self, row: int, message: str) -> SpecError:
        """Report a problem after which reading cannot go on, and return the error to raise."""
        self._report(row, message)
        return SpecError(self.problems)

    def _needs_quotes(self, row: int) -> _Misread:
        """The error for a row whose value must be quoted."""
        return _Misread(row, *typos.quote_it(self._rows[row]))

    def _decode(self, data: bytes) -> list[str]:
        if len(data) > MAX_BYTES:
            raise self._refusal(0, "the file is larger than 1 MB, the limit for a spec")
        try:
            text = decode_saved(data)
        except UnicodeDecodeError as error:
            row = data.count(b"\n", 0, error.start)
            raise self._refusal(row, "this is not UTF-8 text: save the file as UTF-8") from None
        text = re.sub(r"\r\n?", "\n", text)
        if control := re.search(_CONTROLS, text):
            row = text.count("\n", 0, control.start())
            raise self._refusal(row, f"remove the invisible character U+{ord(control[0]):04X}")
        return text.replace("\ufeff", "").split("\n")

    def _read(self) -> dict[str, object]:
        self._anchors: dict[str, _Node] = {}
        self._unused: dict[str, int] = {}
        self._row = self._nodes = self._values = self._characters = 0
        self.lines.clear()
        try:
            root = self._root(_events("\n".join(self._rows)))
        except yaml.MarkedYAMLError as error:
            raise self._diagnose(error) from None
        for row in self._unused.values():  # `goal: &c fails` is text, not an anchor
            raise self._needs_quotes(row)
        values = self._value(root, ())
        if not isinstance(values, dict):
            raise self._refusal(root.row, "a spec is a mapping, with lines like 'goal: ...'")
        return values

    def _root(self, events: Iterator[Any]) -> _Node:
        roots: list[_Node] = []
        for event in events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, events, 0)
                if node.is_plain and not node.event.value:
                    continue
                if roots:
                    raise self._refusal(node.row, "a second document: keep one loop to a file")
                roots.append(node)
        if not roots:
            raise self._refusal(0, "the file is empty: a spec needs goal and verify")
        return roots[0]

    def _node(self, event: Any, events: Iterator[Any], depth: int) -> _Node:
        node = _Node(event, [])
        self._row = row = min(node.row, len(self._rows) - 1)
        self._nodes += 1
        self._require_within_limits(row, depth, self._nodes // 2)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._needs_quotes(row)
            self._unused.pop(event.anchor, None)
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):  # `! grep x` is not `grep x`
            raise self._needs_quotes(row)
        if node.is_plain and (typo := typos.bad_colon(self._rows[row])):
            raise _Misread(row, *typo)
        if not node.is_scalar:
            while not isinstance(child := next(events), yaml.CollectionEndEvent):
                node.children.append(self._node(child, events, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = node
            if node.is_plain:
                self._unused[event.anchor] = row
        return node

    def _require_within_limits(self, row: int, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refusal(row, f"nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES or self._characters > MAX_BYTES:
            limits = f"{MAX_VALUES:,} values or 1 MB of text"
            raise self._refusal(row, f"the spec has more than {limits}, counting each alias")

    def _diagnose(self, error: yaml.MarkedYAMLError) -> Exception:
        """Turn a parser's error into advice.

        The mistake is often on an earlier row than it names.
        """
        marks = (error.context_mark, error.problem_mark)
        rows = [min(mark.line, len(self._rows) - 1) for mark in marks if mark]
        if "depth" in str(error.problem):  # the parser looks ahead, so its limit can come first
            self._require_within_limits(rows[-1], MAX_DEPTH + 1, 0)
        for row in rows:
            if self._rows[row].startswith("```"):
                return _Misread(row, "remove this Markdown code fence", "")
            indent = re.match(r"\s*", self._rows[row])
            if indent and indent[0].strip(" "):
                spaces = indent[0].replace("\t", "  ")
                mended = " " * len(spaces) + self._rows[row].lstrip()
                return _Misread(row, "indent with plain spaces, not tabs or other blanks", mended)
        for row in (self._row, *rows):
            if typo := typos.bad_colon(self._rows[row]):
                return _Misread(row, *typo)
            lead, value = typos.split_line(self._rows[row])
            if lead.strip() and not _is_yaml(f"key: {value}"):
                return self._needs_quotes(row)
        if "expected ':'" in str(error.problem):
            return self._refusal(rows[0], "expected 'key: value', or more indentation")
        advice = "check the indentation, and if the text has ': ' in it, quote it"
        return self._refusal(rows[-1], f"not valid YAML ({error.problem}): {advice}")

    def _value(self, node: _Node, place: Place, depth: int = 0) -> object:
        """Turn a node into plain values, and note the line of each."""
        self._values += 1
        if node.is_scalar:
            self._characters += len(node.event.value)
            if text_kind(place) == "setting":  # `read, edit` is two values
                self._values += len(node.event.value.replace(",", " ").split()[1:])
        self._require_within_limits(node.row, depth, self._values)
        if node.is_scalar:
            return self._scalar(node, place)
        if node.event.flow_style and self._is_bracketed_text(node, place):
            raise self._needs_quotes(node.row)
        if isinstance(node.event, yaml.MappingStartEvent):
            return self._mapping(node, place, depth)
        for index, child in enumerate(node.children):
            self.lines[(*place, index)] = child.row + 1
        return [self._value(item, (*place, n), depth + 1) for n, item in enumerate(node.children)]

    def _is_bracketed_text(self, node: _Node, place: Place) -> bool:
        """Whether this is the shell's `[ -f x ]` or `{ a; b; }`, or a `{{ name }}`."""
        column = node.event.start_mark.column
        source = self._rows[node.row][column : column + 200]
        has_one_item = len(node.children) == 1 and node.children[0].is_plain
        is_shell = bool(_SHELL_BRACKETS.match(source)) or (has_one_item and source.startswith("[ "))
        return source.startswith("{{") or (is_shell and text_kind(place) == "command")

    def _mapping(self, node: _Node, place: Place, depth: int) -> dict[str, object]:
        inherited: dict[str, object] = {}
        values: dict[str, object] = {}
        rows: dict[str, int] = {}
        for key, child in zip(node.children[::2], node.children[1::2], strict=True):
            if not key.is_scalar:
                raise self._needs_quotes(key.row)
            name = key.event.value
            self._characters += len(name)
            if name == "<<":
                is_list = isinstance(child.event, yaml.SequenceStartEvent)
                for parent in child.children if is_list else [child]:
                    merged = self._value(parent, place, depth + 1)
                    if not isinstance(merged, dict):
                        raise self._refusal(key.row, "<< takes a mapping, such as *name")
                    inherited = merged | inherited
                continue
            if place not in _NAMED_BY_USER and typos.field_name(name) in typos.KEYS:
                name = typos.field_name(name)
            if name in rows:
                self._report(key.row, f"given twice, first on line {rows[name]}", (*place, name))
                continue
            rows[name] = self.lines[(*place, name)] = key.row + 1
            values[name] = self._value(child, (*place, name), depth + 1)
        return inherited | values

    def _scalar(self, node: _Node, place: Place) -> str | None:
        value: str = node.event.value
        start, end = node.event.start_mark, node.event.end_mark
        kind = text_kind(place)
        style = node.event.style
        rest = "".join(self._rows[end.line : end.line + 1])[end.column : end.column + 200]
        if node.is_plain and not value:
            if re.match(r"\s+#[^\s#]", rest):
                self._report(node.row, "# starts a comment: if it is the value, quote it", place)
            elif place and place[:-1] != ("inputs",) and place[-1] in typos.KEYS:
                self._report(node.row, "is empty: give it a value or remove the line", place)
            return None
        if node.is_plain and value in ("~", "null", "Null", "NULL"):
            return None
        below = "".join(self._rows[end.line + 1 : end.line + 2])
        if node.is_plain and typos.comment_cuts(value, rest, kind):
            raise _Misread(end.line, *self._comment_advice(node))
        if node.is_plain and kind == "prose" and re.match(r" +#\d", below):
            self._report(end.line + 1, "# starts a comment: if it is text, quote it", place)
        if kind == "command" and style != "|" and typos.joins_commands(self._source(node)):
            advice = "YAML would join these lines into one command: start with | to keep them apart"
            self._report(start.line, advice + ", or write one line", place)
        if kind == "setting" and node.is_plain and start.line < end.line:
            advice = "YAML would join this to the line above: a list needs '- ' items in one column"
            self._report(start.line + 1, advice, place)
        # A block may hold a here-document, where any character is in order.
        if not (style == "|" and "<<" in value) and (typo := typos.word_processed(value, kind)):
            self._report(start.line, typo, place)
        return value

    def _comment_advice(self, node: _Node) -> tuple[str, str]:
        end = node.event.end_mark
        row = self._rows[end.line]
        advice = "YAML would drop everything from # on as a comment, so quote it"
        if node.row == end.line and len(row) < 200:
            advice += ": " + typos.quote_it(row)[1].strip()
        return advice, row[: end.column]

    def _source(self, node: _Node) -> list[str]:
        """The source rows of a scalar that spans several, which YAML would join into one line."""
        start, end = node.event.start_mark, node.event.end_mark
        if start.line == end.line:
            return []
        rows = self._rows[start.line : end.line + 1]
        if end.line < len(self._rows):
            rows[-1] = rows[-1][: end.column]
        rows[0] = "" if node.event.style == ">" else rows[0][start.column :]
        if node.event.style == '"':  # there, a final backslash joins lines on purpose
            return ["" if row.endswith("\\") else row for row in rows]
        return rows


def _events(text: str) -> Iterator[Any]:
    return iter(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))


def _is_yaml(text: str) -> bool:
    try:
        list(islice(_events(text), 1000))  # no further, as the parser is quadratic in depth
    except yaml.YAMLError:
        return False
    return True


def decode_saved(data: bytes, errors: str = "strict") -> str:
    """A file as an editor saved it. YAML and Markdown come in the encodings that JSON allows."""
    return data.decode(json.detect_encoding(data), errors)
