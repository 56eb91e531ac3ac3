"""Bats, the test runner for shell scripts, with its TAP and pretty formatters."""

import re

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome
from loopctl.toolchains.record import Toolchain, suggest_by_file
from loopctl.toolchains.shell import SHELL

# What bats reports as a test when a file did not load or a hook failed.
_NOT_A_TEST = r"(?:setup|teardown)_(?:file|suite)(?: failed)?|bats-gather-tests"
_NOTES = r"(?: in \d+ms| \[\d+\])?(?: # (?:skip|SKIP|timeout after).*| \(skipped(?:: .*)?\))?$"


class Bats(Reader):
    """Reads bats. Unlike other TAP output, it has its plan first and no dash before a name."""

    clues = (b"\n1..", b".bats\n")

    def reset(self) -> None:
        self.planned = 0

    @rule("\n1..", r"1\.\.(\d{1,9})(?=\n(?!# tests )(?:#.*+\n){0,50}+(?:not )?ok 1 (?!- ))")
    def plan(self, hit: Hit) -> None:
        self.finish()
        self.planned = hit.number()

    @rule("\n1..0\n", r"1\.\.0(?=\n(?!# tests ))")
    def empty_plan(self, hit: Hit) -> None:
        self.finish()
        self.end_run()

    @rule("ok ", r"(not )?ok \d++ (?!- )(.*)")
    def tap_result(self, hit: Hit) -> None:
        outcome: Outcome = "failed" if hit.group() else "passed"
        if re.search(r" # (?:skip|SKIP)(?: |$)", hit.group(2)):
            outcome = "skipped"
        self.add_result(hit, hit.group(2), outcome)

    @rule(".bats\n", r"   \S.{0,500}?\d/(\d{1,9}) (✓|✗|-) (.*)")
    def pretty_result(self, hit: Hit) -> None:
        outcomes: dict[str, Outcome] = {"✓": "passed", "✗": "failed", "-": "skipped"}
        self.planned = hit.number()
        self.add_result(hit, hit.group(3), outcomes[hit.group(2)])

    def add_result(self, hit: Hit, title: str, outcome: Outcome) -> None:
        name = re.sub(_NOTES, "", title, count=1)
        if self.planned and outcome == "failed" and re.fullmatch(_NOT_A_TEST, name):
            self.tally.add_broken()
        elif len(self.tally.tests) < self.planned:
            self.tally.add_test(name, outcome)
        else:  # another program's line
            return
        if outcome == "failed":
            self.tally.add_failure(name, lambda: _error(hit.below()))

    def finish(self) -> None:
        if self.planned:
            self.tally.complete &= len(self.tally.tests) == self.planned
            self.end_listed_run()
            self.reset()


def _error(below: str) -> str:
    comments = re.split(r"\n(?![# ])", below, maxsplit=1)[0]
    return first_error(re.sub(r"\n(?:#|  message: \|)", "\n", comments))


TOOLCHAINS = [
    Toolchain(
        "bats",
        "runner",
        commands=("bats",),
        reader=Bats,
        languages=(SHELL,),
        quiet_when=r"(?:^| )(?:-c|--count|-F|--formatter)\b",
        test_names=r".*\.bats|(?:setup_suite|test_helper)\.bash",
        runs_whole_folders=True,
        tampering=(r"""^[^#\n]*\$\{?BATS_(?:TEST|VERSION|RUN|ROOT|SUITE)""",),
        suggest=suggest_by_file({"test/*.bats": "bats test", "tests/*.bats": "bats tests"}),
    )
]
