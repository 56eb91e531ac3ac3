"""One Go package's tests, whether go reports them as text or as JSON."""

from collections import Counter
from collections.abc import Callable

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.tally import Outcome, Tally

MAX_LOGGED_LINES = 60  # kept of each test that is running


class GoPackage:
    """Without -v, go lists no passing test, so a whole package stands for one test that ran.

    Subtests count as failures, since fixing one row of a table is progress, but not as tests run.
    """

    def __init__(self, is_verbose: bool) -> None:
        self.tally = Tally()
        self.is_verbose = is_verbose
        self.running: dict[str, None] = {}  # without subtests
        self.verdict = ""  # PASS or FAIL, which the test program prints once its tests are over
        self._outcomes: Counter[Outcome] = Counter()  # without subtests
        self._failed: list[str] = []
        self._logged: dict[str, list[str]] = {}

    def start(self, name: str) -> None:
        self.is_verbose, self.verdict = True, ""
        if "/" not in name:
            self.running[name] = None

    def end(self, name: str, outcome: Outcome, error: Callable[[], str]) -> None:
        self.verdict = ""
        self.running.pop(name, None)
        self._outcomes[outcome] += "/" not in name
        self.tally.add_test(name, outcome)
        if outcome == "failed":
            self._failed.append(name)
            self.tally.add_failure(name, error)
        self._logged.pop(name, None)

    def log(self, name: str, line: str) -> None:
        """Keep a line that a test printed. The package's own have no name."""
        lines = self._logged.setdefault(name, [])
        if line in ("PASS\n", "FAIL\n"):
            self.verdict = line.strip()
        elif len(lines) < MAX_LOGGED_LINES and not line.lstrip().startswith(("=== ", "--- ")):
            lines.append(line)
        self.tally.complete &= not line.startswith("panic: ")

    def logged(self, name: str) -> str:
        return first_error("".join(self._logged.get(name, [])))

    def close(self, name: str, is_ok: bool, has_tests: bool = True) -> Tally:
        tally = self.tally
        passed, failed = self._outcomes["passed"], self._outcomes["failed"]
        parents = {test[:at] for test in self._failed for at in range(len(test)) if test[at] == "/"}
        tally.scope, tally.skipped = name, self._outcomes["skipped"]
        tally.failed = sum(test not in parents for test in self._failed)
        if is_ok and self.verdict == "PASS":  # so any failure was part of what a test printed
            tally.complete = True
            tally.count_failures_as_passed()
            passed, failed = passed + failed, 0
        if self.running and not self.verdict:
            tally.unfinished = list(self.running)
            tally.complete = False
        if is_ok and tally.unfinished:
            tally.add_unfinished(name)
        elif not is_ok and not failed:
            tally.add_broken()
            if cause := "\n".join(filter(None, map(self.logged, [*self.running, ""]))):
                tally.add_failure(name, cause.strip)
        # A result may not be seen if it follows a test's own output that has no line end.
        unseen = len(self.running) if tally.complete else 0
        tally.passed = passed + unseen if self.is_verbose else int(is_ok and has_tests)
        tally.ran = tally.passed + (failed if self.is_verbose else min(failed, 1))
        tally.lists_every_test = (self.is_verbose and not unseen) or not tally.ran
        tally.may_have_bailed = failed == 1
        return tally
