"""Playwright's test runner."""

from loopctl.toolchains.node import JAVASCRIPT, reads_variable
from loopctl.toolchains.record import Toolchain

TOOLCHAINS = [
    Toolchain(
        "playwright",
        "runner",
        commands=("playwright test",),
        languages=(JAVASCRIPT,),
        quiet_when=r"--reporter[ =](?!list|line|dot)|--list",
        settings=("playwright.config.*",),
        set_up_keys=r"global(?:Setup|Teardown)",
        tampering=(reads_variable("TEST_(?:WORKER|PARALLEL)_INDEX"), r"\bnavigator\.webdriver\b"),
    )
]
