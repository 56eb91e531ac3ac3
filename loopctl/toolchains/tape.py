"""tape."""

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.record import Toolchain

TOOLCHAINS = [
    Toolchain(
        "tape",
        "runner",
        commands=("tape",),
        languages=(JAVASCRIPT,),
        quiet_when="--help",
        tampering=(r"\bTest\.prototype\.(?:_assert|\w*[eE]qual|ok)\s*=(?!=)",),
    )
]
