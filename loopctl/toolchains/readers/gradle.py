"""Gradle. It prints nothing of the tests that pass, so names and counts come from its reports."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.jvm import JvmReader, module_folders
from loopctl.toolchains.readers.reader import Hit, counts, rule

_SETTINGS_FILES = ("settings.gradle", "settings.gradle.kts")
_BUILD_FILES = (*_SETTINGS_FILES, "build.gradle", "build.gradle.kts")
_COMPILE_ERROR = (
    r" *+(\S.{0,1000}?\.java):(\d{1,9}): error: (.*+)\n(.*+)\n ++\^"
    r"((?:\n ++(?:symbol|location): .*+)*+)"
)


class Gradle(JvmReader):
    clues = (b"> Task :", b"\nFAILURE: Build ")

    @staticmethod
    def report_files(directory: Path) -> Iterable[Path]:
        for module in module_folders(directory, *_BUILD_FILES):
            yield from module.glob("build/test-results/*/TEST-*.xml")

    @rule("> Task :", r"> Task (?::(\S+))?:(\w*[tT]est) (UP-TO-DATE|NO-SOURCE|SKIPPED)$")
    def not_run(self, hit: Hit) -> None:
        if hit.group(3) != "UP-TO-DATE":
            self.end_run()
            return
        # Nothing has changed since the task last passed, so its old reports stand.
        for path in self.reports:
            module = path.parents[3]
            is_top = module == self.directory or any(
                os.path.exists(module / name) for name in _SETTINGS_FILES
            )
            is_named = hit.group() == module.name or hit.group().endswith(f":{module.name}")
            if path.parent.name == hit.group(2) and (is_named if hit.group() else is_top):
                self.current_reports.append(path)

    @cached_property
    def reports(self) -> list[Path]:
        return sorted(self.report_files(self.directory))

    @rule(" FAILED\n", r"([^>\s].{0,500} > .{1,500}) FAILED((?:\n    .*+)*+)")
    def failure(self, hit: Hit) -> None:
        self.tally.add_failure(hit.group(), lambda: first_error(hit.group(2)))

    @rule(" completed, ", r"(\d{1,9}) tests? completed, (\d++ failed.*)")
    def summary(self, hit: Hit) -> None:
        found = counts(hit.group(2))
        failed, skipped = found["failed"], found.get("skipped", 0)
        self.tally.may_have_bailed = True  # a task that fails stops those after it
        self.end_run(passed=hit.number() - failed - skipped, failed=failed, skipped=skipped)

    @rule(".java:", _COMPILE_ERROR)
    def compile_error(self, hit: Hit) -> None:
        detail = f"{hit.group(4)}{hit.group(5)}"
        self.add_compile_error(hit.group(), hit.number(2), hit.group(3), detail)

    @rule("\n* What went wrong:", r"\* What went wrong:\n(.*+)((?:\n.++)*+)")
    def build_failed(self, hit: Hit) -> None:
        if "There were failing tests" not in hit.group(2) and not self.compile_errors:
            self.tally.complete = False
            self.tally.add_failure(hit.group(), lambda: first_error(hit.group(2)))
