"""All that loopctl knows of each test runner, linter and build tool.

To add a tool, write a module with a `TOOLCHAINS` list and name it in `_MODULES`. Lesser tools
share the module of their language.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from loopctl.toolchains.record import FolderHook, Language, Toolchain
from loopctl.toolchains.source import SourceText, Suppression

if TYPE_CHECKING:
    from loopctl.toolchains.readers.reader import Reader

__all__ = [
    "Suppression",
    "Toolchain",
    "folder_hooks",
    "is_folder_hook",
    "known",
    "known_readers",
    "language_of",
    "runner_tampering",
    "started_by",
    "suppressions",
]

_DETECTS_LOOPCTL = r"""['".]LOOPCTL_(?:RUN|ROUND)\b"""
# `loopctl new` takes the first suggestion, in this order.
_MODULES = (
    "npm",
    "make",
    "cargo",
    "nextest",
    "go",
    "gradle",
    "maven",
    "jvm",
    "deno",
    "others",
    "phpunit",
    "rspec",
    "minitest",
    "pytest",
    "unittest",
    "doctest",
    "tox",
    "ruff",
    "mypy",
    "pyright",
    "python",
    "cmake",
    "bats",
    "shell",
    "node",
    "bun",
    "jest",
    "vitest",
    "mocha",
    "tape",
    "playwright",
    "eslint",
    "tsc",
)


@cache
def known() -> tuple[Toolchain, ...]:
    """Every toolchain. They are loaded on first use, as most commands need none."""
    modules = (import_module(f"{__name__}.{name}") for name in _MODULES)
    return tuple(tool for module in modules for tool in module.TOOLCHAINS)


@cache
def known_readers() -> "Sequence[type[Reader]]":
    """Every reader, sorted by name, so that adding a toolchain does not reorder the others."""
    return sorted({tool.reader for tool in known() if tool.reader}, key=lambda kind: kind.__name__)


@cache
def _by_command() -> dict[str, Toolchain]:
    return {name: tool for tool in known() for name in (*tool.commands, *tool.project_wrappers)}


def started_by(program: str, args: Sequence[str] = ()) -> Toolchain | None:
    """The toolchain that a program, named without its folder, starts with these arguments."""
    options = [arg for arg in args if arg.startswith("--")]
    subcommand = [arg for arg in args if arg[:1] not in "+-"][:1]
    without_version = re.sub(r"-?[\d.]+$", "", program)
    names = [*(f"{program} {word}" for word in (*subcommand, *options)), program, without_version]
    return next(filter(None, map(_by_command().get, names)), None)


@cache
def folder_hooks() -> dict[str, FolderHook]:
    """By the name of the runner that loads each."""
    return {tool.name: tool.folder_hook for tool in known() if tool.folder_hook}


def is_folder_hook(path: str) -> bool:
    """Whether a runner loads this file unasked, for the tests around it, as with conftest.py."""
    return any(path.rpartition("/")[2] == hook.name for hook in folder_hooks().values())


def language_of(path: str, text: str = "") -> Language | None:
    """By a file's suffix, or else by the interpreter in the first line of its text."""
    languages = (language for tool in known() for language in tool.languages)
    if found := next((each for each in languages if path.endswith(each.suffixes)), None):
        return found
    first_line = re.match(r"#!(.*)", text)
    names = re.findall(r"[\w.]+(?!\S)", first_line[1]) if first_line else []
    tools = filter(None, map(started_by, names))
    return next((tool.languages[0] for tool in tools if tool.languages), None)


def suppressions(path: str, text: str) -> list[Suppression]:
    """The comments and attributes in a source file that turn a linter off, and what each covers."""
    if not (language := language_of(path, text)):
        return []
    source = SourceText(text, language)
    silencers = (s for tool in known() if language in tool.languages for s in tool.silencers)
    return sorted({found for silencer in silencers for found in source.suppressions(silencer)})


def runner_tampering(path: str, text: str) -> list[str]:
    """The lines of product code that detect a test runner, patch it, skip tests or exit past it."""
    if not (language := language_of(path)):
        return []
    patterns = [sign for tool in known() if language in tool.languages for sign in tool.tampering]
    patterns.append(_DETECTS_LOOPCTL)
    source = SourceText(text, language)
    # Signs of an entry point count only in code, or in a `#!` first line.
    signs = re.finditer(language.entry_point, text)
    is_program = any(sign[0] == "#!" or source.part_at(sign.start()) != "comment" for sign in signs)
    if language.exits and not is_program:
        patterns.append(language.exits)
    return source.lines_matching(patterns)
