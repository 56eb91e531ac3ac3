"""The files that later run unconfined, and that confined commands therefore may not change.

They are the project's specs and graphs, and the scripts that a spec runs outside the sandbox.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process import syntax
from loopctl.process.secrets.envfiles import read, walk
from loopctl.spec import catalog
from loopctl.spec.model import Spec
from loopctl.spec.plan import unconfined_commands
from loopctl.spec.reader import read_spec

MAX_YAML_FILES = 500  # looked into, nearest folders first

_SPEC_KEY = r"""(?m)(^|[{,] *)["']?(verify|graph|tasks|minimize|maximize)["']? *:"""
_RUNS_A_FILE = (
    r"(ba|z|da)?sh|source|\.|python[\d.]*|\$\{?LOOPCTL_PYTHON\}?|node|deno|bun|tsx|npx|ruby|perl|php"
    r"|uv|poetry|pdm|pipenv"
)


@cache  # as they were before any agent worked here
def locked_files(directory: Path, loop_folder: Path, commands: tuple[str, ...]) -> list[Path]:
    """The specs in and around a directory, and the scripts that they run unconfined.

    `commands` and `loop_folder` are those of the run's own spec, which may have no file.
    """
    found: dict[Path, None] = {}
    for command in commands:
        _add_scripts(command, directory, loop_folder, found)
    for file, spec in _specs(directory):
        found[file] = None
        for command in unconfined_commands(spec):
            _add_scripts(command, directory, file.parent, found)
        if spec.graph:
            with suppress(UsageError):
                found[catalog.find_graph(spec.graph, file.parent, directory).path] = None
    for folder in (directory, directory / "loops"):
        for file in folder.glob("*.py"):
            if "loopctl" in (source := read(file)) and catalog.graphs(file, "project"):
                modules = re.findall(r"(?m)^\s*(?:from|import) +\.?(\w+)", source)
                helpers = [folder / f"{name}.py" for name in modules if folder != directory]
                found.update(dict.fromkeys([file, *filter(os.path.isfile, helpers)]))
    return list(found)


def _specs(directory: Path) -> Iterator[tuple[Path, Spec]]:
    names = (entry.path for entry in walk(directory) if entry.name.endswith((".yaml", ".yml")))
    by_name = (directory / "loops").glob("*.y*ml")
    for file in dict.fromkeys([*by_name, *map(Path, islice(names, MAX_YAML_FILES))]):
        if re.search(_SPEC_KEY, read(file)):
            with suppress(UsageError):
                yield file, read_spec(file)


def _add_scripts(text: str, directory: Path, loop_folder: Path, found: dict[Path, None]) -> None:
    """Add the files that shell text runs, and those that its shell scripts run in turn."""
    text = re.sub(
        r"""\$\(dirname "?\$\{?(0|BASH_SOURCE[^)}"]*)\}?"?\)""", "$LOOPCTL_LOOP_DIR", text
    )
    folders = [directory]
    for command in syntax.commands(syntax.parse(text).statements):
        words = syntax.unwrap(command.words)
        places = [
            re.sub(r"^\$\{?LOOPCTL_LOOP_DIR\}?", lambda _: str(loop_folder), x) for x in words
        ]
        if words[:1] == ["cd"]:
            folders += [folders[-1] / place for place in places[1:2]]
        elif (script := _script(words, places, folders)) and script not in found:
            found[script] = None
            if script.suffix == ".sh" or re.match(r"#!.*sh\b", read(script)):
                _add_scripts(read(script), directory, script.parent, found)


def _script(words: Sequence[str], places: Sequence[str], folders: list[Path]) -> Path | None:
    """The file that a command runs: its program, or the first file given to an interpreter."""
    if not words:
        return None
    if re.fullmatch(_RUNS_A_FILE, os.path.basename(words[0])):
        modules = syntax.option_values(words, ["-m"])
        names = [f"{name.replace('.', '/')}.py" for name in modules] or places[1:4]
    else:
        names = [place for place in places[:1] if "/" in place]
    files = (Path(os.path.normpath(folder / name)) for name in names for folder in folders[::-1])
    return next(filter(_is_source, files), None)


def _is_source(file: Path) -> bool:
    """Whether a file is the project's own. One that an install or a build makes is not locked."""
    is_installed = not {".venv", "venv", "node_modules"}.isdisjoint(file.parts)
    return os.path.isfile(file) and not is_installed and "\0" not in read(file)
