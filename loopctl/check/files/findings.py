"""What following a command found. Paths are relative to the project's root."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from loopctl import toolchains
from loopctl.check.files.sections import Key
from loopctl.process.syntax import Block
from loopctl.toolchains import Toolchain


class JudgingCall(NamedTuple):
    """A call of a linter, a compiler, a runner, a comparison or a judging script."""

    words: tuple[str, ...]  # as they are written
    tool: Toolchain | None
    outputs: tuple[str, ...]  # the files and variables that take what it prints


class CommandTrace(msgspec.Struct):
    tools: set[str] = set()  # the names of the toolchains that it starts
    runs_code: bool = False  # it may run the project's code, and so any test
    runs_unknown: bool = False  # it starts a program that could not be followed
    runner_starts: list[str] = []  # the toolchain of each command that starts a test runner
    unknown_starts: int = 0  # how many commands may start one without our knowing
    may_repeat: bool = False  # one of those commands may run more than once
    lints_after_tests: bool = False  # so a failing test may keep it from getting to a linter
    shows_report: bool = False  # a pass is sure to start a runner whose report reaches the log
    hides_report: bool = False  # it starts a runner whose report may not

    # The dictionaries are sets that keep the order of discovery.
    check_scripts: dict[str, None] = {}  # and settings named by options
    expectations: dict[str, None] = {}  # expected output, and its input
    makefiles: set[str] = set()
    reserved: set[str] = set()  # absent, but would be read if they appeared
    package_scripts: dict[str, list[Key]] = {}
    outside: list[Path] = []  # scripts beyond the root

    scripts: dict[str, None] = {}  # all that it would run, judge or not
    built: set[str] = set()  # compiled programs, which it may build anew
    # Where Python looks first for a module.
    import_folders: set[str] = msgspec.field(default_factory=lambda: {"", "src"})
    texts: list[str] = []  # the commands and judges that were read
    shell: list[Block] = []  # those of them that are shell

    linter_calls: list[JudgingCall] = []
    runner_calls: list[JudgingCall] = []
    dropped: list[JudgingCall] = []  # a script loses their exit codes
    handled: list[JudgingCall] = []  # a script deals with their failure, or goes by their output
    may_excuse_linter: bool = False  # something that is not shell starts one

    @property
    def drops_reported_errors(self) -> bool:
        """Whether errors in a passing check's output can only be from a dropped call."""

        def reports_errors(call: JudgingCall) -> bool:
            return bool(call.tool and call.tool.kind in ("linter", "compiler"))

        is_excused = self.may_excuse_linter or any(map(reports_errors, self.handled))
        return not is_excused and any(map(reports_errors, self.dropped))

    def started(self) -> list[Toolchain]:
        return [tool for tool in toolchains.known() if tool.name in self.tools]

    def with_settings(self) -> list[Toolchain]:
        """The toolchains whose settings are part of the check.

        Project code may start any runner.
        """
        return [
            tool
            for tool in toolchains.known()
            if tool.name in self.tools
            or tool.name == "python"
            or (self.runs_code and tool.kind in ("runner", "coverage"))
        ]

    def likely(self) -> list[Toolchain]:
        """The toolchains that it starts; and every runner, if it runs code through no known one."""
        knows_runner = any(tool.kind == "runner" for tool in self.started())
        return self.with_settings() if self.runs_unknown and not knows_runner else self.started()
