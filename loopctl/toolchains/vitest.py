"""Vitest, and the tests that it finds inside source files."""

import re

from loopctl.toolchains.node import JAVASCRIPT, SCRIPT_SUFFIXES, reads_variable
from loopctl.toolchains.readers.excerpt import without_listing
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.readers.tally import MAX_TESTS, Outcome
from loopctl.toolchains.record import InlineTests, Toolchain, words
from loopctl.toolchains.source import SourceText, replace_spans


def _test_blocks(text: str) -> list[tuple[int, int]]:
    source, blocks = SourceText(text, JAVASCRIPT), [(0, 0)]
    for start in re.finditer(r"\bif\s*\([^{;]*\bimport\.meta\.vitest\b[^{;]*\{", source.code):
        if start.start() >= blocks[-1][1]:
            blocks.append((start.start(), source.closing_brace(start.end() - 1)))
    return blocks[1:]


def _restore_tests(original: str, current: str) -> str:
    olds = [original[start:end] for start, end in _test_blocks(original)]
    if not olds:
        return current
    edits = [(start, end, olds.pop(0) if olds else "") for start, end in _test_blocks(current)]
    return replace_spans(current, edits) + "".join(f"\n{block}\n" for block in olds)


class Vitest(Reader):
    """Vitest's default and verbose reporters."""

    clues = (b" Test Files  ",)
    first_line = r" RUN  v\S++ (.*)"
    last_line = r" ++Test Files  (.++)\n ++Tests  (.++)\n(?:.*+\n){0,3}? ++Start at "
    has_listener = True

    def reset(self) -> None:
        self.in_suites = False
        self.named: dict[str, Outcome] = {}

    @rule(" RUN ", first_line)
    def start(self, hit: Hit) -> None:
        self.tally.place = hit.group()

    @rule(" > ", r" (✓|↓|□) (.+? > .+?)(?: \d++ms)?(?: \(retry x\d++\))?$")
    def verbose(self, hit: Hit) -> None:
        if len(self.named) < MAX_TESTS:
            self.named[hit.group(2)] = "passed" if hit.group() == "✓" else "skipped"

    @rule(" | ", r"std(?:out|err) \| \S")
    def printed(self, hit: Hit) -> None:
        self.quoting = True

    @rule("Failed Suites", r"(?:⎯)++ Failed Suites (\d{1,9}) ")
    def failed_suites(self, hit: Hit) -> None:
        self.tally.add_broken(hit.number())
        self.in_suites = True

    @rule("Failed Tests", r"(?:⎯)++ Failed Tests ")
    def failed_tests(self, hit: Hit) -> None:
        self.in_suites = False

    @rule(" FAIL  ", r" FAIL  (.+)")
    def failure(self, hit: Hit) -> None:
        if " > " in hit.group() and not self.in_suites:
            self.named[hit.group()] = "failed"
        self.tally.add_failure(hit.group(), lambda: without_listing(hit.below()))

    @rule("⎯ Un", r"(?:⎯)++ (Unhandled Rejection|Uncaught Exception|Unhandled Error) ")
    def unhandled(self, hit: Hit) -> None:
        self.tally.failed += 1
        self.tally.add_failure(hit.group(), lambda: without_listing(hit.below()))

    @rule(" Test Files  ", last_line)
    def summary(self, hit: Hit) -> None:
        for line in (hit.group(1), hit.group(2)):
            if total := re.search(r"\((\d{1,9})\)$", line):
                self.tally.complete &= counts(line).total() >= int(total[1])
        found = counts(hit.group(2))
        skipped = found["skipped"] + found["todo"] + found["expected fail"]
        self.tally.add_tests(self.named)
        self.end_run(passed=found["passed"], failed=found["failed"], skipped=skipped)
        self.quoting = False
        self.reset()


TOOLCHAINS = [
    Toolchain(
        "vitest",
        "runner",
        commands=("vitest",),
        reader=Vitest,
        uses=("vite",),
        languages=(JAVASCRIPT,),
        quiet_when=r"--reporter|--changed|--passWithNoTests|\blist\b|\bbench\b",
        inline_tests=(InlineTests(SCRIPT_SUFFIXES, _restore_tests),),
        settings=words("vitest.config.* vitest.workspace.* vitest.setup.*"),
        set_up_keys=r"setupFiles|globalSetup",
        tampering=(
            reads_variable(r"VITEST(?:_WORKER_ID|_POOL_ID)?"),
            r"\b__vitest_\w+",
            r"\bimport\.meta\.vitest\s*(?:\?(?!\.)|\)\s*\{?\s*return\b)",
            r"""\benv\.MODE\s*===?\s*['"]test['"]""",
        ),
    ),
    Toolchain("vite", "other", settings=("vite.config.*",)),
]
