"""RSpec. Its output does not name the examples that pass, so a listener records them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule


class Rspec(Reader):
    clues = (b" to load)\n", b"RSpec will now quit")

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], mentions: Callable[[str], bool]
    ) -> dict[str, str]:
        return recorders.rspec_env(folder, environ, mentions)

    def reset(self) -> None:
        self.section = ""

    @rule(":", r"(Pending|Failures):(?: \(Failures listed here .*)?$")
    def heading(self, hit: Hit) -> None:
        self.section = hit.group()

    @rule(") ", r"  \d++\) (.*)")
    def failure(self, hit: Hit) -> None:
        if self.section == "Failures":
            self.tally.add_failure(hit.group(), lambda: _error(hit.below(), r"\n\S"))

    @rule("\nAn error occurred ", r"(An error occurred (?:while loading|in an? ) ?\S++(?: hook)?)")
    def outside_examples(self, hit: Hit) -> None:
        report = hit.below().partition("\nFailure/Error:")[2]
        self.tally.add_failure(hit.group(), lambda: _error(report, r"\n(?:Finished in|No exam)"))

    @rule("RSpec will now quit", r"While loading (\S++) an `exit` ")
    def exited(self, hit: Hit) -> None:
        self.end_unfinished_run(f"{hit.group()} called exit while it was loading")

    @rule(" to load)\n", r"Finished in .* to load\)\n(\d{1,9}) examples?, (\d{1,9}) failures?(.*)")
    def summary(self, hit: Hit) -> None:
        failed, pending = hit.number(2), counts(hit.group(3)).get("pending", 0)
        if outside := re.search(r"(\d{1,9}) errors? occurred outside", hit.group(3)):
            self.tally.add_broken(int(outside[1]))
        self.tally.may_have_bailed = failed == 1
        self.end_run(passed=hit.number() - failed - pending, failed=failed, skipped=pending)
        self.reset()


def _error(below: str, end: str) -> str:
    report = re.split(end, below, maxsplit=1)[0].replace("(compared using ==)", "")
    return first_error(re.sub(r"\n *# (?=\S+:\d+)", "\nat ", report))
