"""What shell text does with the exit code of each of its commands."""

import re
from collections import defaultdict
from typing import Literal

from loopctl.process import syntax
from loopctl.process.syntax import Block, Command, Pipeline, Statement, program

# A failure either fails the text, or is lost by oversight, or is dealt with on purpose.
Fate = Literal["counts", "dropped", "handled"]

SEARCHES = {"grep", "egrep", "fgrep", "rg", "pgrep"}
STOPPERS = {"kill", "pkill", "killall"}
SHOWS_OUTPUT = {"tee", "head", "tail", "cat", "echo", "printf"}
_QUESTIONS = {"[", "[[", "((", "test", "command", "which", "type", "hash", *SEARCHES}
_SET_UP = {".", "source", "export", "unset", "set", "cd", "rm", "mkdir", "cp", "mv", "ln", "touch"}
_DECLARES = {"export", "local", "readonly"}
_ERREXIT = r" ([-+])(?:\w*e|o errexit)"
_COMPARISONS = {"diff", "cmp", "git", *SEARCHES}
_LEAVES = {"exit", "return", "break", "continue", "false"}
# These two are looked for in the names of a script's functions.
_GIVES_UP = r"(?i)fail|die|error|^err$|abort|fatal|bail|warn|skip"
_JUDGES_LAST_EXIT_CODE = r"(?i)assert|expect|status|result"
_SAYS_SUCCESS = r"(?i)(?<!not )\b(?:ok(?:ay)?|pass(?:e[sd])?|succe\w+|good|fine|correct)\b|[✓✔✅]"
_INTRODUCES_DIFFERENCES = r"(?i)(?:echo|printf) .*\b(?:change[sd]|differences|information)\b"
_TESTS_FILE = r"(?:if )?(?:! )?(?:\[\[?|test) (?:! )?-[efsx] (\S+)"


def within(outer: Fate, inner: Fate) -> Fate:
    """The fate of a command, given that of the script or the call that it is part of."""
    return outer if inner == "counts" or outer == "handled" else inner


def reads_exit_code(statement: str) -> bool:
    """Whether a statement uses `$?` for more than printing it."""
    is_printed = re.fullmatch(r"(echo|printf)[^>|&]*", statement)
    return bool(re.search(r"\$\{?\?", statement)) and not is_printed


def is_tolerated(chain: list[Pipeline], index: int) -> bool:
    """Whether a failure here leads to a `||` that carries on."""
    for at in range(index, len(chain) - 1):
        if chain[at].then == "||":
            handler = chain[at + 1 :]
            return not (_fails(handler) or handler[0].commands[0].words == ["exit"])
    return False


def is_condition(chain: list[Pipeline], index: int) -> bool:
    """Whether the left of an `&&` asks a question, as in `[ -f .env ] && . ./.env`."""
    if chain[index].then != "&&":
        return False
    rest = chain[index + 1 :]
    after = [pipeline.commands[0] for pipeline in rest]
    if _fails(rest[:1]) or program(after[0]) in ("break", "continue"):
        return True
    if all(c.kind == "simple" and not c.words and not c.substitutions for c in after):
        return True
    question = chain[index].commands[-1]
    if re.fullmatch(r"(\[\[?|test) -[nz] \$\{?\w+(:?-)?\}?( \]\]?)?", " ".join(question.words)):
        return True  # whether a variable is set says nothing about the work
    actions = [c for c in after if program(c) not in _QUESTIONS]
    return (
        program(question) in _QUESTIONS
        and program(after[-1]) not in _QUESTIONS
        and all(
            program(c) in {*_SET_UP, *STOPPERS, "exit", "return", "break", "continue"}
            or {"install", "ci", "venv"} & set(c.words[1:4])
            for c in actions
        )
    )


def _fails(pipelines: list[Pipeline]) -> bool:
    """Whether these give up on purpose, as `exit 1` or `{ echo no; false; }` do."""
    return any(
        c.words == ["false"]
        or (program(c) in ("exit", "return") and c.words[1:] not in ([], ["0"]))
        for c in _commands(pipelines)
    )


def _commands(pipelines: list[Pipeline]) -> list[Command]:
    return list(syntax.commands([Statement(pipelines, False)]))


def _acts_on_answer(command: Command) -> bool:
    """Whether a command after `&&` leaves, complains, or keeps the answer for later."""
    name = program(command)
    return (
        name in {*_LEAVES, *_DECLARES, "((", "let"}
        or bool(command.assignments and not command.words)
        or (name in ("echo", "printf") and syntax.diverts_output(command))
        or command.words == ["echo", "yes"]
        or bool(re.search(_GIVES_UP, name))
    )


def _only_shows(chain: list[Pipeline], before: str, after: str) -> bool:
    """Whether this is a `diff` that is there to be read, and is no test."""
    first, last = chain[0].commands[0], chain[0].commands[-1]
    is_diff = program(first) == "diff" and len(chain) == 1
    return is_diff and bool(
        re.match(_INTRODUCES_DIFFERENCES, before)
        or (after and program(last) == "head")
        or {"-y", "--side-by-side"}.intersection(first.words)
        or any(">" in op and file.endswith((".diff", ".patch")) for op, file in first.redirects)
    )


