"""Mapping paths from a directory to a second one: a worktree, a copy or a clone."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from loopctl.toolchains.record import PYTHON_ENVIRONMENT_MARKS

MOVES_VARIABLE = "LOOPCTL_MOVES"  # a line for each move, the outermost first: original, tab, copy
STARTUP_FOLDER = Path(__file__).with_name("startup")

# These say where the user or a program lives, not where the project's code does.
_FIXED_VARIABLES = ("HOME", "TMPDIR", "PWD", "OLDPWD", "_", "LOOPCTL_HOME", "LOOPCTL_PYTHON")
_FIXED_PREFIXES = ("XDG_", "GIT_", "LOOPCTL_ORIGINAL", MOVES_VARIABLE)


class Move(msgspec.Struct, frozen=True):
    """Maps paths from an original directory to its copy.

    Either may lie inside the other. A path that is already in the copy maps to itself.
    """

    original: Path
    copy: Path

    @property
    def back(self) -> "Move":
        return Move(self.copy, self.original)

    def path(self, path: Path) -> Path:
        """The same path in the copy, or the path itself if it lies outside the original."""
        nearest = next((p for p in (path, *path.parents) if p in (self.original, self.copy)), None)
        return self.copy / path.relative_to(nearest) if nearest else path

    def text(self, text: str) -> str:
        """The text, with each path in the original replaced by the same one in the copy."""
        longest_first = sorted((str(self.original), str(self.copy)), key=len, reverse=True)
        pattern = rf"(?<![\w.-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-]|\.\w)"
        return re.sub(pattern, lambda _: str(self.copy), text)

    def variables(self, variables: Mapping[str, str] | None = None) -> dict[str, str]:
        """What to set, over the environment and `variables`, for commands to use the copy."""
        env = {**os.environ, **(variables or {})}
        changed = {}
        for name, value in env.items():
            if name not in _FIXED_VARIABLES and not name.startswith(_FIXED_PREFIXES):
                entries = value.split(os.pathsep)
                moved = [new for old in entries for new in self._entries_for(name, old)]
                if moved != entries:
                    changed[name] = os.pathsep.join(moved)
        # Editable installs are redirected from inside, by whichever Python the check starts.
        search_path = [
            str(STARTUP_FOLDER),
            *(env | changed).get("PYTHONPATH", "").split(os.pathsep),
        ]
        changed["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, search_path)))
        changed[MOVES_VARIABLE] = f"{env.get(MOVES_VARIABLE, '')}{self.original}\t{self.copy}\n"
        return changed

    def _entries_for(self, variable: str, entry: str) -> list[str]:
        """What takes the place of one entry of a variable such as PATH."""
        is_host = re.match("//[^/]", entry)  # the colon of a URL splits it too
        if not entry.startswith("/") or is_host or "\0" in entry:
            return [entry]
        path = Path(os.path.realpath(entry))
        if (moved := self.path(path)) == path:
            return [entry]
        is_dependency = is_installed(path, self.original)
        if is_dependency and variable == "PATH":  # the copy's own comes first, once it has one
            return [str(moved), entry]
        if os.path.exists(moved) or (variable.endswith("PATH") and not is_dependency):
            slashes = entry.removesuffix(entry.lstrip("/"))  # sqlite:////a needs all four
            return [slashes + str(moved).lstrip("/")]
        return [entry]


def moves_in(variables: Mapping[str, str]) -> list[Move]:
    """The moves under which commands with these variables run, the outermost first."""
    lines = variables.get(MOVES_VARIABLE, "").splitlines()
    return [Move(*map(Path, line.split("\t", 1))) for line in lines if "\t" in line]


def is_installed(path: Path, root: Path) -> bool:
    """Whether a path lies among the dependencies that are installed under `root`."""
    return any(
        folder.name in ("node_modules", "site-packages") or is_python_environment(folder)
        for folder in (path, *path.parents)
        if root in folder.parents
    )


def is_python_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in PYTHON_ENVIRONMENT_MARKS)
