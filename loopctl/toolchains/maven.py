"""Maven."""

import re
from collections.abc import Iterable
from pathlib import Path

from loopctl.toolchains.buildfile import BuildStatement, keep_build_changes
from loopctl.toolchains.jvm import TEST_ENGINES
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.jvm import JvmReader, module_folders
from loopctl.toolchains.readers.reader import Hit, rule
from loopctl.toolchains.record import (
    BuildFiles,
    IsTest,
    Products,
    Toolchain,
    suggest_by_file,
    words,
)

BUILD_FILES = ("pom.xml",)
_COMMENT = r"<!--(?s:.*?)-->"
_CONTAINERS = words("project properties modules build plugins pluginManagement dependencies")
_JUDGING = (
    r"(?i)skip|test|surefire|failsafe|ignore|failOn|exclude|include|groups|argLine|jacoco|"
    r"checkstyle|pmd|spotbugs|spotless|enforcer|antrun|exec-|groovy|clean|Werror|<phase>none|"
    r"<packaging>|<profiles>|Directory>|<extension"
)
_TOTALS = ", ".join(rf"{word}: (\d{{1,9}})" for word in ("run", "Failures", "Errors", "Skipped"))


def _split(text: str) -> list[BuildStatement]:
    """The elements at the top of some XML."""
    statements, start, body, depth = [], 0, 0, 0
    for tag in re.finditer(rf"{_COMMENT}|<!\[CDATA\[(?s:.*?)\]\]>|<(/?)([\w.:-]+)[^>]*>", text):
        if not tag[2]:
            continue
        body = tag.end() if depth == 0 else body
        depth += -1 if tag[1] else 0 if tag[0].endswith("/>") else 1
        if depth == 0:
            element = text[start : tag.end()]
            holds_statements = tag[1] and tag[2] in _CONTAINERS
            inside = (body - start, tag.start() - start) if holds_statements else None
            name = re.search(r"<(?:artifactId|module)>([^<]*)", element)
            is_named = name and tag[2] in ("dependency", "plugin", "module")
            key = f"{tag[2]} {name[1]}" if name and is_named else tag[2]
            statements.append(BuildStatement(key, element, inside))
            start = tag.end()
    return [*statements, BuildStatement("", text[start:])]


def _only_builds(old: str, new: str) -> bool:
    old, new = (re.sub(_COMMENT, "", text).strip() for text in (old, new))
    if old.split() == new.split():
        return True
    if (old or new).startswith(("<dependency>", "<dependencyManagement>")):
        return bool(new) or not re.search(TEST_ENGINES, old)
    if (old or new).startswith("<module>"):
        return not old
    if re.match(r"<(?:name|description|url|[\w.-]*[vV]ersion)>", old or new):
        return True
    is_a_container = old.startswith(tuple(f"<{name}>" for name in _CONTAINERS))
    return not is_a_container and not re.search(_JUDGING, old + new)


def _restore(original: str, current: str, _: IsTest) -> str:
    return keep_build_changes(original, current, _split, _only_builds)


class Maven(JvmReader):
    """Reads Surefire's and Failsafe's reports, or Maven's log where there are none."""

    clues = (b"[INFO] BUILD ", b"[ERROR] Failed to execute goal ", b"] Tests run: ")
    has_one_summary = False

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
            self.tally.clear_failures()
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


TOOLCHAINS = [
    Toolchain(
        "maven",
        "runner",
        commands=words("mvn mvnd"),
        reader=Maven,
        project_wrappers=("mvnw",),
        quiet_when=r"(?:^| )(?:-q|--quiet|-l|--log-file)\b|[sS]kip"
        r"|^(?!.*(?:^| )(?:test|verify|package|install)(?: |$))",
        settings=words("maven.config .mvn/jvm.config .mvn/extensions.xml"),
        build_files=BuildFiles(BUILD_FILES, _restore),
        manifests=BUILD_FILES,
        rebuilds=("target",),
        products=(
            Products(("target/classes/**/*.class",), "compile", "target/classes/**/*.class"),
            Products(("target/*.jar",), "package -DskipTests", "target/*.jar"),
        ),
        suggest=suggest_by_file({"mvnw": "./mvnw test", "pom.xml": "mvn test"}),
    )
]
