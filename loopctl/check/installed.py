"""Hand edits to the dependencies that are installed, which no snapshot shows.

A Python installer lists the hash of each file that it writes. Other installers write a package's
files together, and then a receipt. A file that does not fit that pattern was edited by hand.
"""

import base64
import csv
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.files import content_of
from loopctl.toolchains.record import PYTHON_ENVIRONMENT_MARKS, Installs
from loopctl.workspace import ignore
from loopctl.workspace.paths import entries_of, opened_folder

MAX_SEARCH_DEPTH = 4  # folders below the work directory
MAX_FOLDER_BYTES = 1 << 18  # of names, some thousands of files: data, and not searched further
MAX_HASHED_FILES = 300  # the newest; of the others only the size is compared
MAX_INSTALL_PAUSE_SECONDS = 10  # between two files of one package

_NOT_SEARCHED = (".git", ".loopctl", "__pycache__", "tests", "test", "fixtures", "testdata")
_PACKAGE_STORES = (".pnpm", ".bun", ".deno", ".store", ".bin")  # other dotted folders are caches
_NEVER_LOADED = (".md", ".map", ".pyc", "LICENSE")
_DATA_SUFFIXES = (".json", ".yaml", ".yml")
_BUILDS_ON_INSTALL = rb'"(?:(?:pre|post)?install|gypfile)"\s*:'
# What a virtual environment holds that no package lists.
_UNLISTED = r"_virtualenv\.(?:py|pth)|easy-install\.pth|(?i:(?:de)?activate).*|pydoc.*"


class _Touched(NamedTuple):
    path: str
    changed: float  # its ctime, which cannot be set
    written: float
    size: int
    is_backdated: bool  # it keeps an old date, and neither a new link nor a new mode explains why


def edited(directory: Path, since: float) -> list[str]:
    """The files of installed dependencies that were edited by hand after `since`."""
    installs = [install for tool in toolchains.known() for install in tool.installs]
    found: list[str] = []
    for folder in _dependency_folders(str(directory), {install.folder for install in installs}):
        kinds = [install for install in installs if install.folder == folder.name]
        if not kinds:
            found += edited_in_virtualenv(folder, since, directory)
        elif not kinds[0].may_be_committed or _is_ignored(folder, directory):
            found += _in_packages(folder, since, kinds)
    return sorted({os.path.relpath(path, directory) for path in found})


def edited_in_cache(package: Path, since: float) -> list[str]:
    """The files that were edited by hand after `since`, in a package that was only unpacked."""
    files = _touched_files(package, since)
    suspects = _written_by_hand(str(package), files, [], since, 0) if files else []
    return sorted(file.path for file in suspects if _is_source(file.path, str(package)))


def environment_of(program: Path) -> Path | None:
    """The Python environment that a program belongs to."""
    folders = (path.parent.parent for path in (program, program.resolve()))
    return next((x for x in folders for m in PYTHON_ENVIRONMENT_MARKS if (x / m).exists()), None)


def is_listed(program: Path) -> bool:
    """Whether an installer's list of files tells an edit to a program from an install."""
    return (program.parent.parent / "pyvenv.cfg").exists() and not program.is_symlink()


def _dependency_folders(folder: str, names: set[str], depth: int = 0) -> Iterator[Path]:
    entries = entries_of(folder)
    if depth and any(entry.name in PYTHON_ENVIRONMENT_MARKS for entry in entries):
        yield Path(folder)
        return
    for entry in entries:
        if entry.name in (*names, ".venv", "venv") and entry.is_dir():
            yield Path(entry.path)
        elif depth < MAX_SEARCH_DEPTH and entry.is_dir(follow_symlinks=False):
            with suppress(OSError):
                if entry.name not in _NOT_SEARCHED and entry.stat().st_size <= MAX_FOLDER_BYTES:
                    yield from _dependency_folders(entry.path, names, depth + 1)


def _is_ignored(folder: Path, directory: Path) -> bool:
    from pathspec import GitIgnoreSpec

    relative = folder.relative_to(directory)
    files = [str(parent / ".gitignore") for parent in relative.parents]
    rules = [*ignore.around(directory), *ignore.inside(directory, files)]
    with suppress(ValueError):  # a line that is no pattern
        return GitIgnoreSpec.from_lines(rules).match_file(f"{relative}/any")
    return False


def _touched_files(top: Path, since: float) -> list[_Touched]:
    found, folders = [], [str(top)]
    while folders:
        folder = folders.pop()
        with suppress(OSError), opened_folder(folder) as descriptor:  # an install may remove it
            for entry in list(os.scandir(descriptor)):
                name = entry.name
                if entry.is_dir(follow_symlinks=False):
                    if name in _PACKAGE_STORES or (name[0] != "." and name != "__pycache__"):
                        folders.append(f"{folder}/{name}")
                elif not name.endswith(_NEVER_LOADED):
                    status = entry.stat(follow_symlinks=False)
                    if status.st_ctime > since and not entry.is_symlink():
                        found.append(_touched(f"{folder}/{name}", status, since))
    return found


