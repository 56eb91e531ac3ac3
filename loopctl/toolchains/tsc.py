"""The TypeScript compiler."""

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.record import Silencer, Toolchain, words

TOOLCHAINS = [
    Toolchain(
        "tsc",
        "linter",
        commands=words("tsc vue-tsc tsgo"),
        languages=(JAVASCRIPT,),
        settings=words("tsconfig*.json jsconfig.json"),
        silencers=(
            Silencer("@ts-nocheck", "file"),
            Silencer("@ts-(?:ignore|expect-error)", "next line"),
        ),
    )
]
