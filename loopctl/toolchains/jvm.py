"""Java and the languages beside it, with what Maven and Gradle share."""

from loopctl.toolchains.record import Language, Silencer, Toolchain, words
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT, TRIPLE_QUOTED

JVM = Language(
    words(".java .kt .scala .groovy"),
    SLASH_COMMENT,
    f"{TRIPLE_QUOTED}|{QUOTED}",
    exits=r"\b(?:System\.exit|exitProcess|getRuntime\(\)\.(?:halt|exit))\(0\)",
    entry_point=r"\bmain\s*\(",
)
# Without one of these, a build finds no tests and passes.
TEST_ENGINES = r"(?i)junit|testng|spock|kotest|scalatest"

TOOLCHAINS = [
    Toolchain(
        "java",
        "other",
        commands=("java",),
        languages=(JVM,),
        silencers=(
            Silencer(r"@file:Suppress\b", "file", in_code=True),
            Silencer(r"@Suppress(?:Warnings|FBWarnings)?\(", "next item", in_code=True),
            Silencer(r"\bNO(?:PMD|SONAR)\b", "line"),
            Silencer("CHECKSTYLE[:.]OFF|spotless:off", "region", until="STYLE[:.]ON|spotless:on"),
        ),
        caches=words(
            "{home}/.m2/repository {home}/.m2/wrapper {gradle}/caches {gradle}/wrapper "
            "{gradle}/daemon {gradle}/native {gradle}/notifications {gradle}/workers {gradle}/.tmp/"
        ),
    ),
    Toolchain(
        "junit",
        "runner",
        languages=(JVM,),
        settings=words("junit-platform.properties org.junit.*.*Filter org.junit.*.Extension"),
        tampering=(
            r"""\b(?:forName|startsWith|contains)\("(?:org\.)?(?:junit|testng)""",
            r"""\bgetProperty\("(?:surefire\.|org\.gradle\.test\.)""",
            r"\bnew\s+[\w.]*(?:TestAborted|AssumptionViolated)Exception\b",
            r"^\s*package\s+org\.(?:junit|testng)\b",
        ),
    ),
]
