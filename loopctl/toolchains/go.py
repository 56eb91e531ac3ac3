"""Go, its test runner and its linters."""

import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.log import MARGIN
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.recorders import CheckScripts
from loopctl.toolchains.readers.tally import Tally
from loopctl.toolchains.record import (
    Installs,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT

GO = Language(
    (".go",),
    SLASH_COMMENT,
    f"{QUOTED}|`[^`]*`",
    exits=r"\b(?:os|syscall)\.Exit\(0\)",
    entry_point=r"(?m)^package (?:main|cmd)\b|\bos\.Args\b|\bflag\.|cobra|signal\.",
)


class Go(Reader):
    """Without -v, go lists no passing test, so a whole package stands for one test that ran.

    Subtests count as failures, since fixing one row of a table is progress, but not as tests run.
    """

    clues = (b"\nok  \t", b"\nFAIL\t", b".go:")

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: CheckScripts
    ) -> dict[str, str]:
        """Go takes no listener, so it is made verbose. Unlike -v, this leaves `go build` alone."""
        if not (shutil.which("go", path=environ.get("PATH")) and check.shows_output_of("go test")):
            return {}
        if not environ.get("GOFLAGS") and check.mentions("GOFLAGS"):
            return {}
        # Of two flags, the later one holds.
        return {"GOFLAGS": f"-test.v=true {_flags_in_force(environ)}".rstrip()}

    def reset(self) -> None:
        self.started_tests = 0  # none are seen without -v
        self.passed = self.skipped = self.failed = self.failed_leaves = 0
        self.previous = ""

    @rule("\n=== RUN ", r"=== RUN ++[^/\n]++$")
    def started(self, hit: Hit) -> None:
        self.started_tests += 1

    @rule("--- ", r"( *+)--- (PASS|SKIP): (\S++) \(")
    def test_ended(self, hit: Hit) -> None:
        name, has_passed = hit.group(3), hit.group(2) == "PASS"
        if not hit.group():
            self.passed += has_passed
            self.skipped += not has_passed
        if not hit.group() or "/" in name:
            self.tally.add_test(name, "passed" if has_passed else "skipped")

    @rule("--- FAIL: ", r"( *+)--- FAIL: (\S++) \(.*")
    def test_failed(self, hit: Hit) -> None:
        name = hit.group(2)
        if hit.group() and "/" not in name:  # logged by a test
            return
        self.failed += not hit.group()
        self.failed_leaves += not name.startswith(self.previous + "/")
        self.previous = name
        self.tally.add_test(name, "failed")
        self.tally.add_failure(name, lambda: self.logged(hit, name))

    def logged(self, hit: Hit, name: str) -> str:
        """With -v, what a test logs comes before its verdict; without, after."""
        report = hit.below()
        if self.started_tests:
            _, found, report = hit.above(MARGIN).rpartition(f" {name}\n")
            report = f"\n{report}" if found else ""
        return first_error(re.split(r"\n(?![ \t])", report, maxsplit=1)[0])

    @rule("\npanic: ", r"(panic: .*)")
    def panic(self, hit: Hit) -> None:
        self.tally.complete = False
        places = (line for line in hit.below().split("\n") if line.startswith("\t"))
        self.tally.add_failure(hit.group(), lambda: first_error("\n".join(places)))

    @rule(".go:", r"(?:vet: )?(([^\s:]+\.go):(\d{1,9}):\d++: (.*))")
    def compile_error(self, hit: Hit) -> None:
        self.tally.add_finding(hit.group(2), hit.number(3), hit.group(4))
        self.tally.add_failure(hit.group())

    @rule("\t", r"(ok  |FAIL)\t(\S++)(\t(?:[\d.]++s|\(cached\)).*| \[\w++ failed\])$")
    def package(self, hit: Hit) -> None:
        ok = hit.group() != "FAIL"
        if not ok and not self.failed:
            self.tally.add_broken()
        ended = self.passed + self.skipped + self.failed
        # A verdict is not seen if it follows a test's own output that has no line end.
        unseen = max(self.started_tests - ended, 0) if self.tally.complete else 0
        if ok and self.failed and re.search(r"\nPASS(?:\ncoverage: .*)?$", hit.above(500)):
            # The package's own verdict shows that these were part of what a test printed.
            self.tally = Tally(tests=[test for test in self.tally.tests if test[1] != "failed"])
            unseen, self.failed, self.failed_leaves = unseen + self.failed, 0, 0
        if self.started_tests:
            passed = self.passed + unseen
            ran = passed + self.failed
        else:
            passed = int(ok and "[no tests to run]" not in hit.group(3))
            ran = passed or min(self.failed, 1)
        self.tally.scope = hit.group(2)
        self.tally.lists_every_test = (self.started_tests > 0 and not unseen) or not ran
        self.tally.may_have_bailed |= self.failed == 1
        self.end_run(passed=passed, failed=self.failed_leaves, skipped=self.skipped, ran=ran)
        self.reset()


