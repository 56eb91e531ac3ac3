"""cargo test, and the compiler errors of any cargo command."""

import re

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome, Tally

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


class Cargo(Reader):
    clues = (b"\nrunning ", b"error: could not compile ")
    stopped = False
    section = ""

    def reset(self) -> None:
        self.announced: int | None = None

    @rule("\nrunning ", r"running (\d{1,9}) tests?$")
    def start(self, hit: Hit) -> None:
        if not self.quoting:
            self.announced = hit.number()

    @rule(
        "   ", r" ++(?:Running (?:unittests )?(\S++) \(.*/([^/]+)-[0-9a-f]{16}\)|(Doc-tests \S++))$"
    )
    def target(self, hit: Hit) -> None:
        if not self.quoting:
            self.tally.scope = hit.group(3) or f"{hit.group(2)} {hit.group()}"

    @rule("\ntest ", r"test (.+) \.\.\. (ok$|FAILED$|ignored)")
    def result(self, hit: Hit) -> None:
        if self.announced is not None and not self.quoting:
            self.name_test(hit.group(), _OUTCOMES[hit.group(2)])

    @rule(" --- FAILED", r"(.+) --- FAILED$")
    def quiet_failure(self, hit: Hit) -> None:
        if self.announced is not None and not self.quoting:
            self.name_test(hit.group(), "failed")

    def name_test(self, name: str, outcome: Outcome) -> None:
        self.tally.add_test(re.sub(r" \(line \d+\)", "", name), outcome)  # a doc test's

    @rule(" stdout ----", r"---- (.+) stdout ----$")
    def captured(self, hit: Hit) -> None:
        if self.announced is None:
            return
        self.quoting = True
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
            self.end_run(passed=passed, failed=failed, skipped=ignored, ran=passed + failed)
            self.quoting = False
            self.reset()

    @rule("\nerror: ", r"error: (?:test failed, to rerun (.*)|\d++ targets? failed)")
    def target_failed(self, hit: Hit) -> None:
        self.stopped = bool(hit.group())  # only --no-fail-fast goes on, and then it counts them
        if self.announced is not None and not self.quoting:  # it died before its summary
            self.tally.add_broken()
            self.tally.add_failure(f"A test binary died; to rerun {hit.group()}", hit.error)
            self.runs.append(self.tally)
            self.tally = Tally()
            self.reset()

    @rule("--> ", r"(error(?:\[E\d++\])?: .*+)(?=\n ++--> (.+):(\d{1,9}):\d++$)")
    def compile_error(self, hit: Hit) -> None:
        if not self.quoting:
            self.tally.add_errors(1)
            self.tally.add_finding(hit.group(2), hit.number(3), hit.group())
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
