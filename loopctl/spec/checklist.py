"""Reading a plan of tasks: the checkboxes of a Markdown file."""

import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from loopctl.errors import UsageError
from loopctl.spec.fields import shell_command

MAX_PLAN_BYTES = 1 << 20
MAX_TASK_BYTES = 100_000
MAX_NESTING = 200  # the parser passes over what lies deeper; a level of a list takes two

_BOX = re.compile(r"\[([ xX])\](?:\s+|$)")
# Note apps disagree on marks such as [~] and [-], which mean "in progress" in some and "dropped" in
# others. A digit is left out, since [1] starts a reference.
_UNCLEAR_BOX = re.compile(
    r"(?i)(\[\s*(?:[^\]\sx\d]\ufe0f?|\.\.+|--+|wip|todo|doing|in.progress)\s*\])(?:\s|$)"
)
# What a person meant for an open box, though Markdown takes it for prose.
_MISTYPED_BOX = re.compile(
    r"(?:[\s\u200b*+•–—>-]|(?:\d+|[a-z])[.)])*"
    r"(?:\\?[\[［]\s*\\?[\]］]\s|\[\s\][^\s(\[]|\[[~/]\]\s|[☐⬜])"
)
_VERIFY = re.compile(r"(?i)\s*(\*\*?|__?|`|)verify ?(?:\1:|:\1|:)\s*(.*?)\s*")
_UNFINISHED_COMMAND = ("\\", "&&", "|")  # as the end of a line
_CODE_SPAN = re.compile(r"(`+)((?:(?!\1).)+)\1\.?")


@dataclass(eq=False)
class Box:
    title: str  # its first line
    occurrence: int  # how many boxes before it have the same title
    is_open: bool
    offset: int  # in the file, of the byte between the brackets
    within: list[str]  # the heading and the boxes above it, outermost first
    parent: "Box | None"
    lines: range
    text: str = ""  # what is indented under it, without the boxes there
    checks: list[str] = field(default_factory=list)


def read_boxes(directory: Path, name: str) -> list[Box]:
    """A plan's checkboxes. It is a UsageError if there are none, or they could not be ticked."""
    boxes = parse(read_plan(directory, name), name)
    if not boxes:
        raise UsageError(f"The plan {name} has no task. Write each as a line like `- [ ] Do this`.")
    if not os.access(directory / name, os.W_OK):
        raise UsageError(f"The plan {name} is read-only, so its boxes cannot be ticked.")
    return boxes


def read_plan(directory: Path, name: str) -> bytes:
    file = directory / name
    try:
        if file.exists() and not file.is_file():
            raise UsageError(f"The plan {name} is not a file.")
        with file.open("rb") as opened:
            data = opened.read(MAX_PLAN_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the plan {name} in {directory}: {error.strerror}.") from None
    if len(data) > MAX_PLAN_BYTES:
        raise UsageError(f"The plan {name} is over {MAX_PLAN_BYTES >> 20} MB.")
    return data


def parse(data: bytes, name: str) -> list[Box]:
    """Every checkbox, open or ticked, in the file's order."""
    reader = _Reader(data, name)
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).disable("inline")
    reader.visit(SyntaxTreeNode(parser.parse("\n".join(reader.lines))), None)
    return reader.boxes


def _with_continuation(command: str, following: list[str]) -> str:
    """Join a command that is wrapped over several lines, so that all of it is run."""
    for line in map(str.strip, following):
        if not (command.endswith(_UNFINISHED_COMMAND) or line.startswith(("&&", "||", "| "))):
            break
        command = command.removesuffix("\\").rstrip() + " " + line
    return command