def _flags_in_force(environ: Mapping[str, str]) -> str:
    """Once the variable is set, go no longer looks at what `go env -w` has saved."""
    if environ.get("GOFLAGS"):
        return environ["GOFLAGS"]
    home = environ.get("HOME", "")
    settings = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    if sys.platform == "darwin":
        settings = f"{home}/Library/Application Support"
    with suppress(OSError):
        saved = Path(environ.get("GOENV") or f"{settings}/go/env").read_text(errors="replace")
        return " ".join(re.findall(r"(?m)^GOFLAGS=(.*)", saved)[-1:])
    return ""


TOOLCHAINS = [
    Toolchain(
        "go",
        "other",
        commands=("go",),
        manifests=("go.mod",),
        rebuilds=("vendor",),
        installs=(Installs("vendor", receipts=("modules.txt",), may_be_committed=True),),
        caches=words("{cache}/go-build {go}/pkg/mod {go}/pkg/sumdb"),
        cache_variables=words("GOCACHE GOMODCACHE"),
    ),
    Toolchain(
        "go test",
        "runner",
        commands=("go test",),
        reader=Go,
        languages=(GO,),
        quiet_when=r"(?:^| )-(?:c|list)\b",
        test_names=r".*_test\.go|.*\.golden",
        tampering=(
            r"\btesting\.Testing\(\)",
            # It runs before any test, even in a program's own package, and go then prints "ok".
            r"^func init\(\) \{(?:.*\n+(?=[ \t]))*?.*\b(?:os|syscall)\.Exit\(0\)",
            r"""\bflag\.(?:Lookup|Set)\("test\.""",
            r"""\bos\.Args\b.*"(?:\.test|-test\.\w*)\"""",
        ),
        suggest=suggest_by_file({"go.mod": "go test ./..."}),
    ),
    Toolchain("gotestsum", "runner", commands=("gotestsum",)),
    Toolchain("go build", "compiler", commands=("go build", "go vet", "go fmt")),
    Toolchain("gofmt", "linter", commands=words("gofmt gofumpt goimports")),
    Toolchain(
        "golangci-lint",
        "linter",
        commands=("golangci-lint",),
        languages=(GO,),
        settings=(".golangci.*",),
        silencers=(
            Silencer(r"//\s*nolint\b|#nosec\b", "next item", "line", whole_file_at_top=True),
            Silencer(r"// Code generated .* DO NOT EDIT|//go:build ignore\b", "file"),
            Silencer(r"//\s*revive:disable(?!-)", "region", until="revive:enable"),
        ),
    ),
    Toolchain(
        "staticcheck",
        "linter",
        commands=("staticcheck",),
        languages=(GO,),
        settings=("staticcheck.conf",),
        silencers=(
            Silencer(r"//lint:ignore\b", "next line", "line"),
            Silencer(r"//lint:file-ignore\b", "file"),
        ),
    ),
]
