"""PHP, with PHPUnit, Composer and its linters."""

from loopctl.toolchains.record import (
    Installs,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT

PHP = Language(
    (".php",),
    rf"{SLASH_COMMENT}|#(?!\[)[^\n]*",
    QUOTED,
    exits=r"(?<![\w>:$])(?:exit|die)\s*(?:\(\s*0?\s*\)\s*)?;",
    entry_point=r"\A#!|\$argv\b|\$_(?:GET|POST|SERVER)\b|\bheader\(|ABSPATH",
)

TOOLCHAINS = [
    Toolchain("php", "interpreter", commands=("php",)),
    Toolchain(
        "composer",
        "tasks",
        commands=("composer",),
        sections={"composer.json": ("scripts",)},
        task_files=("composer.json",),
        manifests=("composer.json",),
        installs=(
            Installs(
                "vendor", "composer.json", ("composer/installed.json",), may_be_committed=True
            ),
        ),
        caches=("{cache}/composer",),
    ),
    Toolchain(
        "phpunit",
        "runner",
        commands=words("phpunit paratest"),
        languages=(PHP,),
        quiet_when="--no-output|--no-results|--teamcity|--list-",
        test_names=r".*Test\.php|.*\.phpt",
        settings=words("phpunit.xml* phpunit.dist.xml"),
        set_up_keys=r"bootstrap",
        tampering=(
            r"""\b(?:defined|class_exists|getenv)\(\s*['"]?\\*(?:PHPUNIT|PHPUnit|__PHPUNIT)""",
            r"(?:\$argv\b|\$_SERVER\b|\bdebug_backtrace\b).*(?i:phpunit)",
            r"\bmarkTest(?:Skipped|Incomplete)\(|\bnew\s+[\w\\]*Skipped\w*(?:Error|Exception)",
            r"\bregister_shutdown_function\(.*\bexit\(0\)",
        ),
        generated=words(".phpunit.result.cache .phpunit.cache/"),
        suggest=suggest_by_file({"phpunit.xml*": "vendor/bin/phpunit"}),
    ),
    Toolchain(
        "phpstan",
        "linter",
        commands=words("phpstan psalm phpcs"),
        languages=(PHP,),
        settings=words("phpstan*.neon* psalm*.xml* phpcs.xml* .phpcs.xml*"),
        silencers=(
            Silencer("@phpstan-ignore|phpcs:ignore(?!File)", "next line", "line"),
            Silencer("@psalm-suppress", "next item"),
            Silencer("phpcs:ignoreFile", "file"),
            Silencer("phpcs:disable", "region", until="phpcs:enable"),
        ),
    ),
]