class _Reader:
    def __init__(self, data: bytes, name: str) -> None:
        self.boxes: list[Box] = []
        self._name = name
        self._raw = data.splitlines(keepends=True)
        self._starts = list(accumulate(map(len, self._raw), initial=0))
        self.lines = [self._decode(number) for number in range(len(self._raw))]
        self._titles: Counter[str] = Counter()
        self._heading: list[str] = []

    def visit(self, node: SyntaxTreeNode, owner: Box | None) -> None:
        """Collect the boxes under a node. `owner` is the innermost box around it."""
        for child in node.children:
            if child.type == "list_item" and (box := self._box(child, owner)):
                first_part = len(self.boxes)
                self.visit(child, box)
                box.text = self._text(box, self.boxes[first_part:])
            elif child.type == "heading" and node.is_root:
                self._refuse_mistyped_boxes(child, owner)
                self._heading = [child.children[0].content]
            elif child.type in ("fence", "html_block"):
                self._refuse_swallowed_boxes(child)
            elif child.type in ("paragraph", "heading", "code_block"):
                self._refuse_mistyped_boxes(child, owner)
                checks = list(self._checks(child, owner))
                if owner:
                    owner.checks += checks
            else:
                self.visit(child, owner)

    def _box(self, item: SyntaxTreeNode, parent: Box | None) -> Box | None:
        first = item.children[0] if item.children else None
        if not (first and first.type in ("paragraph", "heading") and first.map and item.map):
            return None
        content, line = first.children[0].content, first.map[0]
        if unclear := _UNCLEAR_BOX.match(content):
            how = "write [ ] to have it done, or [x] to have it left alone"
            raise self._problem(line, f"`{unclear[1]}` is neither open nor done: {how}")
        if not (found := _BOX.match(content)):
            return None
        title, is_open = content[found.end() :].partition("\n")[0].strip(), found[1] == " "
        if is_open and not title:
            raise self._problem(line, "this checkbox has no text")
        if is_open and self._starts[item.map[1]] - self._starts[line] > MAX_TASK_BYTES:
            raise self._problem(line, f"this task is over {MAX_TASK_BYTES:,} bytes")
        box = Box(
            title,
            self._titles[title],
            is_open,
            self._starts[line] + self._raw[line].index(b"[") + 1,
            [*parent.within, parent.title] if parent else self._heading,
            parent,
            range(line, item.map[1]),
        )
        self._titles[title] += 1
        self.boxes.append(box)
        return box

    def _refuse_mistyped_boxes(self, block: SyntaxTreeNode, owner: Box | None) -> None:
        """Raise for a line that was meant as a box, or the run would be Verified without it."""
        assert block.map
        lines = block.children[0].content.split("\n") if block.children else []
        for number, line in enumerate(lines, block.map[0]):
            if _MISTYPED_BOX.match(line) and not (owner and owner.lines[0] == number):
                how = "write it as `- [ ] TEXT`, with plain spaces, in line with its list"
                raise self._problem(number, f"Markdown takes this for no checkbox: {how}")

    def _refuse_swallowed_boxes(self, block: SyntaxTreeNode) -> None:
        """Raise for boxes that a code block, a comment or HTML hides because it is not closed."""
        assert block.map
        first, end = block.map
        if block.type == "fence":
            is_closed = end - first - 1 > len(block.content.removesuffix("\n").split("\n"))
            hidden, cause = "" if is_closed else block.content, "this code block is never closed"
        else:
            hidden = re.sub(r"(?s)<!--.*?-->|<pre\b.*?</pre>", "", block.content)
            is_comment = "<!--" in hidden
            cause = (
                "this comment is never closed" if is_comment else "no blank line follows this HTML"
            )
        if any(map(_MISTYPED_BOX.match, hidden.split("\n"))):
            raise self._problem(first, f"{cause}, so Markdown does not see the checkboxes after it")

    def _text(self, box: Box, parts: list[Box]) -> str:
        taken = {number for part in parts for number in part.lines}
        own = (self.lines[number] for number in box.lines[1:] if number not in taken)
        return textwrap.dedent("\n".join(own)).strip("\n")

    def _checks(self, block: SyntaxTreeNode, owner: Box | None) -> Iterator[str]:
        """The commands of a block's `verify:` lines, even if their indent makes it a code block."""
        assert block.map
        content = block.children[0].content if block.children else block.content
        lines = content.split("\n")
        for index, line in enumerate(lines):
            if not (found := _VERIFY.fullmatch(line)) or (owner and not owner.is_open):
                continue
            number, later_lines = block.map[0] + index, lines[index + 1 :]
            if owner is None:
                before = block.previous_sibling
                follows_list = before and before.type.endswith("_list") and index == 0
                start = r"\W*verify" if follows_list else r"\s+\W*verify"
                if block.type == "paragraph" and re.match(start, self.lines[number]):
                    raise self._problem(number, "indent `verify:` as far as its task's checkbox")
                continue
            is_one_span = found[1] == "`" and found[2].endswith("`") and line.count("`") == 2
            command = found[2].removesuffix("`") if is_one_span else found[2]
            command = _with_continuation(command, later_lines)
            if span := _CODE_SPAN.fullmatch(command):
                command = span[2]
            following = block.next_sibling
            if not command and not later_lines and following and following.type == "fence":
                command = following.content
            try:
                yield shell_command(command.strip())
            except ValueError:
                raise self._problem(number, "`verify:` needs a shell command") from None

    def _decode(self, number: int) -> str:
        try:
            line = self._raw[number].decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            line = "\0"
        if "\0" in line:
            raise self._problem(number, "this is not UTF-8 text: save the plan as UTF-8")
        return line

    def _problem(self, line: int, what: str) -> UsageError:
        return UsageError(f"{self._name}:{line + 1}: {what}.")