def _touched(path: str, status: os.stat_result, since: float) -> _Touched:
    is_plain = status.st_nlink == 1 and not status.st_mode & 0o111
    is_backdated = is_plain and status.st_mtime <= since
    written = min(status.st_mtime, status.st_ctime)  # an archive may date its files in the future
    return _Touched(path, status.st_ctime, written, status.st_size, is_backdated)


def _changed_at(path: str | Path) -> float:
    """A file's ctime, or 0 if there is no such file."""
    try:
        return os.stat(path).st_ctime
    except OSError:
        return 0


def edited_in_virtualenv(folder: Path, since: float, project: Path) -> Iterator[str]:
    """The files of a Python environment that were edited by hand after `since`."""
    for packages in folder.glob("lib/python*/site-packages"):
        touched = _touched_files(packages, since) + _touched_files(folder / "bin", since)
        touched = [file for file in touched if file.written > since or file.is_backdated]
        if not touched:
            continue
        listed = _listed_files(packages)
        touched.sort(key=lambda file: -file.changed)
        for rank, file in enumerate(touched):
            if listings := listed.get(file.path):
                hashes = rank < MAX_HASHED_FILES
                if not any(_is_as_installed(file, one, since, hashes) for one in listings):
                    yield file.path
            elif file.written > since and _is_planted(file, packages):
                yield file.path
        yield from _replaced_tools(packages, since, project)


class _Listing(NamedTuple):
    record: str
    record_changed: float
    digest: str  # such as "sha256=…"; empty if the installer gave none
    size: str


def _listed_files(packages: Path) -> dict[str, list[_Listing]]:
    """Two packages may install the same file, so a path can have several listings."""
    listed: dict[str, list[_Listing]] = {}
    top = str(packages)
    for record in map(str, packages.glob("*.dist-info/RECORD")):
        changed = _changed_at(record)
        for name, digest, size in rows_of_record(record):
            path = os.path.normpath(f"{top}/{name}") if ".." in name else f"{top}/{name}"
            listed.setdefault(path, []).append(_Listing(record, changed, digest, size))
    return listed


def rows_of_record(record: str | Path) -> Iterator[tuple[str, str, str]]:
    """The path, digest and size of each file that a Python package lists."""
    with suppress(csv.Error):
        for row in csv.reader(content_of(record).decode(errors="replace").splitlines()):
            name, digest, size, *_ = [*row, "", "", ""]
            yield name, digest, size


def _is_as_installed(file: _Touched, listing: _Listing, since: float, hashes: bool) -> bool:
    if file.written <= since < listing.record_changed:
        return True  # the whole environment was copied, with any older edits
    algorithm, _, digest = listing.digest.partition("=")
    if file.path == listing.record:  # a list that is newer than its package was rewritten by hand
        metadata = _changed_at(Path(file.path).with_name("METADATA"))
        return not metadata or metadata > since
    if algorithm not in ("sha256", "sha384", "sha512"):
        return since < file.changed <= listing.record_changed or ".dist-info/" in file.path
    if file.changed <= listing.record_changed and ("/bin/" in file.path or not hashes):
        # Installers rewrite the first line of a script, and not all of them list it anew.
        return "/bin/" in file.path or listing.size in ("", str(file.size))
    actual = hashlib.new(algorithm, content_of(file.path)).digest()
    return digest.rstrip("=") in (
        base64.urlsafe_b64encode(actual).decode().rstrip("="),
        actual.hex(),
    )


def _is_planted(file: _Touched, packages: Path) -> bool:
    """Whether a file that no package lists would be loaded, and is no package's own output."""
    path, environment = Path(file.path), packages.parents[2]
    if re.fullmatch(_UNLISTED, path.name):
        return False
    if not path.is_relative_to(packages):
        is_a_script = content_of(path).startswith(b"#!") and not any(packages.glob("*.egg-*"))
        is_apart = not (environment / "conda-meta").exists()
        return is_a_script and is_apart and bool(toolchains.started_by(path.name))
    top = path.relative_to(packages).parts[0].partition(".")[0]
    if any(top.encode() in content_of(f).split() for f in packages.glob("*.egg*/top_level.txt")):
        return False  # an egg, which lists no files
    is_loaded = path.parent == packages or path.name == "__init__.py"
    return is_loaded and path.suffix in (".py", ".pth")


