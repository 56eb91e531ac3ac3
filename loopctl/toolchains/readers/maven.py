"""Maven. Surefire's and Failsafe's reports name the tests; the log is read where they are not."""

from collections.abc import Iterable
from pathlib import Path

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.jvm import JvmReader, module_folders
from loopctl.toolchains.readers.reader import Hit, rule

_TOTALS = ", ".join(rf"{word}: (\d{{1,9}})" for word in ("run", "Failures", "Errors", "Skipped"))


class Maven(JvmReader):
    clues = (b"[INFO] BUILD ", b"[ERROR] Failed to execute goal ", b"] Tests run: ")

    def reset(self) -> None:
        self.reported: set[str] = set()  # a test that is run again is reported again

    @staticmethod
    def report_files(directory: Path) -> Iterable[Path]:
        for module in module_folders(directory, "pom.xml"):
            yield from module.glob("target/*-reports/TEST-*.xml")

    @rule(
        " <<< ", r"\[ERROR\] (?!Tests run: )(.+?)(?: --| ) Time elapsed: .* <<< (?:FAILURE|ERROR)!"
    )
    def failure(self, hit: Hit) -> None:
        if hit.group() not in self.reported:
            self.reported.add(hit.group())
            self.tally.add_failure(hit.group(), lambda: first_error(hit.below().split("\n[")[0]))

    @rule("] Tests run: ", rf"\[(?:INFO|WARNING|ERROR)\] Tests {_TOTALS}(?:, Flakes: \d++)?$")
    def summary(self, hit: Hit) -> None:
        failed, skipped = hit.number(2) + hit.number(3), hit.number(4)
        if not failed:  # they passed when run again
            self.tally.failures.clear()
        self.end_run(passed=hit.number() - failed - skipped, failed=failed, skipped=skipped)
        self.reset()

    @rule("[INFO] Tests are skipped", r"\[INFO\] Tests are skipped\.")
    def all_skipped(self, hit: Hit) -> None:
        self.end_run()

    @rule("[INFO] No tests to run", r"\[INFO\] No tests to run\.")
    def none_found(self, hit: Hit) -> None:
        self.end_run()

    @rule(".java:[", r"\[ERROR\] (.+\.java):\[(\d{1,9}),\d++\] (.*+)((?:\n(?:\[ERROR\] )?  .*+)*+)")
    def compile_error(self, hit: Hit) -> None:
        detail = hit.group(4).replace("[ERROR]", "")
        self.add_compile_error(hit.group(), hit.number(2), hit.group(3), detail)

    @rule(" saying goodbye", r"\[ERROR\] (The forked VM terminated without properly saying .*)")
    def crashed(self, hit: Hit) -> None:
        _, _, crashed = hit.below().partition("Crashed tests:\n[ERROR] ")
        self.tally.add_broken()
        self.tally.add_failure(crashed.partition("\n")[0] or "The tests", lambda: hit.group())

    @rule(" SKIPPED\n", r"\[INFO\] .{1,500} SKIPPED$")
    def module_not_reached(self, hit: Hit) -> None:
        self.tally.complete = False
