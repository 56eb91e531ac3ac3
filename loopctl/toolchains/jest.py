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
        finished = suites["passed"] + suites["failed"] + suites["skipped"]
        self.tally.complete &= finished >= suites["total"]
        found = counts(hit.group(2))
        skipped = found["skipped"] + found["todo"] + found["expected fail"]
        self.end_run(passed=found["passed"], failed=found["failed"], skipped=skipped)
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