def _replaced_tools(packages: Path, since: float, project: Path) -> Iterator[str]:
    """The runners and linters that were installed anew from a folder or file of the machine."""
    for origin in packages.glob("*.dist-info/direct_url.json"):
        tool = toolchains.started_by(origin.parent.name.partition("-")[0].lower())
        if tool and tool.kind in ("runner", "linter") and _changed_at(origin) > since:
            url = content_of(origin)
            if b'"file:' in url and f'"{project.resolve().as_uri()}"'.encode() not in url:
                yield str(origin.parent)


def _in_packages(folder: Path, since: float, kinds: list[Installs]) -> Iterator[str]:
    receipts = [folder / name for kind in kinds for name in kind.receipts]
    installed_at = max(map(_changed_at, receipts), default=0)
    if any(folder.parent.glob("bun.lock*")) or (folder / ".deno").exists():
        installed_at = 0  # these write no receipt, so one that is there is another installer's
    manifests = [kind.package_manifest for kind in kinds if kind.package_manifest]
    by_package: dict[str, list[_Touched]] = {}
    for file in _touched_files(folder, since):
        if package := _package_of(file.path, str(folder)):
            by_package.setdefault(package, []).append(file)
    for package, files in by_package.items():
        if package.endswith("/.bin"):
            yield from _planted_programs(files, since, installed_at)
        elif not _is_patched(package, folder.parent):
            suspects = _written_by_hand(package, files, manifests, since, installed_at)
            yield from (file.path for file in suspects if _is_source(file.path, package))


def _package_of(path: str, top: str) -> str | None:
    """The folder of the package that a file belongs to; None for what an installer generates."""
    above, marker, inside = path.rpartition("/node_modules/")
    if marker:
        parts = inside.split("/")
        depth = 2 if parts[0].startswith("@") else 1
        is_in_package = len(parts) > depth and (parts[0] == ".bin" or parts[0][0] != ".")
        return above + marker + "/".join(parts[:depth]) if is_in_package else None
    inside = path.removeprefix(f"{top}/")
    if re.match(r"composer/[^/]+$|autoload\w*\.php$|bin/|modules\.txt$", inside):
        return None
    gem = re.match(r".*\bgems/[^/]+(?=/)", inside)
    is_by_owner = os.path.isdir(f"{top}/composer")
    parts = gem[0].split("/") if gem else inside.split("/")[:-1][: 1 + is_by_owner]
    return "/".join([top, *parts])


def _written_by_hand(
    package: str, files: list[_Touched], manifests: list[str], since: float, installed_at: float
) -> list[_Touched]:
    dated = [file for file in files if file.written > since]
    manifest = next((m for name in manifests if os.path.exists(m := f"{package}/{name}")), None)
    if manifest:
        is_installed_anew = _changed_at(manifest) > since
    else:
        is_installed_anew = len(_touched_files(Path(package), 0)) == len(files)
        is_installed_anew &= min(map(_changed_at, (package, os.path.dirname(package)))) > since
    builds_itself = bool(manifest and re.search(_BUILDS_ON_INSTALL, content_of(manifest)))
    if builds_itself:
        dated = [file for file in dated if not file.path.startswith(f"{package}/build/")]
    if not is_installed_anew:
        is_rebuilt = builds_itself and installed_at > since
        changed = [*dated, *(file for file in files if file.is_backdated)]
        return [file for file in changed if not (is_rebuilt and file.changed <= installed_at)]
    late = [file for file in dated if file.written > installed_at] if installed_at else []
    if late or builds_itself:
        return late
    times = sorted(file.written for file in dated) or [since]
    pause = next((a for a, b in pairwise(times) if b - a > MAX_INSTALL_PAUSE_SECONDS), times[-1])
    return [file for file in dated if file.written > pause]


def _planted_programs(files: list[_Touched], since: float, installed_at: float) -> Iterator[str]:
    """The programs among dependencies that no installer would have written.

    An installer makes a link, or a script that starts a file of its package.
    """
    for file in files:
        is_late = since < file.written and installed_at < file.changed
        if is_late and (installed_at or b"/../" not in content_of(file.path)):
            yield file.path


def _is_patched(package: str, project: Path) -> bool:
    """Whether the project keeps a patch for it, which is applied after each install."""
    name = package.rpartition("/node_modules/")[2].replace("/", "+")
    return any(entry.name.startswith(f"{name}+") for entry in entries_of(f"{project}/patches"))


def _is_source(path: str, package: str) -> bool:
    """Whether a file is a part of its package, and not something that the package wrote."""
    inside = path.removeprefix(package)
    is_data = path.endswith(_DATA_SUFFIXES) and "cache" not in inside.lower()
    is_a_program = "/bin/" in inside or "/exe/" in inside
    return (path.endswith(CODE_SUFFIXES) and "/cache/" not in inside) or is_data or is_a_program
