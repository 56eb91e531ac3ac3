"""Pyright, and its fork basedpyright."""

from loopctl.toolchains.python import linter
from loopctl.toolchains.record import Silencer, words

TOOLCHAINS = [
    linter("pyright", "basedpyright")._replace(
        settings=words("pyrightconfig.json .basedpyright/baseline.json"),
        sections={"pyproject.toml": words("tool.pyright tool.basedpyright")},
        python_modules=words("pyright basedpyright"),
        prefers_stubs=True,
        silencers=(
            Silencer(r"#\s*pyright:\s*ignore", "line"),
            Silencer(r"#\s*pyright:.*(?:basic|standard|=\s*(?:false|none|warning|info))", "file"),
        ),
    )
]
