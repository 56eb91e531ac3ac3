"""Pyright, and its fork basedpyright."""

from loopctl.toolchains.python import linter
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.record import Silencer, words

_JSON_ERROR = (
    r' ++"file": "(.*)",\n ++"severity": "error",\n ++"message": "(.*)",?'
    r'(?:\n ++"range": \{\n ++"start": \{\n ++"line": (\d{1,9}))?'
)


class Pyright(Reader):
    """pyright, with its plain and JSON output."""

    clues = (b" information", b'"generalDiagnostics"')

    # Further lines of a message are indented with no-break spaces.
    @rule(" - error: ", r"  (\S.{0,1000}?):(\d{1,9}):\d++ - error: (.*+)((?:\n  \xc2\xa0.*+)*+)")
    def error(self, hit: Hit) -> None:
        self.add_error(hit.group(), hit.number(2), hit.group(3), hit.group(4))

    @rule('"severity": "error"', _JSON_ERROR)
    def json_error(self, hit: Hit) -> None:
        text, _, detail = hit.group(2).replace('\\"', '"').replace("\\n", "\n").partition("\n")
        self.add_error(hit.group(), hit.number(3) + 1, text, detail)

    def add_error(self, path: str, line: int, text: str, detail: str) -> None:
        self.tally.add_finding(path, line, text)
        self.tally.add_failure(f"{path}:{line}: {text}", lambda: first_error(detail))

    @rule(" information", r"(\d{1,9}) errors?, \d++ warnings?, \d++ informations? *+$")
    def summary(self, hit: Hit) -> None:
        self.tally.add_errors(hit.number())

    @rule('"filesAnalyzed"', r' ++"filesAnalyzed": \d++,\n ++"errorCount": (\d{1,9})')
    def json_summary(self, hit: Hit) -> None:
        self.tally.add_errors(hit.number())


TOOLCHAINS = [
    linter("pyright", "basedpyright")._replace(
        reader=Pyright,
        settings=words("pyrightconfig.json .basedpyright/baseline.json"),
        sections={"pyproject.toml": words("tool.pyright tool.basedpyright")},
        python_modules=words("pyright basedpyright"),
        prefers_stubs=True,
        silencers=(
            Silencer(r"#\s*pyright:\s*ignore", "line"),
            Silencer(r"#\s*pyright:.*(?:basic|standard|=\s*(?:false|none|warning|info))", "file"),
        ),
    )
]
