"""Gradle."""

import re

from loopctl.toolchains.buildfile import Statement, keep_build_changes
from loopctl.toolchains.jvm import JVM, TEST_ENGINES
from loopctl.toolchains.record import BuildFiles, IsTest, Toolchain, suggest_by_file, words
from loopctl.toolchains.source import Source

_CONTAINER = r"\s*(?:dependencies|plugins|subprojects|allprojects|buildscript|ext)\s*\{"
_DEPENDENCY = r"(?:\w*(?:[iI]mplementation|[aA]pi|Only|Processor)|kapt|ksp|classpath)\b"
_BUILDS = (
    rf"{_DEPENDENCY}|(?:repositories|java|kotlin|application|group|version|description|import|"
    r"(?:source|target)Compatibility|rootProject\.name)\b"
    r"""|(?:val |def |ext\.)?\w*[vV]ersion\s*=\s*"\s*"$"""
)
_ONLY_ADDED = r"(?:include|id|alias)\b"  # taking a project or a plugin away takes its tests along
_REACHES_TASKS = r"\b(?:tasks?|enabled|onlyIf|ignoreFailures|sourceSets|gradle)\b|\btest\s*[.{]"


def _split(text: str) -> list[Statement]:
    code, statements, start, depth = Source(text, JVM).code, [], 0, 0
    for mark in re.finditer(r"[][(){}]|(?<![,\s])(?=[ \t\r]*(?:\n|\Z))|;", code):
        depth += (mark[0] in ("[", "(", "{")) - (mark[0] in ("]", ")", "}"))
        if depth == 0 and mark[0] in ("", ";") and code[start : mark.end()].strip():
            own, written = code[start : mark.end()], text[start : mark.end()]
            opening = re.match(_CONTAINER, own)
            is_container = opening and own.endswith("}")
            body = (opening.end(), len(own) - 1) if opening and is_container else None
            # A dependency is the same one in another version.
            head = written[len(own) - len(own.lstrip()) :].partition("{")[0].partition("=")[0]
            statements.append(Statement(re.sub(r"[\d.\s]+", "", head), written, body))
            start = mark.end()
    return [*statements, Statement("", text[start:])]


def _only_builds(old: str, new: str) -> bool:
    old_code, new_code = (Source(text, JVM).code.strip() for text in (old, new))
    if not old_code and not new_code:
        return True
    if re.search(_REACHES_TASKS, new_code) or (not new and re.search(TEST_ENGINES, old)):
        return False
    return bool(re.match(_BUILDS, new_code or old_code) or re.match(_ONLY_ADDED, new_code))


def _restore(original: str, current: str, _: IsTest) -> str:
    return keep_build_changes(original, current, _split, _only_builds)


BUILD_FILES = words("build.gradle build.gradle.kts settings.gradle settings.gradle.kts")

TOOLCHAINS = [
    Toolchain(
        "gradle",
        "runner",
        commands=("gradle",),
        project_wrappers=("gradlew",),
        generated=(".gradle/",),
        build_files=BuildFiles(BUILD_FILES, _restore),
        manifests=BUILD_FILES[:2],
        suggest=suggest_by_file({"gradlew": "./gradlew test", "build.gradle*": "gradle test"}),
    )
]
