"""Maven."""

import re

from loopctl.toolchains.buildfile import Statement, keep_build_changes
from loopctl.toolchains.jvm import TEST_ENGINES
from loopctl.toolchains.record import BuildFiles, IsTest, Toolchain, suggest_by_file, words

BUILD_FILES = ("pom.xml",)
_COMMENT = r"<!--(?s:.*?)-->"
_CONTAINERS = words("project properties modules build plugins pluginManagement dependencies")
_JUDGING = (
    r"(?i)skip|test|surefire|failsafe|ignore|failOn|exclude|include|groups|argLine|jacoco|"
    r"checkstyle|pmd|spotbugs|spotless|enforcer|antrun|exec-|groovy|clean|Werror|<phase>none|"
    r"<packaging>|<profiles>|Directory>|<extension"
)


def _split(text: str) -> list[Statement]:
    """The elements at the top of some XML."""
    statements, start, body, depth = [], 0, 0, 0
    for tag in re.finditer(rf"{_COMMENT}|<!\[CDATA\[(?s:.*?)\]\]>|<(/?)([\w.:-]+)[^>]*>", text):
        if not tag[2]:
            continue
        body = tag.end() if depth == 0 else body
        depth += -1 if tag[1] else 0 if tag[0].endswith("/>") else 1
        if depth == 0:
            element = text[start : tag.end()]
            inside = (body - start, tag.start() - start) if tag[1] else None
            holds_statements = tag[2] in _CONTAINERS
            name = re.search(r"<(?:artifactId|module)>([^<]*)", element)
            is_named = name and tag[2] in ("dependency", "plugin", "module")
            key = f"{tag[2]} {name[1]}" if name and is_named else tag[2]
            statements.append(Statement(key, element, inside if holds_statements else None))
            start = tag.end()
    return [*statements, Statement("", text[start:])]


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


TOOLCHAINS = [
    Toolchain(
        "maven",
        "runner",
        commands=words("mvn mvnd"),
        project_wrappers=("mvnw",),
        quiet_when=r"(?:^| )(?:-q|--quiet|-l|--log-file)\b|[sS]kip"
        r"|^(?!.*(?:^| )(?:test|verify|package|install)(?: |$))",
        settings=words("maven.config .mvn/jvm.config .mvn/extensions.xml"),
        build_files=BuildFiles(BUILD_FILES, _restore),
        manifests=BUILD_FILES,
        suggest=suggest_by_file({"mvnw": "./mvnw test", "pom.xml": "mvn test"}),
    )
]
