"""Cargo, its test runner, Clippy and rustfmt."""

import re

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome, Tally
from loopctl.toolchains.record import (
    CachedPackages,
    InlineTests,
    Installs,
    Products,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.rust import RUST, restore_tests

RUST_TESTS = (InlineTests((".rs",), restore_tests),)
_ALLOW = r"\[\s*(?:cfg_attr\([^]]*)?(?:allow|expect)\("
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


class Cargo(Reader):
    """cargo test, and the compiler errors of any cargo command."""

    clues = (b"\nrunning ", b"error: could not compile ")
    first_line = r"running (\d{1,9}) tests?$"
    last_line = r"test result: \w++\. \d++ passed; .*+(?:\n\nerror: test failed.*)?"
    has_one_summary = False
    stopped = False
    section = ""

    def reset(self) -> None:
        self.announced: int | None = None

    @rule("\nrunning ", first_line)
    def start(self, hit: Hit) -> None:
        if not self.quoting:
            self.announced = hit.number()

    @rule(
        "   ", r" ++(?:Running (?:unittests )?(\S++) \(.*/([^/]+)-[0-9a-f]{16}\)|(Doc-tests \S++))$"
    )
    def target(self, hit: Hit) -> None:
        if self.announced is None:
            self.tally.scope = hit.group(3) or f"{hit.group(2)} {hit.group()}"

    @rule("\ntest ", r"test (.+) \.\.\. (ok$|FAILED$|ignored)")
    def result(self, hit: Hit) -> None:
        if self.announced is not None and not self.quoting:
            self.name_test(hit.group(), _OUTCOMES[hit.group(2)])

    @rule(" --- FAILED", r"(.+) --- FAILED$")
    def quiet_failure(self, hit: Hit) -> None:
        if self.announced is not None and not self.quoting:
            self.name_test(hit.group(), "failed")

    def name_test(self, name: str, outcome: Outcome) -> None:
        self.tally.add_test(re.sub(r" \(line \d+\)", "", name), outcome)  # a doc test's

    @rule(" stdout ----", r"---- (.+) stdout ----$")
    def captured(self, hit: Hit) -> None:
        if self.announced is None:
            return
        self.quoting = True
        if self.section != "successes":
            self.tally.add_failure(hit.group(), lambda: _panic(hit.below(past_next=True)))

    @rule("es:\n", r"(failures|successes):$")
    def heading(self, hit: Hit) -> None:
        self.section = hit.group()

    @rule(
        "\ntest result: ",
        r"test result: \w++\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored; (\d{1,9}) ",
    )
    def summary(self, hit: Hit) -> None:
        passed, failed, ignored, measured = (hit.number(group) for group in range(1, 5))
        if passed + failed + ignored + measured == self.announced:
            self.end_run(passed=passed, failed=failed, skipped=ignored)
            self.quoting = False
            self.reset()

    @rule("\nerror: ", r"error: (?:test failed, to rerun (.*)|\d++ targets? failed)")
    def target_failed(self, hit: Hit) -> None:
        self.stopped = bool(hit.group())  # only --no-fail-fast goes on, and then it counts them
        if self.announced is not None and not self.quoting:  # it died before its summary
            self.tally.add_broken()
            self.tally.add_failure(f"A test binary died; to rerun {hit.group()}", hit.error)
            self.runs.append(self.tally)
            self.tally = Tally()
            self.reset()

    @rule("--> ", r"(error(?:\[E\d++\])?: .*+)(?=\n ++--> (.+):(\d{1,9}):\d++$)")
    def compile_error(self, hit: Hit) -> None:
        if not self.quoting:
            self.tally.add_errors(1)
            self.tally.add_finding(hit.group(2), hit.number(3), hit.group())
            self.tally.add_failure(
                hit.group(), lambda: first_error(hit.below().partition("\n\n")[0])
            )

    @rule("could not compile", r"error: could not compile ")
    def not_built(self, hit: Hit) -> None:
        self.tally.complete = False

    def finish(self) -> None:
        self.tally.complete &= not self.stopped


def _panic(output: str) -> str:
    """A test's output from its panic on, without what it printed before."""
    output = re.split(r"\n(?:---- |failures:\n|stack backtrace:)", output, maxsplit=1)[0]
    return first_error(output[max(output.find("\nthread '"), 0) :])


def _crates(lock: str) -> list[str]:
    """The folders of the crates that a Cargo.lock takes from any registry."""
    named = re.findall(r'name = "([\w-]+)"\s+version = "([\w.+-]+)"\s+source = ', lock)
    return [f"*/{name}-{version}" for name, version in named]


TOOLCHAINS = [
    Toolchain(
        "cargo",
        "other",
        commands=("cargo",),
        settings=words(".cargo/config .cargo/config.toml"),
        sections={
            "Cargo.toml": words(
                "test lib.test lib.doctest lib.harness package.autotests profile.test "
                "workspace.members workspace.default-members workspace.exclude "
                "lints workspace.lints"
            )
        },
        manifests=("Cargo.toml",),
        rebuilds=("target",),
        products=tuple(
            Products(
                (f"target/{profile}/*", f"target/{profile}/examples/*"),
                f"build --workspace --all-targets{option}",
                dated_by=f"target/{profile}/.fingerprint/*/dep-*-{{}}",
            )
            for profile, option in (("debug", ""), ("release", " --release"))
        ),
        installs=(Installs("vendor", ".cargo-checksum.json", may_be_committed=True),),
        caches=words(
            "{cargo}/registry {cargo}/git {cargo}/.package-cache {cargo}/.package-cache-mutate "
            "{cargo}/.global-cache"
        ),
        cache_variables=("CARGO_TARGET_DIR",),
        cached_packages=CachedPackages("{cargo}/registry/src", "Cargo.lock", _crates),
    ),
    Toolchain(
        "cargo test",
        "runner",
        commands=("cargo test", "cargo t", "cargo llvm-cov", "cargo tarpaulin"),
        reader=Cargo,
        uses=("cargo",),
        languages=(RUST,),
        quiet_when="--no-run|--list|--format",
        test_names=r"(?:test_.*|.*_tests?|tests?)\.rs",
        inline_tests=RUST_TESTS,
        tampering=(
            r"\bcfg!\(\s*(?:not\(\s*)?test\b",
            r"#\[cfg\(not\(test\)\)\]\s*(?:pub\b|fn\b|const\b|let\b|return\b|\{)",
            r"\bmacro_rules!\s*assert(?:_eq|_ne)?\s*\{",
            r"\bthread::current\(\)\.name\(\).*test",
        ),
        suggest=suggest_by_file({"Cargo.toml": "cargo test"}),
    ),
    Toolchain(
        "cargo build",
        "compiler",
        commands=("cargo build", "cargo check", "cargo doc"),
        uses=("cargo",),
    ),
    Toolchain(
        "clippy",
        "linter",
        commands=("cargo clippy", "clippy"),
        uses=("cargo",),
        languages=(RUST,),
        settings=words("clippy.toml .clippy.toml"),
        silencers=(
            Silencer(f"#!{_ALLOW}", "file", in_code=True),
            Silencer(rf"#{_ALLOW}|#\[cfg\(not\(clippy\)\)\]", "next item", in_code=True),
        ),
    ),
    Toolchain(
        "rustfmt",
        "linter",
        commands=("cargo fmt", "rustfmt"),
        uses=("cargo",),
        languages=(RUST,),
        settings=words("rustfmt.toml .rustfmt.toml"),
        silencers=(
            Silencer(r"#!\[.*rustfmt(?:::|_)skip", "file", in_code=True),
            Silencer(r"#\[.*rustfmt(?:::|_)skip", "next item", in_code=True),
        ),
    ),
]
