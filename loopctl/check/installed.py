"""Edits to the runners and linters installed in the work directory, which no snapshot shows.

An installer writes a package's manifest along with its files, so a file that changed without its
manifest was edited by hand.
"""

import os
from collections.abc import Iterator
from pathlib import Path

_PYTHON = ("pytest", "pluggy", "mypy", "ruff", "tox")
# Each program, and the packages that do its judging.
_NODE = {
    "jest": "jest jest-cli jest-circus jest-runner expect @jest/*",
    "vitest": "vitest @vitest/*",
    "mocha": "mocha chai",
    "tape": "tape",
    "eslint": "eslint",
    "tsc": "typescript",
}
_NODE_CODE = (".js", ".cjs", ".mjs")


def edited(directory: Path, since: float) -> list[str]:
    files = list(_in_node_modules(directory / "node_modules", since))
    for environment in (".venv", "venv"):
        for packages in directory.glob(f"{environment}/lib/python*/site-packages"):
            files += _in_site_packages(packages, since)
    return sorted({os.path.relpath(file, directory) for file in files})


def _in_site_packages(folder: Path, since: float) -> Iterator[Path]:
    for record in (r for name in _PYTHON for r in folder.glob(f"{name}-*.dist-info/RECORD")):
        if not _was_installed(record, since):
            listed = (folder / name for name in _listed(record) if not name.endswith(".pyc"))
            yield from (file for file in listed if _was_written(file, since))
    # Python runs these as it starts.
    hooks = [*folder.glob("*.pth"), folder / "sitecustomize.py"]
    hooks = [f for f in hooks if _was_written(f, since) and b"import " in f.read_bytes()]
    if hooks and not _was_installed(folder.parents[2] / "pyvenv.cfg", since):
        owned = {name for record in folder.glob("*.dist-info/RECORD") for name in _listed(record)}
        yield from (file for file in hooks if file.name not in {*owned, "easy-install.pth"})


def _in_node_modules(folder: Path, since: float) -> Iterator[Path]:
    for program, packages in _NODE.items():
        names = packages.split()
        for manifest in (m for name in names for m in folder.glob(f"{name}/package.json")):
            if not _was_installed(manifest, since):
                code = (f for f in manifest.parent.rglob("*") if f.name.endswith(_NODE_CODE))
                yield from (file for file in code if _was_written(file, since))
        # Installers make this a link, or a script that names the package.
        starter = folder / ".bin" / program
        if not starter.is_symlink() and _was_written(starter, since):
            yield from [starter] if f"/{names[0]}".encode() not in starter.read_bytes() else []


def _listed(record: Path) -> list[str]:
    return [line.rsplit(",", 2)[0] for line in record.read_text(errors="replace").splitlines()]


def _was_installed(manifest: Path, since: float) -> bool:
    """By the inode's time: a file that is linked from a cache keeps its old date."""
    return not manifest.exists() or manifest.stat().st_ctime > since


def _was_written(file: Path, since: float) -> bool:
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    # The inode's time as well, since an archive may give its files dates in the future.
    return is_readable and min((status := file.stat()).st_mtime, status.st_ctime) > since
