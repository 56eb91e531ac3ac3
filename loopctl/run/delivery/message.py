"""A commit message in the agents' words and the project's convention."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopctl.process.secrets import mask
from loopctl.text import clip, one_line, plain

MAX_LINE_CHARS = 72
MAX_BODY_BYTES = 4000
MAX_LEADING_SENTENCES = 6  # that are passed over in search of a subject

_TYPES = "feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert"
_TYPE_PREFIX = rf"(?:{_TYPES})(?:\([^()]*\))?!?: +"
_TYPE_BY_VERB = {
    "feat": r"add|implement|support|allow|introduc|creat",
    "perf": r"speed|optimi[sz]",
    "refactor": r"refactor|renam|mov|simplif|extract",
    "docs": r"document",
    "chore": r"upgrad|bump",
}
# A sentence that reports on the work, and says nothing of the change.
_STATUS = (
    r"(?i)(all )?(done|finished|ok(ay)?|perfect|great|summary|here('s| is)|let me)\b"
    r"|(all |the |every |both )*(\d+ )?(tests?|checks?|suite|everything)\b.{0,20}\b(pass|green)"
    r"|(fixed|did|changed) (it|that|this)$|(what|changes)\b.{0,12}$"
)
# The words before a reference that close an issue. On GitLab, "issue" may stand between them.
_CLOSES = (
    r"(?i)\b((?:clos|fix|resolv|implement)\w*:?\s+)(?:issues?\s+)?"
    r"(?=(?:[\w./-]*#|GH-)\d|https?://)"
)
_SKIPS_CI = r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]"


class Message(NamedTuple):
    subject: str
    body: str


def compose(words: str, purpose: str, earlier_subjects: Sequence[str]) -> Message:
    """A commit message from the agents' words. If they offer no subject, `purpose` is used."""
    words = without_side_effects(words).strip()
    purpose = one_line(without_side_effects(purpose), 300)
    said = _first_statement(words)
    subject = _in_project_style(said or purpose or "Make the check pass", earlier_subjects)
    subject = without_side_effects(subject)  # dropping markup or adding "fix:" can make a phrase
    first, _, rest = words.partition("\n")
    is_whole = len(subject) <= MAX_LINE_CHARS
    if said and is_whole and _without_markup(first) == said:
        words = rest
    parts = [clip(words.strip(), MAX_BODY_BYTES)]
    if purpose and (said or not is_whole):
        parts.append(f"Goal: {purpose}")
    return Message(_shortened(subject), wrapped("\n\n".join(filter(None, parts))))


def without_side_effects(text: str) -> str:
    """The text without secrets, and without phrases that would close issues or skip CI."""
    text = re.sub(_SKIPS_CI, r"(\1)", plain(mask(text)))
    return re.sub(_CLOSES, r"\1ticket ", re.sub(r"(?im)^skip-checks:", "skip checks:", text))


def wrapped(text: str, width: int = MAX_LINE_CHARS) -> str:
    def fill(line: str) -> str:
        indent = re.match(r" *(?:[-*] )?", line)
        hanging = " " * len(indent[0] if indent else "")
        return textwrap.fill(
            line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )

    return "\n".join(map(fill, text.split("\n")))


def _first_statement(words: str) -> str:
    prose = words[:MAX_BODY_BYTES].partition("```")[0]
    sentences = filter(None, map(_without_markup, re.split(r"\n|(?<=[.!])\s+(?=[A-Z])", prose)))
    for sentence in list(sentences)[:MAX_LEADING_SENTENCES]:
        if " " in sentence and sentence[0] not in "{[" and not re.match(_STATUS, sentence):
            return sentence
    return ""


def _without_markup(line: str) -> str:
    """The line without Markdown's marks, a leading label, or an opening such as "I have"."""
    line = re.sub(r"^(?:#+|[-*>]|\d+\.)\s+", "", line.strip()).replace("**", "")
    line = re.sub(r"(?i)^(?:commit(?: subject| message)?|subject|summary):\s*", "", line)
    line = re.sub(r"^`([^`]+)`$", r"\1", line)
    return re.sub(r"^I(?:'ve| have)? ", "", line).rstrip(".!: ")


def _in_project_style(subject: str, earlier: Sequence[str]) -> str:
    def is_usual(holds: Callable[[str], object]) -> bool:
        return sum(bool(holds(each)) for each in earlier) * 2 > len(earlier)

    own = re.match(_TYPE_PREFIX, subject)
    prefix, text = (own[0], subject[own.end() :]) if own else ("", subject)
    if is_usual(lambda each: re.match(_TYPE_PREFIX, each)):
        kinds = (kind for kind, verbs in _TYPE_BY_VERB.items() if re.match(verbs, text.lower()))
        prefix = prefix or f"{next(kinds, 'fix')}: "
    elif earlier:
        prefix = ""
    if re.match(r"[A-Za-z][a-z]* ", text):  # a word, and not a name from the code
        is_lower = is_usual(lambda each: re.sub(f"^{_TYPE_PREFIX}", "", each)[:1].islower())
        text = (text[0].lower() if is_lower else text[0].upper()) + text[1:]
    return prefix + text.rstrip(".")


def _shortened(subject: str) -> str:
    """A long subject, cut at the end of a clause if there is one near the limit."""
    if len(subject) <= MAX_LINE_CHARS:
        return subject
    clauses = re.finditer(r"[,;:.] | (?:by|so|because|which|instead|—|-) | \(", subject)
    ends = [x.start() for x in clauses if MAX_LINE_CHARS // 3 <= x.start() <= MAX_LINE_CHARS]
    if ends:
        return subject[: ends[-1]]
    return subject[: MAX_LINE_CHARS - 1].rsplit(" ", 1)[0] + "…"
