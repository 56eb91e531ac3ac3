"""Walks through shell text, keeping track of the folder, the variables and where output goes."""

import fnmatch
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopctl.check.files import roles
from loopctl.check.files.findings import CommandTrace, JudgingCall
from loopctl.check.files.paths import MAX_SCRIPT_CHARACTERS, CommandPaths
from loopctl.check.files.tree import OriginalTree
from loopctl.process import syntax
from loopctl.process.exit_codes import SHOWS_OUTPUT, Fate, Fates, within
from loopctl.toolchains import Toolchain

MAX_DEPTH = 60  # commands and scripts inside one another
MAX_LOOP_FILES = 200  # followed in `for f in checks/*.sh`
_TIDIES = {"tee", "rm", "mkdir", "touch"}
_ASKS_NO_VERDICT = {"--exit-zero", "--fix", "--write", "--help", "--version", "-version", "-V"}
_CHORES = {"install", "combine", "erase", "clean", "start", "stop", "kill"}  # as a last word


class CommandPlace(NamedTuple):
    """Where a command stands. Paths are relative to the root."""

    cwd: str = ""
    script: str = ""  # the file that it is written in
    compared: bool = False  # its output is compared with something, so it is what gets judged
    hidden: bool = False  # its output may not reach the log
    tailed: bool = False  # but the end of it does
    optional: bool = False  # the check can pass without running it
    depth: int = 0
    fate: Fate = "counts"  # of its exit code
    words: tuple[str, ...] = ()  # the command as it is written, with any launcher
    outputs: tuple[str, ...] = ()  # the files and variables that take what it prints
    silenced: bool = False  # its errors go to /dev/null

    @property
    def shows_end(self) -> bool:
        """Whether the last lines that it prints reach the log."""
        return self.tailed or not self.hidden


class _ShellText(NamedTuple):
    text: str
    fates: Fates
    fate: Fate  # of the whole text's exit code


