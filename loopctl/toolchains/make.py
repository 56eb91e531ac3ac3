"""make and just."""

import re
import shlex
from pathlib import Path

from loopctl.files import content_of
from loopctl.toolchains.buildfile import (
    ABOUT_CHECKING,
    COMPILED_FILE,
    LINK_OPTION,
    BuildStatement,
    changed_words,
    keep_build_changes,
    names_test,
)
from loopctl.toolchains.record import IsTest, Toolchain, words

MAKEFILES = words("GNUmakefile makefile Makefile")  # in the order that make looks for them
JUSTFILES = words("justfile Justfile .justfile JUSTFILE")

_COMPILES = r"@?(?:\$[({](?:CC|CXX|AR|LD|FC)[)}]|cc|gcc|g\+\+|c\+\+|clang\+*|ar|gfortran) [^;|&>`]*"
_BUILD_WORD = (
    rf"{COMPILED_FILE}|{LINK_OPTION}|-[co]|\$[@<^]|\$[({{](?:LDLIBS|LDFLAGS|LIBS)[)}}]"
    r"|\$\(wildcard|[\w./]*\*\.(?:c|cc|cpp)\)"
)
_ASSIGNMENT = r"\s*([\w.-]+)\s*[:?+]*="


def _split(text: str) -> list[BuildStatement]:
    """Each line, together with the recipe under it."""
    line = r"(?:\\\r?\n|[^\n])*+"
    found = re.findall(rf"(?:^|\n){line}(?:(?:\n(?:#.*| *\r?))*\n\t{line})*", text)
    return [BuildStatement(re.split(r"[:?+]*=|:", part.strip())[0].strip(), part) for part in found]


def _lines(statement: str) -> list[str]:
    joined = re.sub(r"\\\r?\n", " ", statement)
    lines = (line.strip() for line in joined.split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def restore_makefile(original: str, current: str, is_test: IsTest) -> str:
    """The original Makefile, with only those changes that are about building the product."""

    def is_build_word(word: str) -> bool:
        return bool(re.fullmatch(_BUILD_WORD, word)) and not names_test(word, is_test)

    def changes_files_only(old: str, new: str) -> bool:
        """Whether a line differs only in the product's files and the libraries that it lists."""
        removed, added = changed_words(old.split(), new.split())
        name = re.split("[:=]", old)[0]
        keeps_a_test = any(names_test(word, is_test) for word in new.split())
        # Such a list may be the tests themselves, whatever they are called.
        if removed and re.search(ABOUT_CHECKING, name) and not keeps_a_test:
            return False
        return all(map(is_build_word, (*removed, *added)))

    def only_builds(old: str, new: str) -> bool:
        olds, news = _lines(old), _lines(new)
        if olds and news:
            if len(olds) != len(news) or not all(map(changes_files_only, olds, news)):
                return False
            recipe = zip(olds[1:], news[1:], strict=True)
            return all(
                re.fullmatch(_COMPILES, after) for before, after in recipe if before != after
            )
        if not (lines := olds or news):
            return True
        if assignment := re.match(_ASSIGNMENT, lines[0]):
            is_special = re.fullmatch(r"\..*|SHELL|MAKE\w*|PATH|CC|CXX", assignment[1])
            values = lines[0][assignment.end() :].split()
            is_plain = bool(values) and all(map(is_build_word, values)) and len(lines) == 1
            is_defined = re.search(rf"(?m)^\s*{re.escape(assignment[1])}\s*[:?+]*=", original)
            is_an_override = is_defined and "+=" not in assignment[0]
            return is_plain and not old and not is_special and not is_an_override
        is_compiled = all(re.fullmatch(_COMPILES, line) for line in lines[1:])
        is_first = not old and ":" not in current.partition(new)[0].replace(":=", "")
        files = lines[0].replace(":", " ").split()
        builds_a_test = any(names_test(word, is_test) for word in _words(" ".join(lines)))
        return is_compiled and not is_first and not builds_a_test and all(map(is_build_word, files))

    return keep_build_changes(original, current, _split, only_builds)


def _words(text: str) -> list[str]:
    return re.findall(r"[\w./-]+", text)


def _has_target(directory: Path, name: bytes) -> bool:
    return bool(re.search(rb"(?m)^%b *:(?!=)" % name, content_of(directory / "Makefile")))


def _compile(directory: Path, paths: list[str]) -> str | None:
    return shlex.join(["make", "--", *paths]) if (directory / "Makefile").is_file() else None


def _suggest(directory: Path) -> tuple[str, str] | None:
    return ("make test", "Makefile") if _has_target(directory, b"test") else None


TOOLCHAINS = [
    Toolchain(
        "make",
        "tasks",
        commands=words("make gmake"),
        always_recorded=words("GNUmakefile makefile"),
        build_command=lambda folder: "make build" if _has_target(folder, b"build") else None,
        compile_command=_compile,
        suggest=_suggest,
    ),
    Toolchain("just", "tasks", commands=("just",), always_recorded=(".justfile",)),
]
