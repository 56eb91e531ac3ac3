"""Go, its test runner and its linters."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from loopctl.files import content_of
from loopctl.toolchains.readers import recorders
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.go_package import GoPackage
from loopctl.toolchains.readers.log import MARGIN
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.readers.tally import Outcome, Tally
from loopctl.toolchains.record import (
    BuildFiles,
    CachedPackages,
    Installs,
    IsTest,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT, SourceText

GO = Language(
    (".go",),
    SLASH_COMMENT,
    f"{QUOTED}|`[^`]*`",
    exits=r"\b(?:os|syscall)\.Exit\(0\)",
    entry_point=r"(?m)^package (?:main|cmd)\b|\bos\.Args\b|\bflag\.|cobra|signal\.",
    builds_programs=True,
)
_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_RESULT = r"--- (PASS|SKIP|FAIL): (\S++) \(.*"
_COMPILE_ERROR = r"(?:vet: )?(([^\s:]+\.go):(\d{1,9}):\d++: (.*))"


class _Event(msgspec.Struct, rename="pascal"):
    """A line of `go test -json`."""

    action: str
    package: str = ""
    test: str = ""
    output: str = ""
    failed_build: str = ""


class Go(Reader):
    """go test, as text or as JSON, and the totals of gotestsum."""

    clues = (b"\nok  \t", b"\nFAIL\t", b".go:", b'"Action":"', b"\nDONE ")
    has_one_summary = False
    is_verbose = False  # known beforehand only of a record

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: recorders.CheckScripts
    ) -> dict[str, str]:
        go = shutil.which("go", path=environ.get("PATH"))
        if not go:
            return {}
        is_possible = check.runs_unknown_tests() and check.text_of("go.mod")
        if not (check.starts("go test") or check.starts("gotestsum") or is_possible):
            return {}
        variables = {} if check.looks_beside("go") else _shadow_go(folder, environ, go)
        # For a go that is not found through our PATH. Unlike -v, this leaves `go build` alone.
        is_free = environ.get("GOFLAGS") or not check.mentions("GOFLAGS")
        if is_free and check.shows_output_of("go test"):  # of two flags, the later one holds
            variables["GOFLAGS"] = f"-test.v=true {_flags_in_force(environ)}".rstrip()
        return variables

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.in_json: dict[str, GoPackage] = {}  # their events come mixed

    def reset(self) -> None:
        self.package = GoPackage(self.is_verbose)
        self.tally = self.package.tally

    @rule("\nloopctl: go test", r"loopctl: go test is verbose$")
    def record_started(self, hit: Hit) -> None:
        self.is_verbose = self.package.is_verbose = True

    @rule("\n=== RUN ", r"=== RUN ++([^/\n]++)$")
    def started(self, hit: Hit) -> None:
        self.package.start(hit.group())

    @rule("--- ", rf"( *+){_RESULT}")
    def test_ended(self, hit: Hit) -> None:
        if not hit.group() or "/" in hit.group(3):  # or else a test logged it
            self.end_test(hit)

    @rule("--- ", rf"([^\s{{].{{0,2000}}?)(?<![]|:>] ){_RESULT}")
    def test_ended_in_its_output(self, hit: Hit) -> None:
        if hit.group(3) in self.package.running:
            self.end_test(hit)

    def end_test(self, hit: Hit) -> None:
        name = hit.group(3)
        self.package.end(name, _OUTCOMES[hit.group(2).lower()], lambda: self.logged(hit, name))

    def logged(self, hit: Hit, name: str) -> str:
        """With -v, what a test logs comes before its verdict; without, after."""
        report = hit.below()
        if self.package.is_verbose:
            _, found, report = hit.above(MARGIN).rpartition(f" {name}\n")
            report = f"\n{report}" if found else ""
        return first_error(re.split(r"\n(?![ \t])", report, maxsplit=1)[0])

    @rule("\npanic: ", r"(panic: .*)")
    def panic(self, hit: Hit) -> None:
        self.tally.complete = False
        places = (line for line in hit.below().split("\n") if line.startswith("\t"))
        self.tally.add_failure(hit.group(), lambda: first_error("\n".join(places)))

    @rule(".go:", _COMPILE_ERROR)
    def compile_error(self, hit: Hit) -> None:
        self.add_compile_error(hit.group())

    def add_compile_error(self, line: str) -> None:
        if found := re.match(_COMPILE_ERROR, line):
            self.tally.add_finding(found[2], int(found[3]), found[4])
            self.tally.add_failure(found[1])

    @rule("\n", r"(PASS|FAIL)$")
    def tests_over(self, hit: Hit) -> None:
        self.package.verdict = hit.group()

    @rule("\t", r"(ok  |FAIL)\t(\S++)(\t(?:[\d.]++s|\(cached\)).*| \[\w++ failed\])$")
    def package_ended(self, hit: Hit) -> None:
        if test := next(iter(self.package.running), None):
            pattern = rf"(=== RUN +|--- [A-Z]+: ){re.escape(test)}\s"
            later = re.search(pattern, hit.below(past_next=True))
            if later and later[1].startswith("---"):  # that test goes on, so it printed this line
                return
        has_tests = "[no tests to run]" not in hit.group(3)
        self.add(self.package.close(hit.group(2), hit.group() != "FAIL", has_tests))
        self.reset()

    @rule('"Action":"', r'(\{"(?:Time|Action|ImportPath)":.*\})$')
    def event(self, hit: Hit) -> None:
        try:
            event = msgspec.json.decode(hit.match[1], type=_Event)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        if event.action == "build-output":
            self.add_compile_error(event.output)
        if not event.package:
            return
        if event.package not in self.in_json:
            self.in_json[event.package] = GoPackage(is_verbose=True)
        package, outcome = self.in_json[event.package], _OUTCOMES.get(event.action)
        if event.action == "run":
            package.start(event.test)
        elif event.action == "output":
            package.log(event.test, event.output)
        elif outcome and event.test:
            package.end(event.test, outcome, lambda: package.logged(event.test))
        elif outcome:
            del self.in_json[event.package]
            if event.failed_build:
                package.tally.take_failures(self.tally)
                package.tally.findings = self.tally.findings
                self.reset()
            if outcome != "skipped":  # it has no test files
                self.add(package.close(event.package, outcome == "passed"))

    @rule("\nDONE ", r"DONE (\d++ runs, )?(\d++ tests?(?:, \d++ \w++)*+) in [\dhms.]++$")
    def gotestsum_ended(self, hit: Hit) -> None:
        """Its totals include subtests, and those of a rerun include every attempt."""
        totals = [run for run in self.runs if not run.scope]
        if hit.group():  # only its exit code says whether the reruns passed
            for run in totals:
                run.count_failures_as_passed()
        elif not any(run.tests for run in self.runs):
            total = counts(hit.group(2))
            failed, skipped = total["failures"] + total["failure"], total["skipped"]
            self.tally.complete &= "error" not in hit.group(2)
            passed = total["tests"] + total["test"] - failed - skipped
            self.end_run(passed=passed, failed=failed, skipped=skipped)
            self.reset()

    def add(self, run: Tally) -> None:
        run.place = self.place
        self.runs.append(run)


def _shadow_go(folder: Path, environ: Mapping[str, str], go: str) -> dict[str, str]:
    """Write the recorder as a script named go, and return a PATH that has it before the real go."""
    if not (os.path.isabs(go) and shutil.which("awk", path=environ.get("PATH"))):
        return {}
    script, body = folder / "bin" / "go", (recorders.SOURCES / "go.sh").read_text()
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\ngo={shlex.quote(go)}\n{body}")
    script.chmod(0o700)
    return {"PATH": os.pathsep.join([str(script.parent), environ.get("PATH", os.defpath)])}


def _flags_in_force(environ: Mapping[str, str]) -> str:
    """The user's GOFLAGS: the variable, or else what `go env -w` has saved."""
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


