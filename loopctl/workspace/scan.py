"""Listing a directory's files and folders, without what an install or a build makes again."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loopctl.workspace.ignore import generated
from loopctl.workspace.paths import parents

_REBUILT_NAMES = frozenset({
    "site-packages", "bower_components", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo",
    ".parcel-cache", ".dart_tool",
})  # fmt: skip
# A folder that holds one of these was made by a tool.
_REBUILT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"})
# These names are common, so they count only beside the manifest of a tool that fills them.
_REBUILT_BESIDE = {
    "target": {"Cargo.toml", "pom.xml", "build.sbt"},
    "build": {"build.gradle", "build.gradle.kts"},
    "vendor": {"composer.json", "go.mod", "Gemfile"},
    "deps": {"mix.exs"},
    "_build": {"mix.exs", "dune-project"},
    "Pods": {"Podfile"},
}


def _read_umask() -> int:
    """Setting it is the only way to read it."""
    os.umask(umask := os.umask(0o022))
    return umask


UMASK = _read_umask()


def default_mode(is_executable: bool) -> int:
    """The mode that a newly written file gets."""
    return stat.S_IFREG | (0o777 if is_executable else 0o666) & ~UMASK


class Stamp(NamedTuple):
    """What tells that a path has changed. Only a mode, if its content is of no interest."""

    mode: int
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0

    @property
    def has_content(self) -> bool:
        return self.ctime_ns != 0


class Scan:
    """Stamps for all that a snapshot of `recorded` lacks: other files, folders, unusual modes."""

    def __init__(self, directory: Path, recorded: Collection[str], skip: Iterable[Path]) -> None:
        self.stamps: dict[str, Stamp] = {}
        self.repositories: list[str] = []  # the folders that hold a .git folder
        self.count = 0  # of the paths looked at
        self._directory = directory
        self._recorded = recorded
        self._skip = {os.path.relpath(path, directory) for path in skip}
        self._rebuilt = _REBUILT_NAMES | {pattern.rstrip("/") for pattern in generated()}
        self._plain = {default_mode(False), default_mode(True)}

    def add_all(self) -> "Scan":
        self._walk("", enters_repositories=True)
        return self

    def add(self, path: str) -> None:
        """Look at one path, and at what it holds unless that is another repository."""
        try:
            status = os.lstat(self._directory / path)
        except OSError:
            return
        if path in self._skip or os.path.basename(path) in self._rebuilt:
            return
        if stat.S_ISDIR(status.st_mode):
            self._walk(f"{path}/", enters_repositories=False)
        else:
            self._add_file(path, status)

    def add_with_folders(self, path: str) -> None:
        """Look at one file, and at the folders that hold it without what else they hold."""
        names = (*parents(path), path)
        if any(
            name in self._skip or os.path.basename(name) in {*self._rebuilt, ".git"}
            for name in names
        ):
            return
        with suppress(OSError):
            for folder in names[:-1]:
                self.stamps[folder] = Stamp(os.lstat(self._directory / folder).st_mode)
            self._add_file(path, os.lstat(self._directory / path))

    def _walk(self, start: str, enters_repositories: bool) -> None:
        pending, recorded, plain = [start], self._recorded, self._plain
        while pending:
            prefix = pending.pop()
            entries = self._open_folder(prefix, enters_repositories)
            self.count += len(entries)
            for name, entry in entries.items():
                path = prefix + name
                try:
                    if entry.is_dir(follow_symlinks=False):
                        if name == ".git":
                            self.repositories.append(prefix)
                        elif not self._is_left_out(path, name, entries):
                            pending.append(f"{path}/")
                        continue
                    status = entry.stat(follow_symlinks=False)
                except OSError:  # it went away, or its folder cannot be searched
                    continue
                if path in recorded and status.st_mode in plain:
                    continue
                if not self._is_left_out(path, name, ()):
                    self._add_file(path, status)

    def _open_folder(self, prefix: str, enters_repositories: bool) -> dict[str, os.DirEntry[str]]:
        """Stamp a folder and return its entries, unless it is to be left out."""
        folder = f"{self._directory}/{prefix}"
        try:
            mode = os.lstat(folder).st_mode
        except OSError:
            return {}
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            entries = {}
        if prefix:
            is_repository = ".git" in entries and not enters_repositories
            if is_repository or any(marker in entries for marker in _REBUILT_MARKERS):
                return {}
            self.stamps[prefix[:-1]] = Stamp(mode)
        return entries

    def _is_left_out(self, path: str, name: str, neighbours: Collection[str]) -> bool:
        manifests = _REBUILT_BESIDE.get(name, ())
        return (
            name in self._rebuilt or path in self._skip or any(m in neighbours for m in manifests)
        )

    def _add_file(self, path: str, status: os.stat_result) -> None:
        mode = status.st_mode
        if path in self._recorded:
            if stat.S_ISREG(mode) and mode not in self._plain:
                self.stamps[path] = Stamp(mode)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            self.stamps[path] = Stamp(mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def changed_at(directory: Path, path: str) -> int:
    """When a path last changed, in nanoseconds. For one that is gone, when its folder did.

    Unlike its other times, a file's ctime cannot be set.
    """
    file = Path(os.path.normpath(directory / path))
    return next(p for p in (file, *file.parents) if os.path.lexists(p)).lstat().st_ctime_ns
