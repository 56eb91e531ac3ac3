"""Vitest, and the tests that it finds inside source files."""

import re

from loopctl.toolchains.node import JAVASCRIPT, SCRIPT_SUFFIXES, reads_variable
from loopctl.toolchains.record import InlineTests, Toolchain, words
from loopctl.toolchains.source import Source, replace_spans


def _test_blocks(text: str) -> list[tuple[int, int]]:
    source, blocks = Source(text, JAVASCRIPT), [(0, 0)]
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


TOOLCHAINS = [
    Toolchain(
        "vitest",
        "runner",
        commands=("vitest",),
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
