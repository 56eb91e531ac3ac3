"""Finding and reading a project's .env files."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

MAX_ENTRIES = 50_000  # looked at in one project, nearest folders first
MAX_ENTRIES_PER_FOLDER = 5_000
MAX_FILE_BYTES = 1 << 20

_NAME = r"\.env(rc)?([.-].+)?|.+\.env|\.flaskenv|\.dev\.vars"
_TEMPLATE = r"(?i)(^|[.-])(example|sample|template|dist|defaults)([.-]|$)"
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__", "vendor", "target"})
_ASSIGNMENT = (
    r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*[=:][ \t]*"
    r"""(?:'([^']*)'|"((?:\\[\s\S]|[^"\\])*)"|`([^`]*)`|(.*?)(?:[ \t]+#.*)?[ \t\r]*$)"""
)


def survey(directory: Path) -> tuple[list[Path], set[str]]:
    """The .env files in and around a directory, and the names of the folders in it."""
    files, folder_names = [], set()
    for entry in chain(walk(directory), *map(_entries, _up_to_the_repository(directory))):
        if entry.is_dir(follow_symlinks=False):
            folder_names.add(entry.name)
        elif _is_env_file(entry.name):
            files.append(Path(entry.path))
    return list(dict.fromkeys([directory / ".env", *sorted(files)])), folder_names


def directly_in(directory: Path) -> list[Path]:
    return [Path(entry.path) for entry in _entries(directory) if _is_env_file(entry.name)]


def _is_env_file(name: str) -> bool:
    return ("env" in name or "vars" in name) and bool(re.fullmatch(_NAME, name))


def walk(directory: Path) -> Iterator[os.DirEntry[str]]:
    """A project's own entries, the nearest first. Hidden and installed folders are not entered."""
    queue, room = deque([directory]), MAX_ENTRIES
    while queue and room > 0:
        for entry in _entries(queue.popleft()):
            room -= 1
            is_shown = entry.name[0] != "." or entry.name.startswith((".env", ".devcontainer"))
            if is_shown and entry.name not in _INSTALLED and entry.is_dir(follow_symlinks=False):
                queue.append(Path(entry.path))
            yield entry


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as listing:
        yield from islice(listing, MAX_ENTRIES_PER_FOLDER)


def _up_to_the_repository(directory: Path) -> list[Path]:
    folders = [directory, *directory.parents]
    top = next((at for at, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    return folders[1 : top + 1]


def private_values(files: list[Path]) -> Iterator[tuple[str, str]]:
    """Each name and value, but for those that a template such as .env.example makes public."""
    templates = list(filter(is_template, files))
    public = {pair for file in templates for pair in _assignments(read(file))}
    for file in files:
        if file not in templates:
            yield from (pair for pair in _assignments(read(file)) if pair not in public)


def is_template(file: Path) -> bool:
    return bool(re.search(_TEMPLATE, file.name))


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
            yield name, re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), double)
