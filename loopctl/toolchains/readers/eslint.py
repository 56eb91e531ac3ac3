"""ESLint's stylish format."""

from loopctl.toolchains.readers.reader import Hit, Reader, rule


class Eslint(Reader):
    clues = (b" problem",)

    def reset(self) -> None:
        self.file = ""
        self.warnings = 0

    @rule("  error  ", r"(\S.*+)(?=\n ++\d++:\d++ ++(?:error|warning)  )")
    def heading(self, hit: Hit) -> None:
        self.file = hit.group()

    @rule("  error  ", r" ++(\d++:\d++) ++error  (.*)")
    def error(self, hit: Hit) -> None:
        self.tally.add_failure(f"{self.file}:{hit.group()}: {' '.join(hit.group(2).split())}")

    @rule("✖ ", r"✖ \d++ problems? \((\d{1,9}) errors?, (\d{1,9}) warnings?\)")
    def summary(self, hit: Hit) -> None:
        self.tally.add_errors(hit.number())
        self.warnings = hit.number(2)

    @rule("too many warnings", r"ESLint found too many warnings")
    def over_the_limit(self, hit: Hit) -> None:
        self.tally.add_errors(self.warnings)
