"""Ruff."""

from loopctl.toolchains.python import FORMAT_OFF, NOQA, linter
from loopctl.toolchains.record import Silencer, words

TOOLCHAINS = [
    linter("ruff")._replace(
        settings=words("ruff.toml .ruff.toml"),
        obeys_ignore_files=True,
        silencers=(
            NOQA,
            *FORMAT_OFF,
            Silencer(r"(?i)#\s*ruff\s*:\s*(?:noqa|file-ignore)", "file"),
            Silencer(r"#\s*ruff\s*:\s*disable", "region", until=r"ruff\s*:\s*enable"),
            Silencer(r"#\s*ruff\s*:\s*ignore", "next item", "line"),
        ),
        generated=(".ruff_cache/",),
    )
]
