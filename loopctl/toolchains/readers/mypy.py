"""mypy."""

from loopctl.toolchains.readers.reader import Hit, Reader, rule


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
