"""Splits shell text into statements, pipelines, commands and words, without running it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

MAX_NESTING = 60


class Command(NamedTuple):
    """A simple command, or a compound one with the statements inside it."""

    kind: str  # simple | group | if | loop | case | function
    start: int
    end: int
    # Quotes removed, nothing expanded. For a function, its name; for a `for`, variable and values.
    words: list[str]
    assignments: list[str]
    redirects: list[tuple[str, str]]  # operator and target
    conditions: list["Block"]
    bodies: list["Block"]
    substitutions: list["Block"]  # $(...), `...` and <(...)


class Pipeline(NamedTuple):
    commands: list[Command]
    negated: bool
    start: int
    end: int
    then: str  # the && or || that follows it, or ""


class Statement(NamedTuple):
    pipelines: list[Pipeline]
    background: bool


Block = list[Statement]


class Script(NamedTuple):
    statements: Block
    complete: bool  # False if some of the text made no sense and was skipped


@lru_cache(64)  # a loop's commands and scripts are read again in every round
def parse(text: str) -> Script:
    """Read as much of `text` as makes sense. Never raises. Callers must not change the result."""
    parser = _Parser(text)
    return Script(parser.block(), parser.complete)


def pipelines(block: Block) -> Iterator[Pipeline]:
    """Every pipeline at any depth, in the order written."""
    for statement in block:
        for pipeline in statement.pipelines:
            yield pipeline
            for command in pipeline.commands:
                for inner in (*command.substitutions, *command.conditions, *command.bodies):
                    yield from pipelines(inner)


def commands(block: Block) -> Iterator[Command]:
    """Every command at any depth."""
    return (command for pipeline in pipelines(block) for command in pipeline.commands)


def calls(text: str) -> list[list[str]]:
    """The words of every simple command in shell text that has any."""
    found = commands(parse(text).statements)
    return [command.words for command in found if command.kind == "simple" and command.words]


def names_in(text: str) -> Iterator[str]:
    """All in shell text that might name a file, also in `--config=a`, `a::b` and `sh -c 'a b'`."""
    for word in re.findall(r"""(?:"[^"]*"|'[^']*'|[^\s"';&|<>()=:])+""", text):
        bare = re.sub("[\"']", "", word)
        yield from dict.fromkeys([bare, *re.findall(r"(?:\$\{\w+\}|[\w$~./+@-])+", bare)])


# Programs that only start another, with those of their options that take a value.
_LAUNCHERS = {
    "env": "-u -C",
    "exec": "",
    "command": "",
    "time": "-f -o",
    "timeout": "-k -s --signal --kill-after",
    "nice": "-n",
    "nohup": "",
    "stdbuf": "",
    "setsid": "",
    "ionice": "-c -n",
    "flock": "-w -E --timeout --wait",
    "xargs": "-n -P -I -L -d",
    "xvfb-run": "-s -n",
    "cross-env": "",
    "npx": "-p --package",
    "bunx": "",
    "uvx": "--with --from --python -p",
    "uv run": "--with --with-requirements --with-editable --extra --group --only-group --no-group "
    "--python -p --package --project --directory --env-file",
    "poetry run": "",
    "pipenv run": "",
    "pdm run": "",
    "pipx run": "--spec",
    "bundle exec": "",
    "npm exec": "",
    "pnpm exec": "",
    "yarn exec": "",
}


def unwrap(words: Sequence[str]) -> list[str]:
    """The command that really runs: `env X=1 timeout 5 pytest -q` gives `pytest -q`."""
    at = 0
    while at < len(words):
        name = words[at].rpartition("/")[2]
        if name not in _LAUNCHERS:
            name = " ".join(words[at : at + 2])
        if name not in _LAUNCHERS or list(words[at : at + 2]) == ["command", "-v"]:
            break
        at += len(name.split())
        while at < len(words) and re.match(r"-|\w+=|[\d.]+[smhd]?$", words[at]):
            at += 2 if words[at] in _LAUNCHERS[name].split() else 1
        if name == "flock":  # the lock's file comes first, and shell text may follow it
            at += 1
            if list(words[at : at + 1]) in (["-c"], ["--command"]):
                return ["sh", "-c", *words[at + 1 :]]
    return list(words[at:])


def program(command: Command) -> str:
    """The name, without its folder, of the program that a simple command runs."""
    words = unwrap(command.words) if command.kind == "simple" else []
    return words[0].rpartition("/")[2] if words else ""


