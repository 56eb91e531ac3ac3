"""mypy."""

import ast
from collections.abc import Collection

from loopctl.toolchains.doctest import definitions
from loopctl.toolchains.python import linter
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.record import Silencer, words
from loopctl.toolchains.unittest import parse

Function = ast.FunctionDef | ast.AsyncFunctionDef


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


def _lost_annotations(old: str, faulted: Collection[int], new: str) -> list[str]:
    """The faulted functions that no longer have any annotation, so that mypy skips them."""
    now = _functions(new)
    return [
        name
        for name, function in _functions(old).items()
        if any(function.lineno <= line <= (function.end_lineno or 0) for line in faulted)
        and name in now
        and _is_annotated(function)
        and not _is_annotated(now[name])
    ]


def _functions(source: str) -> dict[str, Function]:
    found = definitions(module) if (module := parse(source.removeprefix("\ufeff"))) else ()
    return {name: node for name, node in found if isinstance(node, Function)}


def _is_annotated(function: Function) -> bool:
    parameters = (node for node in ast.walk(function.args) if isinstance(node, ast.arg))
    return bool(function.returns or any(parameter.annotation for parameter in parameters))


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
            Silencer(r"(?m)^assert (?:False\b|sys\.platform\b)", "region", in_code=True),
        ),
        no_longer_checked=_lost_annotations,
        generated=(".mypy_cache/",),
    )
]
