"""Finding and reading a project's .env files."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from loopctl.files import up_to_the_repository

MAX_ENTRIES = 50_000  # looked at in one project, nearest folders first
MAX_ENTRIES_PER_FOLDER = 5_000
MAX_ENTRIES_AROUND = 5_000  # in the rest of its repository
LEVELS_AROUND = 3  # listed from each folder above the project
LEVELS_OF_OTHERS = 2  # a hidden or vendored folder, and those in it
MAX_ENTRIES_FURTHER_DOWN = 5_000  # in all of those. They are listed last, and not watched
MAX_LEVELS = 1_000
MAX_FILE_BYTES = 1 << 20
MAX_FOLDERS = 10_000  # watched for new files
PAUSE_SECONDS_PER_FOLDER = 0.0001  # between two looks at all of them, so that those cost little
CLOCK_STEP_NS = 20_000_000  # two changes this close together may get the same time

NAME = (
    r"\.env(rc)?([^A-Za-z].*)?|\.flaskenv|\.dev\.vars(\W.*)?"
    r"|.+\.env(~|[._-](local|dev|prod|stag|test|bak|backup|old|orig)[a-z]*)?"  # not app.env.ts
)
_IN_ENV_FOLDER = r"/\.(envs|env\.d)/([^/]+/)?\.?[\w-]+$"
_TEMPLATE = r"(?i)(^|[._-])(example|sample|template|dist|defaults)([._-]|$)"
_INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__"})
_KEPT_BY_TOOLS = r"\.(git|hg|svn|jj|venv|tox|nox|next|nuxt|gradle|terraform|yarn|.*cache)"

Entry = os.DirEntry[str]


class EnvFiles:
    """The .env files of some projects, with those that appear later."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self._projects: list[str] = []
        self._folders: dict[str, int] = {}  # all that were searched, and how many levels deep
        self._next_search = 0.0
        self._change_times: dict[str | Path, int | None] = {}

    def add_project(self, directory: Path) -> tuple[list[Path], set[str]]:
        """Return the .env files in and around a directory, and the names of the folders in it."""
        self._projects = list(dict.fromkeys([*self._projects, str(directory)]))
        self._watch(str(directory), MAX_LEVELS)
        found, folder_names = self._search(directory, MAX_LEVELS)
        files = list(dict.fromkeys([*_main_file(directory), *sorted(found), *_around(directory)]))
        self._add(files)
        return files, folder_names

    def changed(self, everywhere: bool) -> list[Path]:
        """Those saved since the last call. Without `everywhere`, inner folders may be skipped."""
        if everywhere := everywhere or time.monotonic() > self._next_search:
            self._next_search = time.monotonic() + len(self._folders) * PAUSE_SECONDS_PER_FOLDER
        for folder in list(self._folders) if everywhere else self._projects:
            if self._has_changed(folder):
                self._add(_main_file(Path(folder)))
                self._add(_env_files_among(entries := _entries(folder)))
                for entry in _folders_among(entries):
                    if entry.path not in self._folders:
                        levels = _levels_in(entry, self._folders.get(folder, MAX_LEVELS))
                        if levels and self._watch(entry.path, levels):
                            self._add(self._search(entry.path, levels)[0])
        return [file for file in self.files if self._has_changed(file)]

    def _search(self, directory: Path | str, levels: int) -> tuple[list[Path], set[str]]:
        files, folder_names, further_down = [], set(), []
        for entries, folders in _walk([directory], levels, _levels_in, MAX_ENTRIES):
            files += _env_files_among(entries)
            for folder, inner_levels in folders:
                folder_names.add(folder.name)
                if inner_levels:
                    self._watch(folder.path, inner_levels)
                elif not _is_installed(folder):
                    further_down.append(folder.path)
        for entries, _ in _walk(further_down, MAX_LEVELS, _all_levels, MAX_ENTRIES_FURTHER_DOWN):
            files += _env_files_among(entries)
        return files, folder_names

    def _add(self, files: list[Path]) -> None:
        self.files = list(dict.fromkeys([*self.files, *files]))

    def _watch(self, folder: str, levels: int) -> bool:
        if has_room := len(self._folders) < MAX_FOLDERS:
            self._folders[folder] = levels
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


