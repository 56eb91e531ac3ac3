"""Ruff."""

from loopctl.toolchains.python import FORMAT_OFF, NOQA, linter
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.record import Silencer, words


class Ruff(Reader):
    clues = (b"\nFound ", b"\nAll checks passed!")

    def reset(self) -> None:
        self.listed = False

    @rule(
        "--> ",
        r"((?:[A-Z]++\d++ |(?!error|warning|note|help)[a-z-]++: ).*+)"
        r"\n ++--> ((.+?)(?::cell \d++)?:(\d{1,9}):\d++)$",
    )
    def full(self, hit: Hit) -> None:
        self.listed = True
        self.tally.add_finding(hit.group(3), hit.number(4), hit.group())
        self.tally.add_failure(f"{hit.group(2)}: {hit.group()}")

    @rule(
        ": ", r"(([^\s:]++):(\d{1,9}):\d++: ((?:[A-Z]++\d++ |(?!error|warning|note)[a-z-]++: ).*))"
    )
    def concise(self, hit: Hit) -> None:
        self.listed = True
        self.tally.add_finding(hit.group(2), hit.number(3), hit.group(4))
        self.tally.add_failure(hit.group())

    @rule("\nFound ", r"Found (\d{1,9}) errors?(?: \(\d++ fixed, (\d{1,9}) remaining\))?\.$")
    def summary(self, hit: Hit) -> None:
        if self.listed or "error TS" not in hit.above():  # tsc may end with the same words
            self.tally.add_errors(hit.number(2 if hit.group(2) else 1))
        self.reset()

    @rule("\nAll checks passed!", r"All checks passed!$")
    def clean(self, hit: Hit) -> None:
        self.tally.add_errors(0)


TOOLCHAINS = [
    linter("ruff")._replace(
        reader=Ruff,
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
