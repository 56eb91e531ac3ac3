"""The TypeScript compiler."""

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule


class Tsc(Reader):
    """Plain output has no summary, so the errors themselves are counted."""

    clues = (b"error TS",)

    @rule("error TS", r"((?:\S.{0,300}?(?:\d\):|\d -) )?error TS(\d{4,6}): .*+)((?:\n  .*+){0,4})")
    def error(self, hit: Hit) -> None:
        self.tally.add_errors(1)
        self.tally.add_failure(hit.group(), lambda: first_error(hit.group(3)))
        if hit.number(2) < 1200:  # a syntax error, after which no types are checked
            self.tally.complete = False