class Fates:
    """The fate of every command of some shell text, when a plain shell runs it."""

    def __init__(self, text: str, statements: Block, is_noted: bool = False) -> None:
        """`is_noted`: the text is the check itself, to which check/script.py adds notes.

        There, only a substitution can lose a failure.
        """
        self._text, self._is_noted = text, is_noted
        self._fates: dict[int, Fate] = {}
        # Of a statement that others follow: `set -e` makes it count, and `set +e` excuses it.
        self._followed: Fate = "counts" if re.match(r"#!.* -\w*e", text) else "dropped"
        commands = list(syntax.commands(statements))
        functions = [c for c in reversed(commands) if c.kind == "function"]
        self._functions = {function.words[0]: function for function in functions}
        self._block(statements, "counts")
        by_program: defaultdict[str, list[Command]] = defaultdict(list)
        for command in commands:
            by_program[program(command)].append(command)
        for function in functions:
            calls = [self.of(call) for call in by_program[function.words[0]]]
            if calls and "handled" not in calls:  # else it may fail on purpose
                self._block(function.bodies[0], "dropped" if "dropped" in calls else "counts")

    def of(self, command: Command) -> Fate:
        return self._fates.get(id(command), "handled")

    def _lost(self) -> Fate:
        return "counts" if self._is_noted else "dropped"

    def _block(
        self, block: Block, fate: Fate, repeats: bool = False, is_asked: bool = False
    ) -> None:
        """`repeats`: it is a loop's body. `is_asked`: it is the condition of an if or a loop."""
        texts = ["", *(source_of(statement, self._text) for statement in block), ""]
        for at, statement in enumerate(block):
            chain = statement.pipelines
            before, written, after = texts[at : at + 3]
            if statement.background or "PIPESTATUS" in after or _only_shows(chain, before, after):
                continue
            is_passed_on = bool(re.fullmatch(r'(?:exit|return) "?\$\?"?', after))
            is_passed_on |= not (after or repeats)
            is_meant = is_asked
            if after and not is_passed_on:
                is_meant |= self._is_examined(written, block[at + 1])
            for index, pipeline in enumerate(chain):
                if is_tolerated(chain, index):
                    continue
                own, around = self._followed, fate
                if is_meant or pipeline.negated or self._is_question(chain, index):
                    own = "handled"
                elif any(each.then == "||" for each in chain[index:]):
                    own = "counts"
                    if fate == "dropped" and "exit" in map(program, _commands(chain[index:])):
                        around = "counts"
                elif is_passed_on:
                    own = "counts"
                elif own == "dropped" or (own == "counts" and pipeline.then):
                    own = self._lost()  # `set -e` spares `a &&`
                self._pipeline(pipeline, fate, within(around, own))

    def _is_examined(self, written: str, following: Statement) -> bool:
        """Whether the next statement looks at the exit code, or for a file that was to be made."""
        after, name = source_of(following, self._text), program(following.pipelines[0].commands[0])
        if function := self._functions.get(name):
            if reads_exit_code(self._text[function.start : function.end]):
                return True
        elif re.search(_JUDGES_LAST_EXIT_CODE, name) and "." not in name:  # from a sourced file
            return True
        file = re.match(_TESTS_FILE, after)
        stem = re.sub(r'.*/|\.\w+\W*$|[";]', "", file[1]) if file else ""
        is_made = stem and re.search(rf"(?<!\w){re.escape(stem)}(?!\w)", written)
        return bool(is_made) or reads_exit_code(after)

    def _is_question(self, chain: list[Pipeline], index: int) -> bool:
        """Whether the left of an `&&` may well fail: in a retry, a probe or a negative test."""
        if chain[index].then != "&&":
            return False
        rest = _commands(chain[index + 1 :])
        if is_condition(chain, index) or any(map(_acts_on_answer, rest)):
            return True
        asked = chain[index].commands[-1]
        function = self._functions.get(program(asked))
        parts = syntax.commands(function.bodies[0]) if function else [asked]
        names = {program(part) for part in parts if part.kind == "simple"}
        consequence = self._text[chain[index + 1].start : chain[-1].end]
        # `grep -q x a && echo found` asks, and `diff a b && echo ok` demands.
        is_demand = program(rest[-1]) in _COMPARISONS or re.search(_SAYS_SUCCESS, consequence)
        return names <= _COMPARISONS and not is_demand

    def _pipeline(self, pipeline: Pipeline, of_block: Fate, fate: Fate) -> None:
        *feeders, last = pipeline.commands
        self._command(last, fate)
        # Output that is searched or counted is what the script goes by, in place of the exit code.
        if feeders and all(program(reader) in SHOWS_OUTPUT for reader in pipeline.commands[1:]):
            is_as_meant = "pipefail" in self._text or self._followed == "handled"
            for feeder in feeders:
                self._command(feeder, fate if is_as_meant else within(of_block, self._lost()))

    def _command(self, command: Command, fate: Fate) -> None:
        self._fates[id(command)] = fate
        name = program(command)
        if name == "set" and (flag := re.search(_ERREXIT, " ".join(command.words))):
            self._followed = "counts" if flag[1] == "-" else "handled"
        if name == "trap" and "ERR" in command.words and self._followed == "dropped":
            self._followed = "handled"
        if command.kind != "function":
            for condition in command.conditions:
                self._block(condition, fate, is_asked=True)
            for body in command.bodies:
                self._block(body, fate, repeats=command.kind == "loop")
        if command.kind == "simple" and (not name or name in {*SHOWS_OUTPUT, *_DECLARES}):
            was_noted, self._is_noted = self._is_noted, False
            for inner in command.substitutions:
                self._block(inner, within(fate, "dropped") if name else fate)
            self._is_noted = was_noted


def source_of(statement: Statement, text: str) -> str:
    return text[statement.pipelines[0].start : statement.pipelines[-1].end]
