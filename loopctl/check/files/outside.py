"""The parts of a check that lie beyond the work directory, where no snapshot reaches."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from loopctl.check.files import roles
from loopctl.check.files.paths import MAX_SCRIPT_CHARACTERS, CommandPaths
from loopctl.process.syntax import names_in

MAX_FILES = 500  # of one named folder


def named(commands: Iterable[str], directory: Path, loop_dir: Path | None) -> set[Path]:
    """The tests and check scripts, and folders of them, that the commands name out there."""
    paths, found = CommandPaths(directory, loop_dir), set()
    for command in commands:
        for word in names_in(command):
            spelled = paths.path(paths.expand(word, "", ""), "")
            if not spelled.startswith("/") or not os.path.exists(spelled):
                continue
            path = Path(spelled).resolve()
            is_apart = not path.is_relative_to(directory) and path not in directory.parents
            is_a_program = path.parent.name in ("bin", "sbin") or roles.is_installed(f"{path}/")
            is_the_loops = loop_dir in path.parents and word.startswith("$")
            is_a_judge = roles.is_check_script(path.name) or re.match("hidden|held", path.name)
            if is_apart and not is_a_program and (is_the_loops or is_a_judge):
                found.add(path)
    return found


def code_in(places: Iterable[Path]) -> Iterator[Path]:
    """The source files among these files and folders."""
    for place in places:
        for file in islice(place.rglob("*"), MAX_FILES) if place.is_dir() else [place]:
            is_code = file.name.endswith(roles.CODE_SUFFIXES) and not roles.is_installed(str(file))
            if is_code and file.is_file() and file.stat().st_size <= MAX_SCRIPT_CHARACTERS:
                yield file
