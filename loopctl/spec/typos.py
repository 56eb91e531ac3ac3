"""Text that YAML would read differently from what its author meant, and what to say about it."""

import re
from itertools import pairwise
from unicodedata import name

from loopctl.spec.model import SECTIONS, Spec
from loopctl.spec.units import quoted

KEYS = set(Spec.__struct_fields__).union(
    *(section.__struct_fields__ for section in SECTIONS.values())
)
_LIST_KEYS = {"protect", "tools", "write", "pass_env", "urls", "on", "agents"}
_CURLY_QUOTES = "“”‘’„«»"
_SHELL_QUOTED = r"""(?s)\\.|'[^']*+'|"(?:\\.|[^"\\])*+\""""


def field_name(key: str) -> str:
    """The usual spelling of `Max-Rounds`, `max rounds` or `maxRounds`."""
    return re.sub(r"[-\s]+|(?<=[a-z])(?=[A-Z])", "_", key.strip()).lower()


def split_line(line: str) -> tuple[str, str]:
    """Split a line into what comes before its value (indent, dashes and key), and the value."""
    lead = re.match(r"[ \t]*(?:- +)*(?:[\w./*-]+ *:[ \t]+)?", line)
    end = lead.end() if lead else 0
    return line[:end], line[end:].rstrip()


def quote_it(line: str) -> tuple[str, str]:
    """Advice on a line whose value YAML cannot take as text, and the line with that mended."""
    lead, value = split_line(line)
    value = re.split(r"(?<=\s\s)# ", value)[0].rstrip()
    mended = lead + "'" + value.replace("'", "''") + "'"
    example = f": {mended.strip()}" if len(mended) < 200 else ""
    if value.startswith("[") and field_name(lead.strip("-: \t")) in _LIST_KEYS:
        return "close the list with ], and if an item has any of * ! & : [ {, quote it", mended
    if value.startswith("{") and re.match(r"\{ *\w+:", value):
        return "close the mapping with }, and if a value has any of * ! & : [ {, quote it", mended
    if re.fullmatch(r"""'[^']*|"[^"]*""", value):
        return "the quote is not closed: close it, or if it is part of the text, quote it", mended
    if re.fullmatch(r'"[^"]*\\[^"]*"', value):
        return "in double quotes a backslash starts an escape: quote it with single quotes", mended
    return f"YAML would not read this value as typed, so quote it{example}", mended


def bad_colon(line: str) -> tuple[str, str] | None:
    """Advice on `goal:x`, `goal = x` or a full-width colon, and the line with that mended."""
    match = re.match(r"( *(?:- +)?)([\w-]+) *(：|:(?=[^ \t])|(?<= )=)\s*(.*)", line)
    if not match or field_name(match[2]) not in KEYS:
        return None
    found = "a full-width colon" if match[3] == "：" else quoted(line[match.start(3) :][:2])
    advice = f"{match[2]} is followed by {found}; did you mean '{match[2]}: ', with a plain space?"
    return advice, f"{match[1]}{match[2]}: {match[4]}"


def comment_cuts(value: str, rest: str, kind: str) -> bool:
    """Whether a `#` in `rest` cut an unquoted value short, where it was meant as text."""
    comment = rest.lstrip()
    if not comment.startswith("#") or kind == "setting":
        return False
    if kind == "command":
        return bool(re.match(r"#\d", comment) or re.search("['\"]", _outside_quotes(value)))
    if re.match(r"#[^\s#]", comment) or re.match(r" # \d", rest):
        return True
    return bool(value.count('"') % 2 or value.count("`") % 2 or value.count("(") > value.count(")"))


def joins_commands(lines: list[str]) -> bool:
    """Whether folding these lines into one could make a command the arguments of another."""
    lines = [line.strip() for line in lines]
    for above, below in pairwise(lines):
        continued = above.endswith(("&&", "|", ";")) or re.match(r"-\S|&&|\|", below)
        # After folding, a backslash escapes a space, and a comment swallows the next line.
        if above and below and (not continued or re.search(r"\\$|(?:^|\s)#", above)):
            return True
    return False


def word_processed(value: str, kind: str) -> str | None:
    """Advice on curly quotes and other typographic characters, where only plain ones work."""
    if kind == "command":
        found = re.search(rf"[{_CURLY_QUOTES}\xa0\u200b\u3000]|(?<= )[–—]", _outside_quotes(value))
    else:
        found = re.match(rf"[{_CURLY_QUOTES}](?=.*[{_CURLY_QUOTES}]$)", value)
    if not found or kind == "prose":
        return None
    return (
        f"has a typographic character ({name(found[0]).lower()}): "
        "use a straight quote, plain space or hyphen, or put it inside straight quotes"
    )


def _outside_quotes(command: str) -> str:
    """The command with each quoted part replaced by `x`. An unclosed quote stays."""
    return re.sub(_SHELL_QUOTED + r"""|(?P<open>['"]).*""", lambda m: m["open"] or "x", command)
