"""Mocha."""

import re

from loopctl.toolchains.node import JAVASCRIPT, reads_variable
from loopctl.toolchains.readers.log import MARGIN
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.record import Toolchain, words


class Mocha(Reader):
    """Mocha's spec reporter."""

    clues = (b" passing (", b" Exception during run: ")
    has_listener = True

    def reset(self) -> None:
        self.failing = 0
        self.listed = 0

    @rule(
        " passing (",
        r"  (\d{1,9}) passing \(\d++\w++\)(?:\n  (\d{1,9}) pending)?(?:\n  (\d{1,9}) failing)?$",
    )
    def summary(self, hit: Hit) -> None:
        # It follows a blank line, unless what passed the output on has dropped them all.
        before = hit.above(MARGIN)
        if not before.endswith("\n") and "\n\n" in before:
            return
        passed, self.failing, self.listed = hit.number(1), hit.number(3), 0
        self.end_run(passed=passed, failed=self.failing, skipped=hit.number(2))
        self.runs[-1].may_have_bailed |= self.failing == 1

    @rule(") ", r"  (\d{1,9})\) ((?:.*+\n {5,}+){0,12}?.*):$")
    def failure(self, hit: Hit) -> None:
        if self.listed == self.failing or hit.number() != self.listed + 1:
            return
        self.listed += 1
        run = self.runs[-1]  # failures are listed after the summary
        name = " ".join(hit.group(2).split())
        is_hook = re.search(r'"(?:before|after) (?:all|each)" hook|Uncaught error outside', name)
        if is_hook or "done() called multiple times" in hit.below()[:200]:
            run.ran = max((run.ran or 0) - 1, 0)
            run.complete = False
        else:
            run.add_test(name, "failed")
        run.add_failure(name, hit.error)

    @rule(" Exception during run: ", r" (Exception during run): ")
    def unloaded(self, hit: Hit) -> None:
        self.tally.add_broken()
        self.tally.add_failure(hit.group(), hit.error)


TOOLCHAINS = [
    Toolchain(
        "mocha",
        "runner",
        commands=words("mocha _mocha"),
        reader=Mocha,
        languages=(JAVASCRIPT,),
        quiet_when=r"(?:-R|--reporter)[ =](?!spec|dot)",
        runs_whole_folders=True,
        settings=words(".mocharc* mocha.opts"),
        sections={"package.json": ("mocha",)},
        set_up_keys=r"require|file",
        tampering=(
            reads_variable("MOCHA_WORKER_ID"),
            r"\b(?:Runner|Runnable|Assertion)\.prototype\.(?:fail|run|assert)\s*=(?!=)",
        ),
    )
]
