"""Bun: a package manager, an interpreter and a test runner."""

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.record import Toolchain

TOOLCHAINS = [
    Toolchain(
        "bun", "tasks", commands=("bun",), uses=("npm",), caches=("{home}/.bun/install/cache",)
    ),
    Toolchain(
        "bun test",
        "runner",
        commands=("bun test",),
        languages=(JAVASCRIPT,),
        quiet_when="--reporter",
        settings=("bunfig.toml",),
        set_up_keys="preload",
        tampering=(r"\bBun\.(?:jest\b|main\b.*\.test)", r"""['"]bun:test['"]"""),
    ),
]
