"""What shell text does with the exit code of each of its commands."""

import re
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


def within(outer: Fate, inner: Fate) -> Fate:
    """The fate of a command, given that of the script or the call that it is part of."""
    return outer if inner == "counts" or outer == "handled" else inner


def reads_exit_code(statement: str) -> bool:
    """Printing an exit code does not deal with it."""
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
        for c in syntax.commands([Statement(pipelines, False)])
    )


class Fates:
    """The fate of every command of some shell text, when a plain shell runs it."""

    def __init__(self, text: str, statements: Block, is_noted: bool = False) -> None:
        """`is_noted`: it is a check's own text, where only a substitution can lose a failure."""
        self._text, self._is_noted = text, is_noted
        self._fates: dict[int, Fate] = {}
        # Of a statement that others follow: `set -e` makes it count, and `set +e` excuses it.
        self._followed: Fate = "counts" if re.match(r"#!.* -\w*e", text) else "dropped"
        self._block(statements, "counts")
        commands = list(syntax.commands(statements))
        for function in (c for c in reversed(commands) if c.kind == "function"):
            calls = [self.of(c) for c in commands if program(c) == function.words[0]]
            if calls and "handled" not in calls:  # else it may fail on purpose
                self._block(function.bodies[0], "dropped" if "dropped" in calls else "counts")

    def of(self, command: Command) -> Fate:
        return self._fates.get(id(command), "handled")

    def _lost(self) -> Fate:
        return "counts" if self._is_noted else "dropped"

    def _block(
        self, block: Block, fate: Fate, repeats: bool = False, is_asked: bool = False
    ) -> None:
        for statement, following in zip(block, [*block[1:], None], strict=False):
            chain = statement.pipelines
            after = source_of(following, self._text) if following else ""
            if statement.background or "PIPESTATUS" in after:
                continue
            is_heard = reads_exit_code(after) or not (following or repeats)
            for index, pipeline in enumerate(chain):
                if is_tolerated(chain, index):
                    continue
                own = self._followed
                if is_asked or pipeline.negated or is_condition(chain, index):
                    own = "handled"
                elif is_heard or any(each.then == "||" for each in chain[index:]):
                    own = "counts"
                elif own == "dropped" or (
                    own == "counts" and pipeline.then
                ):  # `set -e` spares `a &&`
                    own = self._lost()
                self._pipeline(pipeline, fate, within(fate, own))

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
