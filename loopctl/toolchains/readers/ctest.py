"""ctest, to which each test is a program that passes by exiting 0."""

import re
from pathlib import Path

from loopctl.toolchains.readers.attempts import Attempts
from loopctl.toolchains.readers.excerpt import MAX_LINES, first_error
from loopctl.toolchains.readers.log import MARGIN, decode
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome

MAX_SAVED_OUTPUT_BYTES = 16 * 1024 * 1024

_VERDICT = r"((?:(?<=\.)[A-Za-z ]+)?\*\*\*.*?|(?<=   )Passed)(?: +[\d.]+ sec)?$"
_OUTCOMES: dict[str, Outcome] = {
    "Passed": "passed",
    "Skipped": "skipped",
    "Not Run (Disabled)": "skipped",
}
_COMPLAINT = r"(?im)^(?!\[ +(?:RUN|OK) +\]).*(?:fail|error|assert|expected|exception)"


class Ctest(Reader):
    clues = (b"\nTest project ",)

    def reset(self) -> None:
        self.attempts = Attempts()
        self.running: dict[str, str] = {}  # names by number
        self.planned = 0
        self.nested = 0  # runs of ctest in a test's own output
        self.quoting = False

    @rule("\nTest project ", r"Test project ")
    def start(self, hit: Hit) -> None:
        self.nested += self.quoting
        self.quoting = True

    @rule("Start ", r" ++Start ++(\d++): (.*)")
    def test_started(self, hit: Hit) -> None:
        if not self.nested:
            self.running[hit.group()] = hit.group(2)

    @rule(" #", r" *+(?:\d++/(\d{1,9}) ++)?(?:Test|MemCheck) ++#(\d++): (.*)")
    def test_ended(self, hit: Hit) -> None:
        found = re.search(_VERDICT, hit.group(3))
        if self.nested or not found or hit.group(2) not in self.running:
            return
        name = self.running.pop(hit.group(2))
        self.planned = hit.number() or self.planned
        verdict = found[1].replace("***", " ").strip()
        outcome = _OUTCOMES.get(verdict, "failed")
        if outcome == "failed" and "_NOT_BUILT" in name:  # stands for tests yet to be discovered
            self.tally.add_broken()
            self.tally.add_failure(name)
        else:
            self.attempts.record(hit.group(2), name, outcome, lambda: self.error(hit, verdict))

    def error(self, hit: Hit, verdict: str) -> str:
        next_line = (
            rf"\n(?: +Start +\d+: | *\d+/{self.planned} Test +#|\d+% tests passed|test \d+\n)"
        )
        output = re.split(next_line, hit.below(past_next=True), maxsplit=1)[0]
        return f"{'' if verdict == 'Failed' else verdict}\n{_cause(output)}".strip()

    @rule("% tests passed", r"\d++% tests passed(?:, \d++ tests failed)? out of \d++$")
    def summary(self, hit: Hit) -> None:
        if self.nested:
            self.nested -= 1
            return
        self.tally.complete &= len(self.attempts) >= self.planned
        self.close()

    @rule("\nNo tests were found", r"No tests were found!!!")
    def none_found(self, hit: Hit) -> None:
        if self.nested:
            self.nested -= 1
        else:
            self.close()

    @rule("\nTotal Tests: ", r"Total Tests: \d++$")
    def only_listed(self, hit: Hit) -> None:
        if not self.attempts:
            self.reset()

    @rule("LastTest.log", r"Output from these tests are in: (.*/LastTest\.log)$")
    def output_saved(self, hit: Hit) -> None:
        """Without --output-on-failure, only this file says why the tests failed."""
        path = Path(hit.group())
        if self.quoting or not self.runs or not (saved := self.read_saved(path)):
            return
        for failure in self.runs[-1].failures:
            at = saved.find(f'\n"{failure.name}" start time: '.encode())
            if at >= 0:
                section = decode(saved[at : at + MARGIN]).partition("<end of output>")[0]
                output = section.partition("-----\n")[2]
                failure.error = f"{failure.error}\n{_cause(output)}".strip()

    def read_saved(self, path: Path) -> bytes:
        """A test could have printed the path, so only a file of the project is opened."""
        try:
            if not path.is_file() or not path.resolve().is_relative_to(self.directory.resolve()):
                return b""
            with path.open("rb") as file:
                return file.read(MAX_SAVED_OUTPUT_BYTES)
        except OSError:
            return b""

    def finish(self) -> None:
        if self.attempts or self.running:
            self.tally.complete = False
            for name in self.running.values():
                self.tally.add_failure(name, lambda: "It was still running when ctest stopped.")
            self.close()

    def close(self) -> None:
        self.attempts.add_to(self.tally)
        count = self.attempts.count
        self.end_run(passed=count("passed"), failed=count("failed"), skipped=count("skipped"))
        self.reset()


def _cause(output: str) -> str:
    """A test program may print anything: start at its first complaint, or else show its end."""
    if complaint := re.search(_COMPLAINT, output):
        return first_error(re.sub(r"(?m)^/", "in /", output[complaint.start() :]))
    return first_error("\n".join(output.split("\n")[-MAX_LINES:]))
