"""The TypeScript compiler."""

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.record import Silencer, Toolchain, words


class Tsc(Reader):
    """Reads tsc. Its plain output has no summary, so the errors themselves are counted."""

    clues = (b"error TS",)

    @rule(
        "error TS",
        r"((?:((?![\[(#<]|\d\S* )[^\s:][^:|>\n]{0,300}?)"
        r"(?:\((\d{1,9}),\d++\):|:(\d{1,9}):\d++ -) )?"
        r"(error TS(\d{4,6}): .*+))((?:\n  .*+){0,4})",
    )
    def error(self, hit: Hit) -> None:
        self.tally.add_errors(1)
        if hit.group(2):
            self.tally.add_finding(hit.group(2), hit.number(3) or hit.number(4), hit.group(5))
        self.tally.add_failure(hit.group(), lambda: first_error(hit.group(7)))
        if hit.number(6) < 1200:  # a syntax error, after which no types are checked
            self.tally.complete = False


TOOLCHAINS = [
    Toolchain(
        "tsc",
        "linter",
        commands=words("tsc vue-tsc tsgo"),
        reader=Tsc,
        languages=(JAVASCRIPT,),
        settings=words("tsconfig*.json jsconfig.json"),
        silencers=(
            Silencer("@ts-nocheck", "file"),
            Silencer("@ts-(?:ignore|expect-error)", "next line"),
        ),
    )
]
