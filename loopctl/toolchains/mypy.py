"""mypy."""

from loopctl.toolchains.python import linter
from loopctl.toolchains.record import Silencer, words

TOOLCHAINS = [
    linter("mypy", "dmypy")._replace(
        settings=words("mypy.ini .mypy.ini"),
        prefers_stubs=True,
        silencers=(
            Silencer(r"#\s*type:\s*ignore", "line", whole_file_at_top=True),
            Silencer(r"#\s*mypy:.*(?:ignore|disable|\ballow|\bno[-_]|=\s*[Ff]alse)", "file"),
            Silencer(r"@(?:\w+\.)?no_type_check\b", "next item", in_code=True),
            Silencer(r"\bif not (?:\w+\.)?TYPE_CHECKING\b", "next item", in_code=True),
        ),
        generated=(".mypy_cache/",),
    )
]
