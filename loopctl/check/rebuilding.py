"""Keeping a check from going by what was built, cached or configured from other sources."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from loopctl import toolchains
from loopctl.check.files import CheckFiles
from loopctl.files import content_of
from loopctl.process.syntax import names_in
from loopctl.toolchains import Toolchain
from loopctl.workspace.paths import CLOCK_LAG_SECONDS, is_direct
from loopctl.workspace.scan import changed_at

_LONG_AGO = 86_400
_NO_PROGRAMS = r"CMakeFiles|_deps|node_modules|\..*"  # folders that hold none of the tests
_BUILDS = (
    r"--build\b|--workflow\b|"
    r"(?<![\w.-])(?:g?make|ninja|g?cc|[cg]\+\+|clang|go|cargo|rustc)(?![\w./-])"
)


def touch(directory: Path, paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):  # the agents may have removed it
            os.utime(directory / path, follow_symlinks=False)


def backdate(files: Iterable[Path]) -> None:
    for file in filter(is_direct, files):
        os.utime(file, (_LONG_AGO, _LONG_AGO))


def touch_misdated(directory: Path, paths: Iterable[str], since: float) -> None:
    """Touch the files that were written after `since`, but bear an earlier or a future date.

    A backup that was moved into place is one. Builds and caches would take it for unchanged.
    """
    for path in paths:
        with suppress(OSError):
            status = os.lstat(directory / path)
            if since < status.st_ctime and not since <= status.st_mtime <= status.st_ctime:
                touch(directory, [path])


def build_settings(directory: Path, files: CheckFiles) -> dict[str, str]:
    """The options that the check's build folders remember, each by its name and folder."""
    return {
        f"{name} in {os.path.relpath(file.parent, directory)}": value
        for file, pattern, _ in _build_settings_files(directory, files, files.found.started())
        for name, value in re.findall(pattern, content_of(file).decode(errors="replace"))
    }


def may_run_stale_programs(directory: Path, files: CheckFiles) -> bool:
    """Whether the check has no build, or has not linked what `outdate_programs` asked it to."""
    times = ((directory / x).stat().st_mtime for x in _started_programs(directory, files))
    return _builds_nothing(directory, files) or _LONG_AGO in times


def _builds_nothing(directory: Path, files: CheckFiles) -> bool:
    """Whether the check runs programs that were built before it, as a plain `ctest` does."""
    if re.search(_BUILDS, re.sub(r"(?m)^\s*#.*", "", "\n".join(files.found.texts))):
        return False
    has_build_folder = any(tool.build_settings for tool in files.found.started())
    return has_build_folder or any(_started_programs(directory, files))


def missing_build(directory: Path, files: CheckFiles) -> str:
    """The command that builds the programs of such a check, if it is known."""
    if not _builds_nothing(directory, files):
        return ""
    build = build_in_folders(directory, files, files.found.started())
    programs = [*_started_programs(directory, files)]
    if programs and not build and "Makefile" in files.tree.files:
        return shlex.join(["make", "--", *programs])
    return build


def build_in_folders(directory: Path, files: CheckFiles, tools: Iterable[Toolchain]) -> str:
    """The command that builds in these tools' folders: those that the check names, or the usual."""
    found = _build_settings_files(directory, files, tools)
    owners = {os.path.relpath(file.parent, directory): tool for file, _, tool in found}
    named = owners.keys() & map(os.path.normpath, names_in(" ".join(files.found.texts)))
    folders = sorted(named or owners)
    return " && ".join(owners[x].build_in_folder.format(shlex.quote(x)) for x in folders)


def _started_programs(directory: Path, files: CheckFiles) -> Iterator[str]:
    """The compiled programs in the project that the check starts, other than known tools."""
    for path in files.found.scripts:
        is_own = not (
            path.startswith(("/", "../")) or toolchains.started_by(os.path.basename(path))
        )
        if is_own and _is_program(directory / path):
            yield path


def outdate_programs(directory: Path, files: CheckFiles, since: float) -> None:
    """Have the check link its programs again, if anything else wrote them after `since`."""
    for file in chain(_made_by_make(directory, files), _in_build_folders(directory, files)):
        with suppress(OSError):
            if file.stat().st_ctime > since - CLOCK_LAG_SECONDS:
                backdate([file])


def outdate_build_rules(directory: Path, files: CheckFiles, since: float) -> None:
    """Have a build folder's rules generated again, if anything but the check wrote them."""
    for settings, _, tool in _build_settings_files(directory, files, files.found.started()):
        found = ((x, name) for x, _, names in os.walk(settings.parent) for name in names)
        rules = (Path(x, name) for x, name in found if re.fullmatch(tool.build_rules, name))
        if any(changed_at(directory, str(file)) > since * 1e9 for file in rules):
            touch(settings.parent, [settings.name])


def make_targets(files: CheckFiles) -> set[str]:
    """The paths that the check's Makefiles have a rule for, by name."""
    return {
        os.path.normpath(os.path.join(os.path.dirname(makefile), name))
        for makefile in files.found.makefiles
        for name in re.findall(r"(?m)^([\w./-]+) *:(?![:=])", files.tree.text(makefile))
    }


def _made_by_make(directory: Path, files: CheckFiles) -> Iterator[Path]:
    """The programs that the check starts, and that are no source files."""
    found, targets = files.found, make_targets(files)
    for path in found.scripts if found.makefiles or missing_build(directory, files) else ():
        is_source = path in files.tree.files and path not in found.built
        if os.path.isabs(path) or is_source or not os.path.isfile(file := directory / path):
            continue
        if path in targets or _is_binary(file):
            yield file


def _in_build_folders(directory: Path, files: CheckFiles) -> Iterator[Path]:
    for settings, _, _ in _build_settings_files(directory, files, files.found.started()):
        for folder, folders, names in os.walk(settings.parent):
            folders[:] = (x for x in folders if not re.fullmatch(_NO_PROGRAMS, x))
            # Libraries have a suffix, and much would have to be linked again with one.
            programs = (Path(folder, name) for name in names if "." not in name)
            yield from (x for x in programs if _is_program(x))


def _build_settings_files(
    directory: Path, files: CheckFiles, tools: Iterable[Toolchain]
) -> Iterator[tuple[Path, str, Toolchain]]:
    """The file with each build folder's options, the pattern of those, and the folder's tool."""
    kinds = [(*tool.build_settings, tool) for tool in tools if tool.build_settings]
    words = names_in(" ".join(files.found.texts)) if kinds else []
    for folder in sorted({".", "build", *map(os.path.normpath, words)}):
        for name, pattern, tool in kinds:
            if os.path.isfile(file := directory / folder / name):
                yield file, pattern, tool


def _is_program(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.X_OK) and _is_binary(file)


def _is_binary(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as content:
        return b"\0" in content.read(1024)
    return False
