"""Playwright's test runner, with its list, line and dot reporters."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from loopctl.toolchains.node import JAVASCRIPT, reads_variable
from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.attempts import Attempts
from loopctl.toolchains.readers.excerpt import without_listing
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import MAX_FAILURES, Outcome
from loopctl.toolchains.record import Toolchain

_TITLE = r"((?:\[.{0,200}?\] › )?\S.{0,500}?:\d++:\d++ › .*)"
_AFTER_TITLE = r"(?: \(retry #\d+\))?(?: \([\d.]+(?:ms|[smh])\))?[ ─]*$"
_GROUPS = "failed|interrupted|flaky|skipped|did not run|passed"


class Playwright(Reader):
    """Reads Playwright. Only its summary tells real failures from expected and flaky ones."""

    clues = (b" using 1 worker", b" workers\n", b" workers, shard ")
    has_listener = True

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: recorders.CheckScripts
    ) -> dict[str, str]:
        """Add the recorder to the project's own reporters."""
        if "PW_TEST_REPORTER" in environ or check.mentions("PW_TEST_REPORTER"):
            return {}
        copy = recorders.copy("playwright.cjs", folder / "loopctl-reporter.cjs")
        return {"PW_TEST_REPORTER": copy}

    def reset(self) -> None:
        self.planned = 0
        self.attempts = Attempts()
        self.errors: dict[str, str] = {}  # by heading: a title, and then perhaps a step
        self.totals: Counter[str] = Counter()
        self.group = ""
        self.quoting = False

    @rule(" worker", r"Running (\d{1,9}) tests? using \d++ workers?")
    def start(self, hit: Hit) -> None:
        self.finish()
        self.planned = hit.number()
        self.quoting = True

    @rule(" › ", rf"(?:  (✓|✘|ok|x|-) ++\d++|\[\d++/\d++\](?: \(retries\))?) {_TITLE}")
    def listed(self, hit: Hit) -> None:
        title = _title(hit.group(2))
        self.attempts.record(title, _name(title), "skipped" if hit.group() == "-" else "passed")
        self.totals.clear()  # any so far were printed by a test

    @rule(" › ", rf"  \d++\) {_TITLE}")
    def failure(self, hit: Hit) -> None:
        if len(self.errors) < MAX_FAILURES:
            report = re.split(r"\n *(?:Retry #|attachment #|Error Context:)", hit.below())[0]
            self.errors[_title(hit.group())] = without_listing(report)
        self.totals.clear()

    @rule("\n  ", rf"  (\d{{1,9}}) ({_GROUPS})(?: \(.*\))?$")
    def total(self, hit: Hit) -> None:
        if hit.number() <= self.planned:
            self.group = hit.group(2)
            self.totals[self.group] = hit.number()
            self.quoting = self.totals.total() < self.planned

    @rule(" › ", rf"    {_TITLE}")
    def in_summary(self, hit: Hit) -> None:
        if self.totals and self.group in ("failed", "interrupted"):
            title = _title(hit.group())
            self.attempts.record(title, _name(title), "failed", lambda: self.error_of(title))

    def error_of(self, title: str) -> str:
        in_step = (text for name, text in self.errors.items() if name.startswith(f"{title} › "))
        return self.errors.get(title) or next(in_step, "")

    @rule(" not a part of any test", r"  (\d{1,9}) errors? (?:was|were) not a part of any test")
    def other_errors(self, hit: Hit) -> None:
        if "did not run" not in self.totals:  # or it is the notice that the run stopped early
            self.tally.add_broken(hit.number())

    def finish(self) -> None:
        if self.planned and not self.totals:
            self.end_unfinished_run("playwright test stopped")
        elif self.planned:
            total = self.totals
            passed, skipped = total["passed"] + total["flaky"], total["skipped"]
            failed = total["failed"] + total["interrupted"]
            self.tally.complete &= passed + failed + skipped >= self.planned
            # The line reporter does not mark skipped tests, and the list reporter gives the
            # same mark to those that it did not get to.
            marked = self.attempts.count("skipped")
            unsure: Outcome = "passed" if marked < skipped else "skipped"
            self.attempts.add_to(self.tally, but=None if marked == skipped else unsure)
            self.end_run(passed=passed, failed=failed, skipped=skipped)
        self.reset()


def _title(text: str) -> str:
    return re.sub(_AFTER_TITLE, "", text, count=1)


def _name(title: str) -> str:
    """A test's name without the line and column, which move when the file is edited."""
    return re.sub(r":\d+:\d+ › ", " › ", title, count=1)


TOOLCHAINS = [
    Toolchain(
        "playwright",
        "runner",
        commands=("playwright test",),
        reader=Playwright,
        languages=(JAVASCRIPT,),
        quiet_when=r"--reporter[ =](?!list|line|dot)|--list",
        settings=("playwright.config.*",),
        set_up_keys=r"global(?:Setup|Teardown)",
        tampering=(reads_variable("TEST_(?:WORKER|PARALLEL)_INDEX"), r"\bnavigator\.webdriver\b"),
    )
]
