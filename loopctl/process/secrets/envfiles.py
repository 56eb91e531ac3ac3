"""Finding and reading a project's .env files."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MAX_ENTRIES = 50_000  # looked at in one project, nearest folders first
MAX_ENTRIES_PER_FOLDER = 5_000
MAX_FILE_BYTES = 1 << 20

_NAME = r"\.env(rc)?([.-].+)?|.+\.env|\.flaskenv|\.dev\.vars"
_TEMPLATE = r"(?i)(^|[.-])(example|sample|template|dist|defaults)([.-]|$)"
_INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__", "vendor", "target"})
_ASSIGNMENT = (
    r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*[=:][ \t]*"
    r"""(?:'([^']*)'|"((?:\\[\s\S]|[^"\\])*)"|`([^`]*)`|(.*?)(?:[ \t]+#.*)?[ \t\r]*$)"""
)


def survey(directory: Path) -> tuple[list[Path], set[str]]:
    """The .env files in and around a directory, and the names of the folders in it."""
    files, folder_names, room = [], set(), MAX_ENTRIES
    above = _up_to_the_repository(directory)
    queue = deque([directory, *above])
    while queue and room > 0:
        folder = queue.popleft()
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in islice(listing, MAX_ENTRIES_PER_FOLDER):
                room -= 1
                name = entry.name
                if entry.is_dir(follow_symlinks=False):
                    folder_names.add(name)
                    is_own = name not in _INSTALLED and (name[0] != "." or name.startswith(".env"))
                    if folder not in above and (is_own or name == ".devcontainer"):
                        queue.append(folder / name)
                elif ("env" in name or "vars" in name) and re.fullmatch(_NAME, name):
                    files.append(folder / name)
    return list(dict.fromkeys([directory / ".env", *sorted(files)])), folder_names


def _up_to_the_repository(directory: Path) -> list[Path]:
    folders = [directory, *directory.parents]
    top = next((at for at, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    return folders[1 : top + 1]


def private_values(files: list[Path]) -> Iterator[tuple[str, str]]:
    """Each name and value, but for those that a template such as .env.example makes public."""
    templates = [file for file in files if re.search(_TEMPLATE, file.name)]
    public = {pair for file in templates for pair in _assignments(read(file))}
    for file in files:
        if file not in templates:
            yield from (pair for pair in _assignments(read(file)) if pair not in public)


def read(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():  # a password manager may put a pipe here, which would block
            with file.open("rb") as source:
                data = source.read(MAX_FILE_BYTES)
            is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
            return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return ""


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    for name, single, double, backticks, bare in re.findall(_ASSIGNMENT, text):
        value = single or double or backticks or bare
        if re.fullmatch(r"\$\{\w+(:?-)?\}|\$[A-Z_]+|\$\(.*\)|\[secret .*", value):
            continue  # it only stands for a value
        yield name, value
        if "\\" in double:  # as the program that loads the file sees it
            escapes = {"n": "\n", "r": "\r", "t": "\t"}
            yield name, re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), double)  # noqa: B023
