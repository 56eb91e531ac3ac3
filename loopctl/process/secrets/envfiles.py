"""Finding and reading a project's .env files."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

MAX_ENTRIES = 50_000  # looked at in one project, nearest folders first
MAX_ENTRIES_PER_FOLDER = 5_000
MAX_FILE_BYTES = 1 << 20
MAX_FOLDERS = 10_000  # watched for new files
PAUSE_SECONDS_PER_FOLDER = 0.0001  # between two looks at all of them, so that those cost little
CLOCK_STEP_NS = 20_000_000  # two changes this close together may get the same time

NAME = r"\.env(rc)?([.-].+)?|.+\.env|\.flaskenv|\.dev\.vars"
_TEMPLATE = r"(?i)(^|[.-])(example|sample|template|dist|defaults)([.-]|$)"
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__", "vendor", "target"})
_ASSIGNMENT = (
    r"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*[=:][ \t]*"
    r"""(?:'([^']*)'|"((?:\\[\s\S]|[^"\\])*)"|`([^`]*)`|(.*?)(?:[ \t]+#.*)?[ \t\r]*$)"""
)


class EnvFiles:
    """The .env files of some projects, with those that appear later."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self._projects: list[str] = []
        self._folders: set[str] = set()  # all that were searched
        self._next_search = 0.0
        self._change_times: dict[str | Path, int | None] = {}

    def add_project(self, directory: Path) -> tuple[list[Path], set[str]]:
        """Return the .env files in and around a directory, and the names of the folders in it."""
        self._projects = list(dict.fromkeys([*self._projects, str(directory)]))
        self._watch(str(directory))
        around = chain.from_iterable(map(_entries, _up_to_the_repository(directory)))
        above = [Path(entry.path) for entry in around if _is_env_file(entry)]
        found, folder_names = self._search(directory)
        files = list(dict.fromkeys([*_main_file(directory), *sorted([*above, *found])]))
        self._add(files)
        return files, folder_names

    def changed(self, everywhere: bool) -> list[Path]:
        """Those saved since the last call. Without `everywhere`, inner folders may be skipped."""
        if everywhere := everywhere or time.monotonic() > self._next_search:
            self._next_search = time.monotonic() + len(self._folders) * PAUSE_SECONDS_PER_FOLDER
        for folder in list(self._folders) if everywhere else self._projects:
            if self._has_changed(folder):
                self._add(_main_file(Path(folder)))
                for entry in _entries(folder):
                    if _is_env_file(entry):
                        self._add([Path(entry.path)])
                    elif entry.path not in self._folders and _is_entered(entry):
                        self._add_new_folder(entry.path)
        return [file for file in self.files if self._has_changed(file)]

    def _add_new_folder(self, folder: str) -> None:
        if self._watch(folder):
            self._add(self._search(folder)[0])

    def _search(self, directory: Path | str) -> tuple[list[Path], set[str]]:
        files, folder_names = [], set()
        for entry in walk(directory):
            if entry.is_dir(follow_symlinks=False):
                folder_names.add(entry.name)
                if _is_entered(entry):
                    self._watch(entry.path)
            elif _is_env_file(entry):
                files.append(Path(entry.path))
        return files, folder_names

    def _add(self, files: list[Path]) -> None:
        self.files = list(dict.fromkeys([*self.files, *files]))

    def _watch(self, folder: str) -> bool:
        if has_room := len(self._folders) < MAX_FOLDERS:
            self._folders.add(folder)
            self._has_changed(folder)
        return has_room

    def _has_changed(self, path: Path | str) -> bool:
        before, now = self._change_times.get(path), changed_at(path)
        self._change_times[path] = now if abs(time.time_ns() - now) > CLOCK_STEP_NS else None
        return now != before


def changed_at(path: Path | str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0


def _main_file(folder: Path) -> list[Path]:
    """A folder's .env, if it has one. It is asked for by name, as a long listing is cut short."""
    return [folder / ".env"] if os.path.lexists(folder / ".env") else []


def _is_env_file(entry: os.DirEntry[str]) -> bool:
    is_named_so = ("env" in entry.name or "vars" in entry.name) and re.fullmatch(NAME, entry.name)
    return bool(is_named_so) and not entry.is_dir(follow_symlinks=False)


def walk(directory: Path | str) -> Iterator[os.DirEntry[str]]:
    """A project's own entries, the nearest first."""
    queue, room = deque([directory]), MAX_ENTRIES
    while queue and room > 0:
        for entry in _entries(queue.popleft()):
            room -= 1
            if _is_entered(entry):
                queue.append(entry.path)
            yield entry


def _is_entered(entry: os.DirEntry[str]) -> bool:
    """Whether it is a folder, and neither a hidden nor an installed one."""
    if not entry.is_dir(follow_symlinks=False) or entry.name in _INSTALLED:
        return False
    return entry.name[0] != "." or entry.name.startswith((".env", ".devcontainer"))


def _entries(folder: Path | str) -> Iterator[os.DirEntry[str]]:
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