class ShellWalk(ABC):
    def __init__(self, paths: CommandPaths, tree: OriginalTree) -> None:
        self.paths = paths
        self.tree = tree
        self.found = CommandTrace(outside=paths.outside)
        self.assigned_in: dict[str, str] = {}  # the script that gave each variable its value
        self._written: set[str] = set()
        self._seen: set[tuple[str, ...]] = set()

    @abstractmethod
    def call(self, command: Sequence[str], scope: CommandPlace) -> None:
        """Follow a program and its arguments, in which the known variables are filled in."""

    def first_visit(self, *key: str) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        self.found.may_repeat |= not is_new and key[0] != "expectation"
        return is_new

    def shell(self, text: str, scope: CommandPlace) -> None:
        if scope.depth < MAX_DEPTH:
            self.found.texts.append(text)
            block = syntax.parse(text[:MAX_SCRIPT_CHARACTERS]).statements
            self.found.shell.append(block)
            source = _ShellText(text, Fates(text, block, is_noted=not scope.depth), scope.fate)
            self.block(block, scope._replace(depth=scope.depth + 1), source)

    def judging_call(self, scope: CommandPlace, tool: Toolchain | None = None) -> None:
        """Note that the command at this place fails if the work is wrong."""
        found, call = self.found, JudgingCall(scope.words, tool, scope.outputs)
        is_linter = bool(tool and tool.kind == "linter")
        if scope.words and tool and tool.kind != "compiler":
            (found.linter_calls if is_linter else found.runner_calls).append(call)
        if not scope.words:
            found.may_excuse_linter |= is_linter
        elif scope.words[-1] in _CHORES:
            return
        elif scope.fate == "handled" or self._asks_no_verdict(call):
            found.handled.append(call)
        elif scope.fate == "dropped":
            found.dropped.append(call)
        elif tool:  # a second try has the last word
            self._excuse([earlier for earlier in found.dropped if earlier.words == call.words])

    def _asks_no_verdict(self, call: JudgingCall) -> bool:
        """An option may say so. And a `diff` may only show what the script has already learnt."""
        files = syntax.operands(call.words[1:], ())
        is_known = call.words[0] == "diff" and any(
            earlier.words[0] in ("diff", "cmp") and syntax.operands(earlier.words[1:], ()) == files
            for earlier in self.found.handled
        )
        # `$@` is a target of make's, for another rule to read.
        return is_known or "$@" in call.outputs or bool(_ASKS_NO_VERDICT.intersection(call.words))

    def _excuse(self, calls: list[JudgingCall]) -> None:
        self.found.dropped = [call for call in self.found.dropped if call not in calls]
        self.found.handled += calls

    def _excuse_those_read_by(
        self, command: syntax.Command, scope: CommandPlace, text: str
    ) -> None:
        """A script that goes on to examine a program's output has no use for its exit code."""
        name = syntax.program(command)
        if name in _TIDIES or (name in SHOWS_OUTPUT and scope.fate != "handled"):
            return
        inputs = [target for operator, target in command.redirects if "<" in operator]
        if command.kind == "case":
            inputs.append(text[command.start : command.end].partition(" in")[0])
        for operator, delimiter in command.redirects:
            if operator in ("<<", "<<-"):
                inputs.append(text[command.end :].partition(f"{delimiter}\n")[0])
        read = re.sub(r"\$\{#?(\w+)\}?", r"$\1", " ".join([*command.words, *inputs]))
        names = {*re.findall(r"[\w.*$-]+", read), *re.findall(r"\$\w+", read)}
        globs = [name for name in names if "*" in name and name.strip("*$")]

        def is_read(output: str) -> bool:
            name = re.sub(r".*/|[{}]", "", output)
            return name in names or any(fnmatch.fnmatchcase(name, glob) for glob in globs)

        self._excuse([call for call in self.found.dropped if any(map(is_read, call.outputs))])

    def block(self, block: syntax.Block, scope: CommandPlace, source: _ShellText) -> str:
        """Follow some statements, and return the folder that they end in."""
        for statement in block:
            optional = scope.optional
            for pipeline in statement.pipelines:
                programs = [syntax.program(command) for command in pipeline.commands]
                # What a test runs is what it tests.
                compared = programs[-1] in ("diff", "cmp", "grep") or self.tree.is_test(
                    scope.script
                )
                for at, command in enumerate(pipeline.commands):
                    filters = set(programs[at + 1 :]) - {"tee", "cat"}
                    diverted = any(map(syntax.diverts_output, pipeline.commands[at:]))
                    hidden = scope.hidden or statement.background or syntax.diverts_output(command)
                    own = scope._replace(
                        compared=compared,
                        hidden=hidden or bool(filters),
                        tailed=filters == {"tail"} and not (hidden or diverted),
                        optional=optional,
                        fate=within(source.fate, source.fates.of(command)),
                        outputs=(*scope.outputs, *_outputs(pipeline.commands[at:])),
                        silenced=_silences_errors(command),
                    )
                    if self.found.dropped:
                        self._excuse_those_read_by(command, own, source.text)
                    scope = scope._replace(cwd=self.command(command, own, source))
                    if command.words == ["exec"]:
                        scope = scope._replace(hidden=own.hidden, outputs=own.outputs)
                optional |= pipeline.then == "||"
            if any(call.words == ["exit", "0"] for call in syntax.commands([statement])):
                scope = scope._replace(optional=True)
        return scope.cwd

    def command(self, command: syntax.Command, scope: CommandPlace, source: _ShellText) -> str:
        for inner in command.substitutions:
            self.block(inner, scope._replace(hidden=True), source)
        for inner in command.conditions:
            self.block(inner, scope, source)
        if command.kind == "simple":
            return self.simple(command, scope)
        is_group = command.kind == "group"
        inside = scope._replace(optional=scope.optional or not is_group)
        for file in self.loop_files(command, scope):
            self.paths.variables[command.words[0]] = str(self.paths.root / file)
            self.block(command.bodies[0], inside, source)
        ends = [self.block(inner, inside, source) for inner in command.bodies]
        return ends[0] if is_group and source.text.startswith("{", command.start) else scope.cwd

    def loop_files(self, command: syntax.Command, scope: CommandPlace) -> list[str]:
        values = command.words[1:] if command.kind == "loop" else []
        globs = [self.paths.path(self.expand(value, scope), scope.cwd) for value in values]
        files = sorted(file for glob in globs for file in fnmatch.filter(self.tree.files, glob))
        return [file for file in files[:MAX_LOOP_FILES] if self.first_visit(file, *command.words)]

    def expand(self, word: str, scope: CommandPlace) -> str:
        return self.paths.expand(word, scope.cwd, scope.script)

    def simple(self, command: syntax.Command, scope: CommandPlace) -> str:
        args = [self.expand(word, scope) for word in command.words]
        if args and re.fullmatch(r"\$\{?\w+\}?", command.words[0]) and not args[0].startswith("/"):
            args[:1] = args[0].split()  # RUN="python -m pytest"
        declared = args[1:] if args[:1] in (["export"], ["local"], ["readonly"]) else []
        for assignment in (*command.assignments, *declared):
            name, _, value = assignment.partition("=")
            self.paths.variables[name] = self.expand(value, scope)
            self.assigned_in[name] = scope.script
        feeds_program = scope.compared and syntax.program(command) not in roles.UTILITIES
        for operator, target in command.redirects:
            path = self.paths.path(self.expand(target, scope), scope.cwd)
            if ">" in operator:
                self._written.add(path)
            elif operator == "<" and (feeds_program or roles.is_expectation(path)):
                self.expectation(path)
        self.found.may_repeat |= "xargs" in args
        if args[:1] in (["cd"], ["pushd"]):
            return self.paths.path(args[-1], scope.cwd) if "$" not in args[-1] else scope.cwd
        if args[:1] == ["popd"]:
            return ""
        if args[:2] == ["pdm", "run"]:
            self.found.tools.add("pdm")
        self.call(args, scope._replace(words=self._as_started(command.words, scope)))
        return scope.cwd

    def _as_started(self, words: Sequence[str], scope: CommandPlace) -> tuple[str, ...]:
        """A command's words from the program on, whose name is filled in if it is a variable."""
        words = words[1:] if words and words[0] in ("exec", "command") else words
        return (*self.expand(words[0], scope).split(), *words[1:]) if words else ()

    def comparison(self, args: Sequence[str], cwd: str) -> None:
        """What fresh output is compared with is the expectation, whatever its name."""
        paths = [self.paths.path(arg, cwd) for arg in args if arg == "-" or not arg.startswith("-")]
        kept = [path for path in paths if path in self.tree.files and path not in self._written]
        # In `echo 42 | diff - answer.txt` no program ran, so the file is what gets judged.
        is_literal = not self.found.runs_code and any(a == "-" or "<(" in a for a in args)
        if len(kept) == 1 and not is_literal and not any(map(roles.is_expectation, paths)):
            self.expectation(kept[0])
        # A name that is made from another, as in `${input%.in}.out`, stands for all of its kind.
        made = (path for path in paths if "$" in path and path not in self._written)
        globs = (re.sub(r"\$(?:.*[})]|\w+)(?=\.\w+$)", "*", path) for path in made)
        kinds = list(filter(None, (fnmatch.filter(self.tree.files, glob) for glob in globs)))
        if len(kinds) == 1 and not (kept or is_literal):
            for file in kinds[0]:
                self.expectation(file)

    def expectation(self, path: str) -> None:
        if path and path not in self._written and self.first_visit("expectation", path):
            files = [path] if path in self.tree.files else self.tree.under(path)
            data = (file for file in files if not file.endswith(roles.CODE_SUFFIXES))
            self.found.expectations.update(dict.fromkeys(data))


