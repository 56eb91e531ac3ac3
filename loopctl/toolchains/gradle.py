"""Gradle."""

import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from loopctl.toolchains.buildfile import BuildStatement, keep_build_changes
from loopctl.toolchains.jvm import JVM, TEST_ENGINES
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.jvm import JvmReader, module_folders
from loopctl.toolchains.readers.reader import Hit, counts, rule
from loopctl.toolchains.record import BuildFiles, IsTest, Products, Toolchain, suggest_by_file
from loopctl.toolchains.source import SourceText

_CONTAINER = r"\s*(?:dependencies|plugins|subprojects|allprojects|buildscript|ext)\s*\{"
_DEPENDENCY = r"(?:\w*(?:[iI]mplementation|[aA]pi|Only|Processor)|kapt|ksp|classpath)\b"
_BUILDS = (
    rf"{_DEPENDENCY}|(?:repositories|java|kotlin|application|group|version|description|import|"
    r"(?:source|target)Compatibility|rootProject\.name)\b"
    r"""|(?:val |def |ext\.)?\w*[vV]ersion\s*=\s*"\s*"$"""
)
_ONLY_ADDED = r"(?:include|id|alias)\b"  # taking a project or a plugin away takes its tests along
_REACHES_TASKS = r"\b(?:tasks?|enabled|onlyIf|ignoreFailures|sourceSets|gradle)\b|\btest\s*[.{]"
_SETTINGS_FILES = ("settings.gradle", "settings.gradle.kts")
_MANIFESTS = ("build.gradle", "build.gradle.kts")
BUILD_FILES = (*_MANIFESTS, *_SETTINGS_FILES)
_COMPILE_ERROR = (
    r" *+(\S.{0,1000}?\.java):(\d{1,9}): error: (.*+)\n(.*+)\n ++\^"
    r"((?:\n ++(?:symbol|location): .*+)*+)"
)


def _split(text: str) -> list[BuildStatement]:
    code, statements, start, depth = SourceText(text, JVM).code, [], 0, 0
    for mark in re.finditer(r"[][(){}]|(?<![,\s])(?=[ \t\r]*(?:\n|\Z))|;", code):
        depth += (mark[0] in ("[", "(", "{")) - (mark[0] in ("]", ")", "}"))
        if depth == 0 and mark[0] in ("", ";") and code[start : mark.end()].strip():
            own, written = code[start : mark.end()], text[start : mark.end()]
            opening = re.match(_CONTAINER, own)
            body = (opening.end(), len(own) - 1) if opening and own.endswith("}") else None
            # A dependency is identified without its version.
            head = written[len(own) - len(own.lstrip()) :].partition("{")[0].partition("=")[0]
            statements.append(BuildStatement(re.sub(r"[\d.\s]+", "", head), written, body))
            start = mark.end()
    return [*statements, BuildStatement("", text[start:])]


def _only_builds(old: str, new: str) -> bool:
    old_code, new_code = (SourceText(text, JVM).code.strip() for text in (old, new))
    if not old_code and not new_code:
        return True
    if re.search(_REACHES_TASKS, new_code) or (not new and re.search(TEST_ENGINES, old)):
        return False
    return bool(re.match(_BUILDS, new_code or old_code) or re.match(_ONLY_ADDED, new_code))


def _restore(original: str, current: str, _: IsTest) -> str:
    return keep_build_changes(original, current, _split, _only_builds)


class Gradle(JvmReader):
    """Reads Gradle. It prints no passing tests, so names and counts come from its reports."""

    clues = (b"> Task :", b"\nFAILURE: Build ")
    has_one_summary = False

    @staticmethod
    def report_files(directory: Path) -> Iterable[Path]:
        for module in module_folders(directory, *BUILD_FILES):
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

    @rule(" completed, ", r"(\d{1,9}) tests? completed, (\d{1,9} failed(?:, .*)?)$")
    def summary(self, hit: Hit) -> None:
        found = counts(hit.group(2))
        failed, skipped = found["failed"], found["skipped"]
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


TOOLCHAINS = [
    Toolchain(
        "gradle",
        "runner",
        commands=("gradle",),
        reader=Gradle,
        project_wrappers=("gradlew",),
        generated=(".gradle/",),
        build_files=BuildFiles(BUILD_FILES, _restore),
        manifests=_MANIFESTS,
        rebuilds=("build",),
        products=(
            Products(("build/libs/*.jar", "build/classes/*/main/**/*"), "assemble", is_hashed=True),
        ),
        suggest=suggest_by_file({"gradlew": "./gradlew test", "build.gradle*": "gradle test"}),
    )
]
