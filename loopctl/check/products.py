"""Compiled programs and libraries in a project, and the commands that make them from source."""

import os
import shlex
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from glob import escape
from itertools import groupby
from pathlib import Path

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES, is_installed
from loopctl.check.rebuilding import backdate
from loopctl.toolchains import Toolchain
from loopctl.toolchains.record import Products
from loopctl.workspace.paths import CLOCK_LAG_SECONDS, parents
from loopctl.workspace.snapshots import Snapshots

MAX_NAMED = 200  # files that a build command may name

_LIBRARY_SUFFIXES = (".so", ".dylib", ".node", ".wasm", ".class", ".jar")
_BUILD_FOLDER_MARKS = ("CMakeCache.txt", "build.ninja")
_BUILD_FOLDER_SOURCES = ("CMakeLists.txt", "meson.build")
_NOT_THE_PROJECTS = {"CMakeFiles", "_deps"}  # CMake's probes of the compiler, and what it fetched


def is_compiled(directory: Path, path: str) -> bool:
    """Whether an ignored file may be a program of the project's, or a library that one loads."""
    file = directory / path
    if is_installed(path) or path.endswith(CODE_SUFFIXES) or not _can_run(file):
        return False
    return _NOT_THE_PROJECTS.isdisjoint(path.split("/")) and not toolchains.started_by(file.name)


def in_build_folders(snapshots: Snapshots) -> Iterator[str]:
    """The files of the build folders that lie at most two levels down in an ignored folder."""
    if not any(path.endswith(_BUILD_FOLDER_SOURCES) for path in snapshots.files):
        return
    directory = snapshots.directory
    tops = [directory / x for x in snapshots.unrecorded_folders() if not is_installed(f"{x}/")]
    globs = ["*/" * depth + name for depth in range(3) for name in _BUILD_FOLDER_MARKS]
    for found in {file.parent for top in tops for glob in globs for file in top.glob(glob)}:
        for folder, folders, names in os.walk(found):
            folders[:] = set(folders) - _NOT_THE_PROJECTS
            yield from (os.path.relpath(f"{folder}/{name}", directory) for name in names)


def products(directory: Path, recorded: Collection[str], started: list[Toolchain]) -> Iterator[str]:
    """What tools have built in their own folders, such as `target`, which no record covers."""
    for folder, tool, kind in _projects(directory, recorded):
        if not (kind.is_hashed and tool in started):
            paths = (str(file.relative_to(directory)) for file in _files_of(folder, kind))
            yield from (path for path in paths if path not in recorded)


def outdate_products(directory: Path, recorded: Collection[str], since: float) -> None:
    """Have the next build make its products again, if anything wrote them after `since`."""
    for folder, _, kind in _projects(directory, recorded):
        with suppress(OSError):
            files = _files_of(folder, kind) if kind.dated_by else ()
            written = (x for x in files if x.lstat().st_ctime > since - CLOCK_LAG_SECONDS)
            names = (x.stem.removeprefix("lib") if x.suffix else x.name for x in written)
            for glob in {kind.dated_by.format(escape(name)) for name in names}:
                backdate(folder.glob(glob))


def build_of(directory: Path, paths: Iterable[str]) -> str:
    """A command that makes these files anew, as far as one is known."""
    ordered = sorted(paths, key=os.path.split)
    commands = (
        _build_in(directory, folder, [*files], may_name=len(ordered) <= MAX_NAMED)
        for folder, files in groupby(ordered, os.path.dirname)
    )
    return " && ".join(filter(None, dict.fromkeys(commands)))


def declared_build(directory: Path, outputs: Iterable[str]) -> str:
    """The builds that the project declares nearest to these files."""
    commands = {}
    for folder in sorted({os.path.dirname(path) for path in outputs}):
        declared = (
            _in_folder(above, command)
            for above in _upwards(folder)
            for tool in toolchains.known()
            if tool.build_command and (command := tool.build_command(directory / above))
        )
        commands[next(declared, "")] = True
    return " && ".join(filter(None, commands))


def _upwards(folder: str) -> list[str]:
    """A folder and those that hold it, up to the project's top."""
    return [*reversed(parents(f"{folder}/") if folder else []), ""]


def _in_folder(folder: str, command: str) -> str:
    return f"(cd {shlex.quote(f'./{folder}')} && {command})" if folder else command


def _build_in(directory: Path, folder: str, paths: list[str], may_name: bool) -> str:
    """The build of the tool that owns a folder, or else each one that may make these files."""
    guesses = []
    for above in _upwards(folder):
        place, names = directory / above, [os.path.relpath(x, above or ".") for x in paths]
        for tool in toolchains.known():
            if tool.build_settings and os.path.isfile(place / tool.build_settings[0]):
                return tool.build_in_folder.format(shlex.quote(above or "."))
            if command := _build_of_product(place, tool, names[0]):
                return _in_folder(above, command)
            commands = [
                may_name and tool.compile_command and tool.compile_command(place, names),
                tool.build_command and tool.build_command(place),
            ]
            guesses += [_in_folder(above, command) for command in commands if command]
    return f"({' || '.join(guesses)})" if len(guesses) > 1 else "".join(guesses)


def _build_of_product(folder: Path, tool: Toolchain, name: str) -> str:
    for kind in tool.products:
        is_matched = any(fnmatch(name, glob.replace("**/", "")) for glob in kind.globs)
        if is_matched and any(os.path.isfile(folder / x) for x in tool.manifests):
            wrappers = (f"./{x}" for x in tool.project_wrappers if os.path.isfile(folder / x))
            return f"{next(wrappers, tool.commands[0])} {kind.arguments}"
    return ""


def _projects(
    directory: Path, recorded: Collection[str]
) -> Iterator[tuple[Path, Toolchain, Products]]:
    """Each kind of product, with its tool and a folder that holds a manifest of that tool."""
    tools = [tool for tool in toolchains.known() if tool.products]
    names = tuple(name for tool in tools for name in tool.manifests)
    manifests = [os.path.split(path) for path in recorded if path.endswith(names)]
    for tool in tools:
        for folder in {folder for folder, name in manifests if name in tool.manifests}:
            yield from ((directory / folder, tool, kind) for kind in tool.products)


def _files_of(folder: Path, kind: Products) -> Iterator[Path]:
    found = (file for glob in kind.globs for file in folder.glob(glob))
    return (file for file in found if file.name.endswith(CODE_SUFFIXES) or _can_run(file))


def _can_run(file: Path) -> bool:
    with suppress(OSError):
        mode = file.stat().st_mode
        is_code = bool(mode & stat.S_IXUSR) or file.name.endswith(_LIBRARY_SUFFIXES)
        return is_code and stat.S_ISREG(mode)
    return False
