"""ESLint."""

from loopctl.toolchains.node import JAVASCRIPT, disable_comments
from loopctl.toolchains.record import Silencer, Toolchain, words

TOOLCHAINS = [
    Toolchain(
        "eslint",
        "linter",
        commands=("eslint",),
        languages=(JAVASCRIPT,),
        settings=words("eslint.config.* .eslintrc* .eslintignore eslint-suppressions.json"),
        sections={"package.json": words("eslintConfig eslintIgnore")},
        obeys_ignore_files=True,
        silencers=(
            *disable_comments("eslint"),
            Silencer(r"""/\*\s*eslint\s[^*]*:\s*\[?\s*['"]?(?:off|warn|0|1)\b""", "file"),
        ),
    )
]
