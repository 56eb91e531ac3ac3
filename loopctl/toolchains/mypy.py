"""mypy."""

from loopctl.toolchains.python import linter
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.record import Silencer, words


class Mypy(Reader):
    clues = (b" source file", b"(errors prevented")

    @rule(": error: ", r"(([^\s:]+\.pyi?)(?::(\d{1,9})(?::\d++){0,3})?: error: (.*))")
    def error(self, hit: Hit) -> None:
        self.tally.add_finding(hit.group(2), hit.number(3), hit.group(4))
        self.tally.add_failure(hit.group(), hit.error)

    @rule("\nFound ", r"Found (\d{1,9}) errors? in \d++ files? \((checked|errors prevented)")
    def summary(self, hit: Hit) -> None:
        self.tally.add_errors(hit.number())
        self.tally.complete &= hit.group(2) == "checked"

    @rule("\nSuccess: ", r"Success: no issues found in ")
    def clean(self, hit: Hit) -> None:
        self.tally.add_errors(0)


TOOLCHAINS = [
    linter("mypy", "dmypy")._replace(
        reader=Mypy,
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
