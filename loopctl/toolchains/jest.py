"""Jest."""

import re

from loopctl.toolchains.node import JAVASCRIPT, reads_variable
from loopctl.toolchains.readers.excerpt import without_listing
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.record import Toolchain, words


class Jest(Reader):
    """Jest's default reporter."""

    clues = (b"\nTest Suites: ",)
    has_listener = True

    def reset(self) -> None:
        self.file = self.previous = ""
        self.repeating = False

    @rule("FAIL ", r" ?FAIL ++(.+)")
    def failing_file(self, hit: Hit) -> None:
        self.file = re.sub(r" \(\d.{0,40}\)$", "", hit.group())

    @rule("Summary of all", r"Summary of all failing tests$")
    def recap(self, hit: Hit) -> None:
        self.repeating = True

    @rule("● ", r"  ● (.+)")
    def failure(self, hit: Hit) -> None:
        if self.repeating or hit.group() == "Console":
            return
        if hit.group() == "Test suite failed to run":
            self.tally.add_broken()
        elif (name := f"{self.file.removeprefix('./')} › {hit.group()}") != self.previous:
            self.tally.add_test(name, "failed")  # a test has a heading for each of its errors
            self.previous = name
        self.tally.add_failure(f"{self.file} › {hit.group()}", lambda: without_listing(hit.below()))

    @rule("\nTest Suites: ", r"Test Suites: (.++)\nTests: ++(.++)\nSnapshots: ")
    def summary(self, hit: Hit) -> None:
        suites = counts(hit.group())
        finished = sum(suites.get(word, 0) for word in ("passed", "failed", "skipped"))
        self.tally.complete &= finished >= suites.get("total", 0)
        found = counts(hit.group(2))
        passed, failed = found.get("passed", 0), found.get("failed", 0)
        skipped = sum(found.get(word, 0) for word in ("skipped", "todo", "expected fail"))
        self.end_run(passed=passed, failed=failed, skipped=skipped)
        self.reset()


TOOLCHAINS = [
    Toolchain(
        "jest",
        "runner",
        commands=("jest",),
        reader=Jest,
        languages=(JAVASCRIPT,),
        quiet_when="--reporters|--json|--listTests|--onlyChanged|--changedSince|--passWithNoTests",
        test_names=r".*\.snap",
        settings=words("jest.config.* jest.setup.* setupTests.*"),
        sections={"package.json": ("jest",)},
        set_up_keys=r"setupFiles\w*|global(?:Setup|Teardown)",
        tampering=(reads_variable("JEST_WORKER_ID"), r"\bexpect\.extend\(\s*\{\s*to(?:Be|Equal)\b"),
    )
]
