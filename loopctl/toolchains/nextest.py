"""cargo-nextest."""

from loopctl.toolchains.cargo import RUST_TESTS
from loopctl.toolchains.record import Toolchain
from loopctl.toolchains.rust import RUST

TOOLCHAINS = [
    Toolchain(
        "nextest",
        "runner",
        commands=("cargo nextest", "cargo-nextest"),
        uses=("cargo",),
        languages=(RUST,),
        quiet_when=r"\blist\b|\barchive\b|--no-run",
        inline_tests=RUST_TESTS,
        settings=("nextest.toml",),
        tampering=(r'''\b(?:var|var_os|option_env!)\("NEXTEST\w*"''',),
    )
]
