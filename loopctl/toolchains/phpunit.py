"""PHP, with PHPUnit, Composer and its linters."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome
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
_MARK = "✔|✘|↩|∅|☢|⚠"
_OUTCOMES: dict[str, Outcome] = {"✘": "failed", "↩": "skipped", "∅": "skipped"}


class Phpunit(Reader):
    """PHPUnit. Its output names the tests that pass only under --testdox."""

    clues = (b" by Sebastian Bergmann", b" inside PHPUnit.", b" PHPUnit\\")
    first_line = r"(?:ParaTest \S++ upon )?PHPUnit \d\S*+ by Sebastian Bergmann"
    last_line = r"(?:OK \(\d++ tests?, |(?:[A-Z]++|OK, but .*)!\nTests: \d|No tests executed!).*"

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: recorders.CheckScripts
    ) -> dict[str, str]:
        """Make every PHP of a check load the recorder."""
        ours, others = str(recorders.SOURCES / "php"), environ.get("PHP_INI_SCAN_DIR")
        # An empty entry stands for PHP's own folder of settings, and an empty value for no folder.
        folders = ours if others == "" else os.pathsep.join([others or "", ours])
        return {"PHP_INI_SCAN_DIR": folders, "LOOPCTL_PHP_RECORDER": f"{ours}/recorder.php"}

    def reset(self) -> None:
        self.started = False
        self.section = ""
        self.testdox_class = ""
        self.broken = 0  # errors that the summary counts as tests

    @rule(" by Sebastian Bergmann", first_line)
    def start(self, hit: Hit) -> None:
        self.reset()
        self.started = True

    @rule("\n\nTime: ", r"[.A-Z]++(?=\n\nTime: )")
    def progress_cut_short(self, hit: Hit) -> None:
        self.tally.complete = False  # a whole run ends its marks with "(100%)"

    @rule("\nThere w", r"There (?:was|were) \d++ (.*?)s?:$")
    def section_heading(self, hit: Hit) -> None:
        self.section = hit.group()

    @rule(") ", r"\d++\) ([\w\\]++(::)?.*)")
    def defect(self, hit: Hit) -> None:
        if self.section not in ("error", "failure") or self.testdox_class:
            return
        name = re.sub(r'( with data set (?:#\d+|".*?")) \(.*', r"\1", hit.group())
        report = re.split(r"\n(?:--\n|Stack trace:|ERRORS!|FAILURES!)", hit.below())[0]
        self.tally.add_failure(name, lambda: first_error(report))
        if hit.group(2):
            self.tally.add_test(name, "failed")
        else:
            self.broken += 1
        # Version 9 blames a class's first test for its failed set-up, and skips the others.
        self.tally.complete &= "::setUpBeforeClass()" not in hit.below()

    @rule("\n ", rf"(\S.*+)(?=\n (?:{_MARK}) )")
    def testdox_heading(self, hit: Hit) -> None:
        if self.started:
            self.testdox_class = hit.group()

    @rule("\nSummary of non-", r"Summary of non-successful tests:")
    def testdox_recap(self, hit: Hit) -> None:
        self.section = "recap"

    @rule("\n ", rf" ({_MARK}) (.*)")
    def testdox_result(self, hit: Hit) -> None:
        if not self.testdox_class or self.section == "recap":
            return
        title = re.sub(r" +\[?[\d.]+ ms\]?$", "", hit.group(2))
        name, outcome = f"{self.testdox_class}: {title}", _OUTCOMES.get(hit.group(), "passed")
        self.tally.add_test(name, outcome)
        if outcome == "failed":
            report = re.split(r"\n(?!   )", hit.below(), maxsplit=1)[0]
            self.tally.add_failure(name, lambda: first_error(re.sub("[│┐├╵┴]", "", report)))

    @rule("\nOK (", r"OK \((\d{1,9}) tests?, \d++ assertions?\)$")
    def all_passed(self, hit: Hit) -> None:
        self.close(Counter(Tests=hit.number()))

    @rule(", Assertions: ", r"(?:[A-Z]++|OK, but .*)!\n(Tests: \d++, Assertions: .*)")
    def summary(self, hit: Hit) -> None:
        found = re.findall(r"(?:^|, )([\w ]+): (\d{1,9})", hit.group())
        self.close(Counter({word: int(number) for word, number in found}))

    @rule("\nNo tests executed!", r"No tests executed!")
    def none_ran(self, hit: Hit) -> None:
        self.close(Counter())

    @rule("ParseError", r"(?:PHP )?Fatal error: ++(Uncaught ParseError: .*)")
    def not_parsed(self, hit: Hit) -> None:
        self.not_loaded(hit.group())

    @rule(" inside PHPUnit.", r"An error occurred inside PHPUnit\.\n\nMessage: ++(.*+\n.*)")
    def internal_error(self, hit: Hit) -> None:
        self.not_loaded(hit.group())

    def not_loaded(self, error: str) -> None:
        self.tally.add_broken()
        self.tally.add_failure("PHPUnit could not load the tests", lambda: first_error(error))
        self.reset()

    def close(self, total: Counter[str]) -> None:
        failed = total["Errors"] + total["Failures"]
        skipped = total["Skipped"] + total["Incomplete"]
        passed = total["Tests"] - failed - skipped
        if self.broken:
            self.tally.add_broken(self.broken)
        self.tally.may_have_bailed = failed == 1 and bool(self.testdox_class)
        self.end_run(passed=passed, failed=max(failed - self.broken, 0), skipped=skipped)
        self.reset()

    def finish(self) -> None:
        if self.started:
            self.end_unfinished_run("PHPUnit stopped")


TOOLCHAINS = [
    Toolchain("php", "interpreter", commands=("php",)),
    Toolchain(
        "composer",
        "tasks",
        commands=("composer",),
        sections={"composer.json": ("scripts",)},
        task_files=("composer.json",),
        manifests=("composer.json",),
        rebuilds=("vendor",),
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
        reader=Phpunit,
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
