"""Type checkers and linters: they give a number of errors, and run no tests."""

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.tally import Hit, Reader, rule


class Tsc(Reader):
    """Plain output has no summary, so the errors themselves are counted."""

    clues = (b"error TS",)

    @rule("error TS", r"((?:\S.{0,300}?(?:\d\):|\d -) )?error TS(\d{4,6}): .*+)((?:\n  .*+){0,4})")
    def error(self, hit: Hit) -> None:
        self.tally.add_errors(1)
        self.tally.add_failure(hit.group(), lambda: first_error(hit.group(3)))
        if hit.number(2) < 1200:  # a syntax error, after which no types are checked
            self.tally.complete = False


class Mypy(Reader):
    clues = (b" source file", b"(errors prevented")

    @rule(": error: ", r"([^\s:]++(?::\d++){0,4}: error: .*)")
    def error(self, hit: Hit) -> None:
        self.tally.add_failure(hit.group(), hit.error)

    @rule("\nFound ", r"Found (\d{1,9}) errors? in \d++ files? \((checked|errors prevented)")
    def summary(self, hit: Hit) -> None:
        self.tally.add_errors(hit.number())
        self.tally.complete &= hit.group(2) == "checked"

    @rule("\nSuccess: ", r"Success: no issues found in ")
    def clean(self, hit: Hit) -> None:
        self.tally.add_errors(0)


class Ruff(Reader):
    clues = (b"\nFound ", b"\nAll checks passed!")

    def reset(self) -> None:
        self.listed = False

    @rule("--> ", r"((?:[A-Z]++\d++ |(?!error|warning|note|help)[a-z-]++: ).*+)\n ++--> (.*)")
    def full(self, hit: Hit) -> None:
        self.listed = True
        self.tally.add_failure(f"{hit.group(2)}: {hit.group()}")

    @rule(": ", r"([^\s:]++:\d++:\d++: (?:[A-Z]++\d++ |(?!error|warning|note)[a-z-]++: ).*)")
    def concise(self, hit: Hit) -> None:
        self.listed = True
        self.tally.add_failure(hit.group())

    @rule("\nFound ", r"Found (\d{1,9}) errors?(?: \(\d++ fixed, (\d{1,9}) remaining\))?\.$")
    def summary(self, hit: Hit) -> None:
        if self.listed or "error TS" not in hit.above():  # tsc may end with the same words
            self.tally.add_errors(hit.number(2 if hit.group(2) else 1))
        self.reset()

    @rule("\nAll checks passed!", r"All checks passed!$")
    def clean(self, hit: Hit) -> None:
        self.tally.add_errors(0)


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