def runs_in_container(words: Sequence[str]) -> bool:
    """Whether a command runs the rest of its words in a container, and shows their output."""
    is_engine = re.search(r"(?:^|/)(?:docker|podman|nerdctl)(?:-compose)?$", words[0])
    return bool(is_engine and {"run", "exec"}.intersection(words) and "-d" not in words)


def _silences_errors(command: syntax.Command) -> bool:
    discarded = {operator for operator, target in command.redirects if target == "/dev/null"}
    return bool(discarded & {"2>", "&>"} or (discarded and ("2>&", "1") in command.redirects))


def _outputs(stages: Sequence[syntax.Command]) -> Iterator[str]:
    """The files, and the variables as `$name`, in which the end of a pipeline keeps its output."""
    for command in stages:
        name = syntax.program(command)
        files = [target for operator, target in command.redirects if ">" in operator]
        files += syntax.operands(command.words[1:], ()) if name == "tee" else []
        files += syntax.option_values(command.words, ("--output", "--output-file"))
        yield from (file for file in files if not re.fullmatch(r"\d|/dev/\w+", file))
        if command.substitutions:
            assigned = (
                re.match(r"(\w+)=", word) for word in (*command.assignments, *command.words)
            )
            yield from (f"${found[1]}" for found in assigned if found)