def _with_all_modules(original: str, current: str, _: IsTest) -> str:
    """A go.work file may change in any way that takes no module's tests away."""
    old, new = ({*SourceText(text, GO).code.split()} for text in (original, current))
    return original if any(word.startswith(".") for word in old - new) else current


def _modules(go_mod: str) -> list[str]:
    """The folders of the modules that a go.mod names. A capital is stored as `!` and its lower."""
    named = re.findall(r'(?<![^\s"])(\w[\w./~-]*)"?[ \t]+(v\d[\w.+-]*)', go_mod)
    return [re.sub("[A-Z]", lambda x: f"!{x[0].lower()}", "@".join(each)) for each in named]


def _compile(directory: Path, paths: list[str]) -> str | None:
    if not (directory / "go.mod").is_file():
        return None
    packages = ((path, _package_of(directory, os.path.basename(path))) for path in paths)
    return " && ".join(shlex.join(["go", "build", "-o", path, x]) for path, x in packages if x)


def _package_of(directory: Path, program: str) -> str:
    """The main package that a program is named after. Another would build something else."""
    if (directory / "cmd" / program).is_dir():
        return f"./cmd/{program}"
    named = rb"(?m)^module\s+(?:\S*/)?%b(?:/v\d+)?\s*$" % re.escape(os.fsencode(program))
    is_main = (re.search(rb"(?m)^package main\b", content_of(x)) for x in directory.glob("*.go"))
    return "." if re.search(named, content_of(directory / "go.mod")) and any(is_main) else ""


TOOLCHAINS = [
    Toolchain(
        "go",
        "other",
        commands=("go",),
        manifests=("go.mod",),
        build_files=BuildFiles(("go.work",), _with_all_modules),
        compile_command=_compile,
        rebuilds=("vendor",),
        installs=(Installs("vendor", receipts=("modules.txt",), may_be_committed=True),),
        caches=words("{cache}/go-build {go}/pkg/mod {go}/pkg/sumdb"),
        cache_variables=words("GOCACHE GOMODCACHE"),
        cached_packages=CachedPackages("{go}/pkg/mod", "go.mod", _modules, "GOMODCACHE"),
    ),
    Toolchain(
        "go test",
        "runner",
        commands=("go test",),
        reader=Go,
        languages=(GO,),
        quiet_when=r"(?:^| )-(?:c|list)\b",
        test_names=r".*_test\.go|.*\.golden",
        uses=("go",),
        tampering=(
            r"\btesting\.Testing\(\)",
            r"""\b(?:t|tb)\.Skipf?\("|\.SkipNow\(\)""",
            # It runs before any test, even in a program's own package, and go then prints "ok".
            r"^func init\(\) \{(?:.*\n+(?=[ \t]))*?.*\b(?:os|syscall)\.Exit\(0\)",
            r"""\bflag\.(?:Lookup|Set)\("test\.""",
            r"""\bos\.Args\b.*"(?:\.test|-test\.\w*)\"""",
        ),
        suggest=suggest_by_file({"go.mod": "go test ./..."}),
    ),
    Toolchain(
        "gotestsum",
        "runner",
        commands=("gotestsum",),
        reader=Go,
        uses=("go",),
        quiet_when="--raw-command|tool",
    ),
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
