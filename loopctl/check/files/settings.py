"""Where the tools of a check read their settings: whole files, and sections of shared files."""

import fnmatch
import posixpath
import re
from collections.abc import Collection

from loopctl import toolchains
from loopctl.check.files.sections import Key
from loopctl.toolchains import Toolchain

IGNORE_FILES = (".gitignore", ".ignore")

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
        if (name := posixpath.basename(path)) not in self._shared_names:
            return []
        keys = (key for tool in self._tools for key in tool.sections.get(name, ()))
        return [tuple(key.split(".")) for key in dict.fromkeys(keys)]
