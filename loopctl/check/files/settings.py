"""Where the tools of a check read their settings: whole files, and sections of shared files."""

import fnmatch
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from loopctl import toolchains
from loopctl.check.files.sections import Key
from loopctl.check.files.tree import OriginalTree
from loopctl.process import syntax
from loopctl.toolchains import Toolchain
from loopctl.toolchains.record import words

IGNORE_FILES = (".gitignore", ".ignore")
_CONFIG_OPTIONS = words(
    "-c -p -f --config --config-file --rcfile --project --cov-config --ignore-path --noxfile"
)
_CONFIG_NAME = r"(?!pyproject|setup\.cfg)^.*(?:conf|rc\b|nox|ignore|lint|\.(?:ini|toml|cfg)$)"
_SET_UP_NAME = r"(?i)set.?up|teardown|bootstrap|preload|helper|matcher|mock|test"
_INHERITS = r"""(?<![\w-])(?:extends?|inherit_from)['"]?\s*[:=][\s-]*(\[[^]]*|[^\s,}]+)"""

# Ignore-file patterns for what snapshots record even if git ignores it.
ALWAYS_WATCHED = tuple(
    dict.fromkeys(
        pattern
        for tool in toolchains.known()
        for pattern in (
            *(f"**/{glob}" if "/" in glob else glob for glob in tool.settings),
            *tool.sections,
            *tool.always_recorded,
        )
    )
)


class ToolSettings:
    def __init__(self, tools: Collection[Toolchain]) -> None:
        self._tools = tools
        globs = [glob for tool in tools for glob in tool.settings]
        self._name = re.compile("|".join(fnmatch.translate(g) for g in globs if "/" not in g))
        self._endings = tuple(f"/{glob}" for glob in globs if "/" in glob)
        self._shared_names = {name for tool in tools for name in tool.sections}

    def is_whole_file(self, path: str) -> bool:
        return bool(self._name.match(path.rpartition("/")[2])) or f"/{path}".endswith(self._endings)

    def sections(self, path: str) -> list[Key]:
        if (name := path.rpartition("/")[2]) not in self._shared_names:
            return []
        keys = (key for tool in self._tools for key in tool.sections.get(name, ()))
        return [tuple(key.split(".")) for key in dict.fromkeys(keys)]


def named_by_options(tool: Toolchain, args: Sequence[str]) -> list[str]:
    """The settings files that a command gives a tool."""
    values = syntax.option_values(args, _CONFIG_OPTIONS)
    # The same letters mean other things too: `prettier -c a.js`, `pytest -f a.py`.
    return [
        v for v in values if tool.name == "tsc" or re.match(_CONFIG_NAME, posixpath.basename(v))
    ]


def extended_files(tool: Toolchain, folder: str, named: list[str], tree: OriginalTree) -> list[str]:
    """The files from which a tool's settings inherit, at any remove. `named` are settings too."""
    own = (posixpath.join(folder, name.replace("*", "")) for name in tool.settings)
    shared = (posixpath.join(folder, name) for name in tool.sections)
    pending = [path for path in (*named, *own, *shared) if path in tree.files]
    inherited: list[str] = []
    for file in pending:  # the list grows as files are found
        for name in re.findall(r"[\w./-]+", " ".join(re.findall(_INHERITS, tree.text(file)))):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
            found = [p for p in (path, f"{path}.json") if p in tree.files and p not in pending]
            pending += found
            inherited += found
    return inherited


def set_up_files(runner: Toolchain, folder: str, tree: OriginalTree) -> Iterator[str]:
    """The scripts that a runner's settings have it run before the tests."""
    for glob in (*runner.settings, *runner.sections) if runner.set_up_keys else ():
        for file in fnmatch.filter(tree.files, posixpath.join(folder, glob)):
            setting = rf"""\b(?:{runner.set_up_keys})['"]?\s*[:= ]\s*(\[[^]]*|\S+)"""
            values = " ".join(re.findall(setting, tree.text(file)))
            for name in re.findall(r"[\w./-]+", values):
                path = posixpath.normpath(posixpath.join(folder, name.lstrip("/")))
                # The same settings load parts of the product too, such as a polyfill.
                if re.search(_SET_UP_NAME, posixpath.basename(path)):
                    yield from (p for p in (path, f"{path}.js", f"{path}.ts") if p in tree.files)
