"""Cargo, its test runner, Clippy and rustfmt."""

from loopctl.toolchains.record import (
    InlineTests,
    Installs,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.rust import RUST, restore_tests

RUST_TESTS = (InlineTests((".rs",), restore_tests),)
_ALLOW = r"\[\s*(?:cfg_attr\([^]]*)?(?:allow|expect)\("

TOOLCHAINS = [
    Toolchain(
        "cargo",
        "other",
        commands=("cargo",),
        settings=words(".cargo/config .cargo/config.toml"),
        sections={
            "Cargo.toml": words(
                "test lib.test lib.doctest lib.harness package.autotests profile.test "
                "workspace.default-members workspace.exclude lints workspace.lints"
            )
        },
        manifests=("Cargo.toml",),
        installs=(Installs("vendor", ".cargo-checksum.json", may_be_committed=True),),
        caches=words(
            "{cargo}/registry {cargo}/git {cargo}/.package-cache {cargo}/.package-cache-mutate "
            "{cargo}/.global-cache"
        ),
        cache_variables=("CARGO_TARGET_DIR",),
    ),
    Toolchain(
        "cargo test",
        "runner",
        commands=("cargo test", "cargo t", "cargo llvm-cov", "cargo tarpaulin"),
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
