"""go test and cargo test."""

import re

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.log import MARGIN
from loopctl.toolchains.readers.tally import Hit, Reader, rule


class Go(Reader):
    """Without -v, go lists no passing test, so a whole package stands for one test that ran.

    Subtests count as failures, since fixing one row of a table is progress, but not as tests run.
    """

    clues = (b"\nok  \t", b"\nFAIL\t")

    def reset(self) -> None:
        self.verbose = False
        self.passed = self.skipped = self.failed = self.failed_leaves = 0
        self.previous = ""

    @rule("\n=== RUN ", r"=== RUN ++[^/\n]++$")
    def started(self, hit: Hit) -> None:
        self.verbose = True

    @rule("\n--- PASS: ", r"--- PASS: ")
    def test_passed(self, hit: Hit) -> None:
        self.passed += 1

    @rule("\n--- SKIP: ", r"--- SKIP: ")
    def test_skipped(self, hit: Hit) -> None:
        self.skipped += 1

    @rule("--- FAIL: ", r"( *+)--- FAIL: (\S++) \(.*")
    def test_failed(self, hit: Hit) -> None:
        name = hit.group(2)
        if hit.group() and "/" not in name:  # logged by a test
            return
        self.failed += not hit.group()
        self.failed_leaves += not name.startswith(self.previous + "/")
        self.previous = name
        self.tally.add_failure(name, lambda: self.logged(hit, name))

    def logged(self, hit: Hit, name: str) -> str:
        """With -v, what a test logs comes before its verdict; without, after."""
        report = hit.below()
        if self.verbose:
            _, found, report = hit.above(MARGIN).rpartition(f" {name}\n")
            report = f"\n{report}" if found else ""
        return first_error(re.split(r"\n(?![ \t])", report, maxsplit=1)[0])

    @rule("\npanic: ", r"(panic: .*)")
    def panic(self, hit: Hit) -> None:
        self.tally.complete = False
        places = (line for line in hit.below().split("\n") if line.startswith("\t"))
        self.tally.add_failure(hit.group(), lambda: first_error("\n".join(places)))

    @rule(".go:", r"(\S+\.go:\d++:\d++: .*)")
    def compile_error(self, hit: Hit) -> None:
        self.tally.add_failure(hit.group())

    @rule("\t", r"(ok  |FAIL)\t(\S++)(\t(?:[\d.]++s|\(cached\)).*| \[\w++ failed\])$")
    def package(self, hit: Hit) -> None:
        ok = hit.group() != "FAIL"
        if not ok and not self.failed:
            self.tally.add_broken()
        if self.verbose:
            passed, ran = self.passed, self.passed + self.failed
        else:
            passed = int(ok and "[no tests to run]" not in hit.group(3))
            ran = passed or min(self.failed, 1)
        self.tally.add_tests(
            passed=passed, failed=self.failed_leaves, skipped=self.skipped, ran=ran
        )
        self.tally.may_have_bailed |= self.failed == 1
        self.reset()


class Cargo(Reader):
    clues = (b"\nrunning ", b"error: could not compile ")
    stopped = False
    section = ""

    def reset(self) -> None:
        self.announced: int | None = None

    @rule("\nrunning ", r"running (\d{1,9}) tests?$")
    def start(self, hit: Hit) -> None:
        if not self.tally.quoting:
            self.announced = hit.number()

    @rule(" stdout ----", r"---- (.+) stdout ----$")
    def captured(self, hit: Hit) -> None:
        if self.announced is None:
            return
        self.tally.quoting = self
        if self.section != "successes":
            self.tally.add_failure(hit.group(), lambda: _panic(hit.below(past_next=True)))

    @rule("es:\n", r"(failures|successes):$")
    def heading(self, hit: Hit) -> None:
        self.section = hit.group()

    @rule(
        "\ntest result: ",
        r"test result: \w++\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored; (\d{1,9}) ",
    )
    def summary(self, hit: Hit) -> None:
        passed, failed, ignored, measured = (hit.number(group) for group in range(1, 5))
        if passed + failed + ignored + measured == self.announced:
            self.tally.add_tests(passed=passed, failed=failed, skipped=ignored, ran=passed + failed)
            self.tally.quoting = None
            self.reset()

    @rule("\nerror: ", r"error: (?:test failed, to rerun (.*)|\d++ targets? failed)")
    def target_failed(self, hit: Hit) -> None:
        self.stopped = bool(hit.group())  # only --no-fail-fast goes on, and then it counts them
        if self.announced is not None and not self.tally.quoting:  # it died before its summary
            self.tally.add_broken()
            self.tally.add_failure(f"A test binary died; to rerun {hit.group()}", hit.error)
            self.reset()

    @rule("--> ", r"(error(?:\[E\d++\])?: .*+)(?=\n ++--> )")
    def compile_error(self, hit: Hit) -> None:
        if not self.tally.quoting:
            self.tally.add_errors(1)
            self.tally.add_failure(
                hit.group(), lambda: first_error(hit.below().partition("\n\n")[0])
            )

    @rule("could not compile", r"error: could not compile ")
    def not_built(self, hit: Hit) -> None:
        self.tally.complete = False

    def finish(self) -> None:
        self.tally.complete &= not self.stopped


def _panic(output: str) -> str:
    """What a test printed comes first, and may be long: start at its panic."""
    output = re.split(r"\n(?:---- |failures:\n|stack backtrace:)", output, maxsplit=1)[0]
    return first_error(output[max(output.find("\nthread '"), 0) :])