def is_env_file(path: str, name: str) -> bool:
    """Whether a file is one by its name or its folder. The plain searches only save time."""
    is_named = ("env" in name or "vars" in name) and re.fullmatch(NAME, name)
    return bool(is_named or ("/.env" in path and re.search(_IN_ENV_FOLDER, path)))


def _env_files_among(entries: list[Entry]) -> list[Path]:
    named = (entry for entry in entries if is_env_file(entry.path, entry.name))
    return [Path(entry.path) for entry in named if not entry.is_dir(follow_symlinks=False)]


def _folders_among(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.is_dir(follow_symlinks=False)]


def _around(directory: Path) -> list[Path]:
    """The .env files near a directory in the rest of its repository."""
    searched = {str(directory)}

    def levels_in(folder: Entry, levels: int) -> int:
        return 0 if folder.path in searched else _levels_in(folder, levels)

    files: list[Path] = []
    above = up_to_the_repository(directory)[1:]
    for folder in above:
        near = _walk([folder], LEVELS_AROUND, levels_in, MAX_ENTRIES_AROUND // len(above))
        files += sorted(file for entries, _ in near for file in _env_files_among(entries))
        searched.add(str(folder))
    return files


def walk(directory: Path | str) -> Iterator[Entry]:
    """A project's own entries, the nearest first, without those in hidden or vendored folders."""

    def levels_in(folder: Entry, levels: int) -> int:
        return 0 if _holds_others_files(folder) else _levels_in(folder, levels)

    listings = _walk([directory], MAX_LEVELS, levels_in, MAX_ENTRIES)
    return chain.from_iterable(entries for entries, _ in listings)


def _walk(
    tops: Iterable[Path | str], levels: int, levels_in: Callable[[Entry, int], int], room: int
) -> Iterator[tuple[list[Entry], list[tuple[Entry, int]]]]:
    """Each folder's entries, the nearest first, until there have been `room` of them.

    With them come the folders among them, each with the number of levels that are listed from it.
    """
    queue = deque((top, levels) for top in tops)
    while queue and room > 0:
        folder, levels = queue.popleft()
        room -= len(entries := _entries(folder))
        folders = [(inner, levels_in(inner, levels)) for inner in _folders_among(entries)]
        queue += ((inner.path, inner_levels) for inner, inner_levels in folders if inner_levels)
        yield entries, folders


def _levels_in(folder: Entry, levels: int) -> int:
    """How many levels to list from a folder, given how many are listed from its parent."""
    left = _all_levels(folder, levels)
    return min(left, LEVELS_OF_OTHERS) if _holds_others_files(folder) else left


def _all_levels(folder: Entry, levels: int) -> int:
    return 0 if _is_installed(folder) else levels - 1


def _is_installed(folder: Entry) -> bool:
    return folder.name in _INSTALLED or bool(re.fullmatch(_KEPT_BY_TOOLS, folder.name))


def _holds_others_files(folder: Entry) -> bool:
    """Whether most of what lies in it was put there by tools."""
    is_hidden = folder.name[0] == "." and not folder.name.startswith((".env", ".devcontainer"))
    return is_hidden or folder.name in ("vendor", "target")


def _entries(folder: Path | str) -> list[Entry]:
    with suppress(OSError), os.scandir(folder) as listing:
        return list(islice(listing, MAX_ENTRIES_PER_FOLDER))
    return []


def is_template(file: Path) -> bool:
    return bool(re.search(_TEMPLATE, file.name))


def read(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():  # a password manager may put a pipe here, which would block
            with file.open("rb") as source:
                return decode(source.read(MAX_FILE_BYTES))
    return ""


def decode(data: bytes) -> str:
    is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
