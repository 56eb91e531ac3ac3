"""ESLint."""

from loopctl.toolchains.node import JAVASCRIPT, disable_comments
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Tally
from loopctl.toolchains.record import Silencer, Toolchain, words


class Eslint(Reader):
    """ESLint's stylish format."""

    clues = (b" problem",)

    def reset(self) -> None:
        self.file = ""
        self.warnings = 0
        self.warned = Tally()  # warnings count only once there are too many

    @rule("  ", r"(\S.*+)(?=\n ++\d++:\d++ ++(?:error|warning)  )")
    def heading(self, hit: Hit) -> None:
        self.file = hit.group()

    @rule("  ", r" ++((\d{1,9}):\d++) ++(error|warning)  (.*)")
    def problem(self, hit: Hit) -> None:
        text = " ".join(hit.group(4).split())
        run = self.tally if hit.group(3) == "error" else self.warned
        run.add_finding(self.file, hit.number(2), text)
        run.add_failure(f"{self.file}:{hit.group()}: {text}")

    @rule("✖ ", r"✖ \d++ problems? \((\d{1,9}) errors?, (\d{1,9}) warnings?\)")
    def summary(self, hit: Hit) -> None:
        self.tally.add_errors(hit.number())
        self.warnings = hit.number(2)

    @rule("too many warnings", r"ESLint found too many warnings")
    def over_the_limit(self, hit: Hit) -> None:
        self.warned.add_errors(self.warnings)
        self.runs.append(self.warned)
        self.reset()


TOOLCHAINS = [
    Toolchain(
        "eslint",
        "linter",
        commands=("eslint",),
        reader=Eslint,
        languages=(JAVASCRIPT,),
        settings=words("eslint.config.* .eslintrc* .eslintignore eslint-suppressions.json"),
        sections={"package.json": words("eslintConfig eslintIgnore")},
        obeys_ignore_files=True,
        silencers=(
            *disable_comments("eslint"),
            Silencer(r"""/\*\s*eslint\s[^*]*:\s*\[?\s*['"]?(?:off|warn|0|1)\b""", "file"),
        ),
    )
]
