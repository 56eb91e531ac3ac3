"""Mocha."""

from loopctl.toolchains.node import JAVASCRIPT, reads_variable
from loopctl.toolchains.record import Toolchain, words

TOOLCHAINS = [
    Toolchain(
        "mocha",
        "runner",
        commands=words("mocha _mocha"),
        languages=(JAVASCRIPT,),
        quiet_when=r"(?:-R|--reporter)[ =](?!spec|dot)",
        runs_whole_folders=True,
        settings=words(".mocharc* mocha.opts"),
        sections={"package.json": ("mocha",)},
        set_up_keys=r"require|file",
        tampering=(
            reads_variable("MOCHA_WORKER_ID"),
            r"\b(?:Runner|Runnable|Assertion)\.prototype\.(?:fail|run|assert)\s*=(?!=)",
        ),
    )
]