def diverts_output(command: Command) -> bool:
    """Whether a redirection sends any of a command's output away from stdout and stderr."""
    return any(
        ">" in operator and not re.fullmatch(r"[12]|/dev/std(?:out|err)", target)
        for operator, target in command.redirects
    )


def option_values(args: Sequence[str], options: Sequence[str]) -> list[str]:
    """The values given to any of these options, as `-f x` or as `--file=x`."""
    values = []
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        option, equals, value = arg.partition("=")
        if option in options:
            values.append(value if equals else following)
    return values


def operands(args: Sequence[str], options_with_value: Sequence[str]) -> list[str]:
    """The arguments that are neither options nor the values of these options."""
    pairs = zip(["", *args], args, strict=False)
    return [arg for before, arg in pairs if arg[:1] != "-" and before not in options_with_value]


_BOUNDARY = r"(?=[\s;&|()<>]|\Z)"
_CLOSERS = rf"(?:then|elif|else|fi|do|done|esac|\}}){_BOUNDARY}|\)|;;&?|;&"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL | re.ASCII)


class _Parser:
    def __init__(self, text: str, start: int = 0) -> None:
        self.text = text
        self.at = start
        self.end = start  # of the last token, so before any blank or comment
        self.depth = 0
        self.complete = True
        self.heredocs: list[tuple[str, bool]] = []  # delimiter, and whether tabs may indent it

    def peek(self, pattern: str) -> str:
        match = _compiled(pattern).match(self.text, self.at)
        return match.group() if match else ""

    def take(self, pattern: str) -> str:
        if found := self.peek(pattern):
            self.at = self.end = self.at + len(found)
        return found

    def keyword(self, names: str) -> str:
        self.blanks()
        return self.take(f"(?:{names}){_BOUNDARY}")

    def expect(self, pattern: str) -> None:
        if not self.take(pattern):
            self.complete = False

    def blanks(self) -> None:
        self.at += len(self.peek(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?"))

    def newlines(self) -> None:
        self.blanks()
        while self.peek("\n"):
            self.at += 1
            for delimiter, tabs in self.heredocs:
                while line := self.peek(r"[^\n]*\n?"):
                    self.at += len(line)
                    if line.rstrip("\n").lstrip("\t" if tabs else "") == delimiter:
                        break
            self.heredocs = []
            self.blanks()

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.at, self.complete = len(self.text), False

    def block(self) -> Block:
        self.descend()
        statements = []
        while True:
            self.newlines()
            if self.at >= len(self.text) or (self.depth > 1 and self.peek(_CLOSERS)):
                break
            if self.take(rf"{_CLOSERS}|[;|]|&(?!>)"):
                self.complete = False
                continue
            chain = [self.pipeline()]
            while chain[-1].then:
                self.newlines()
                chain.append(self.pipeline())
            statements.append(Statement(chain, self.take(r"&|;(?![;&])") == "&"))
        self.depth -= 1
        return statements

    def pipeline(self) -> Pipeline:
        start, negated = self.at, False
        while prefix := self.keyword("!|time(?: -p)?"):
            negated ^= prefix == "!"
        stages = [self.command()]
        while self.take(r"\|(?!\|)&?"):
            self.newlines()
            stages.append(self.command())
        return Pipeline(stages, negated, start, stages[-1].end, self.take(r"&&|\|\|"))

    def command(self) -> Command:
        node = Command("simple", self.at, self.at, [], [], [], [], [], [])
        kind = self.compound(node)
        while True:
            self.blanks()
            if operator := self.take(r"\d*(?:<<<|<<-?|<[&>]|>[>&|]|[<>](?!\())|&>>?"):
                self.blanks()
                node.redirects.append((operator, target := self.word(node)))
                if operator.lstrip("0123456789") in ("<<", "<<-"):
                    self.heredocs.append((target, operator.endswith("-")))
            elif kind != "simple" or not self.peek(r"[^\n;&|)]"):
                break
            elif not node.words and self.peek(r"\w+(?:\[[^\]\n]*\])?\+?="):
                node.assignments.append(self.word(node))
            else:
                self.complete &= not self.peek(r"\(")
                node.words.append(self.word(node))
        self.complete &= self.end > node.start
        return node._replace(kind=kind, end=self.end)

    def compound(self, node: Command) -> str:
        """Read a compound command into `node`, if one starts here, and return its kind."""
        if self.peek(r"\(\("):
            node.words.extend(["((", self.balanced(node, "(", ")")])
        elif self.keyword(r"\[\["):
            node.words.append("[[")
            while self.at < len(self.text) and not self.keyword(r"\]\]"):
                node.words.append(self.take(r"[\n;&|()<>]") or self.word(node))
        elif opener := self.take(r"\(") or self.keyword(r"\{"):
            node.bodies.append(self.block())
            self.expect(r"\)" if opener == "(" else r"\}")
            return "group"
        elif self.peek(f"if{_BOUNDARY}"):
            while self.keyword("elif" if node.bodies else "if"):
                node.conditions.append(self.block())
                self.expect("then")
                node.bodies.append(self.block())
            if self.keyword("else"):
                node.bodies.append(self.block())
            self.expect("fi")
            return "if"
        elif opener := self.keyword("while|until|for|select"):
            if opener in ("while", "until"):
                node.conditions.append(self.block())
            else:
                self.loop_header(node)
            self.expect("do")
            node.bodies.append(self.block())
            self.expect("done")
            return "loop"
        elif self.keyword("case"):
            self.case(node)
            return "case"
        elif head := self.take(r"function[ \t]+[\w:.-]+(?:[ \t]*\(\))?|[\w:.-]+[ \t]*\([ \t]*\)"):
            node.words.append(head.partition("(")[0].split()[-1])
            self.newlines()
            self.descend()
            body = self.command()
            alone = Pipeline([body], negated=False, start=body.start, end=body.end, then="")
            node.bodies.append([Statement([alone], background=False)])
            self.depth -= 1
            return "function"
        return "simple"

    def loop_header(self, node: Command) -> None:
        self.blanks()
        node.words.append(self.word(node))  # the variable, or ((...))
        self.newlines()
        if self.keyword("in"):
            while self.take(r"(?:[ \t]|\\\n)+") or self.peek(r"[^\n;&|)<>#]"):
                node.words.extend(filter(None, [self.word(node)]))
        self.take(";")
        self.newlines()

    def case(self, node: Command) -> None:
        self.blanks()
        self.word(node)
        self.newlines()
        self.expect("in")
        self.newlines()
        while not self.keyword("esac"):
            self.take(r"\(")
            while self.take(r"[ \t|]+") or self.peek(r"[^\n;&)<>]"):
                self.word(node)
            if not self.take(r"\)"):
                self.complete = False
                return
            node.bodies.append(self.block())
            self.take(";;&?|;&")
            self.newlines()

    def word(self, node: Command) -> str:
        parts = []
        while True:
            if plain := self.take(r"""[^ \t\n;&|()<>'"\\$`]+"""):
                parts.append(plain)
            elif quoted := self.take(r"'[^']*'|\$'(?:[^'\\]|\\.)*'"):
                parts.append(quoted.removeprefix("$")[1:-1])
            elif self.take('"'):
                while self.peek('[^"]'):
                    parts.append(self.take(r'[^"\\$`]+|\\[^"\\$`\n]') or self.expansion(node))
                self.expect('"')
            elif self.peek(r"\("):  # an array, or a pattern such as @(a|b)
                parts.append(self.balanced(node, "(", ")"))
            elif self.peek(r"[\\$`']|[<>]\("):
                parts.append(self.expansion(node))
            else:
                return "".join(parts)

    def expansion(self, node: Command) -> str:
        """Read an escape, which gives its character, or an expansion, which stays as written."""
        start = self.at
        if escape := self.take(r"\\."):
            return escape[1].strip("\n")
        if self.take(r"\$(?=\(\()"):
            self.balanced(node, "(", ")")
        elif self.take(r"\$(?=\{)"):
            self.balanced(node, "{", "}")
        elif self.take(r"[$<>]\("):
            waiting, self.heredocs = self.heredocs, []
            node.substitutions.append(self.block())
            self.heredocs = waiting
            self.expect(r"\)")
        elif self.take(r"`(?:[^`\\]|\\.)*`"):
            node.substitutions.append(_Parser(self.text[: self.at - 1], start + 1).block())
        elif self.take(r"\$\$|.") in ("'", "`"):
            self.complete = False
        return self.text[start : self.at]

    def balanced(self, node: Command, opener: str, closer: str) -> str:
        start, level = self.at, 0
        self.descend()
        while self.at < len(self.text):
            if self.peek(r"[\\$`]"):
                self.expansion(node)
                continue
            piece = self.take(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\w+|.""")
            level += (piece == opener) - (piece == closer)
            if not level:
                break
        self.depth -= 1
        self.complete &= not level
        return self.text[start : self.at]
