"""What snapshots leave out: git's ignore rules as they stood when the run began.

They are gathered into one list and frozen, so that an agent cannot hide a file by ignoring it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from loopctl.workspace.git import git

GENERATED = (
    "node_modules", ".venv", ".tox/", ".nox/", "__pycache__/", ".pytest_cache/",
    ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".coverage", ".DS_Store",
)  # fmt: skip
TESTS = ("/tests/", "/test/", "test_*.py", "*.pyc")  # a stray .pyc can stand in for a module
_NOT_COLLECTED = ("build", "dist", "node_modules", "venv", "__pycache__")  # by pytest
DEEPEST_CONFTEST = 4  # folders below an ignored one
LARGEST_FOLDER = 1 << 18  # bytes of names: some thousands of files


def always(directory: Path, home: Path) -> list[str]:
    """The rules that hold whatever a project says: caches, dependencies and loopctl's state."""
    if home.is_relative_to(directory):
        return [*GENERATED, f"/{escaped(str(home.relative_to(directory)))}"]
    return [*GENERATED]


def is_python_test(path: str) -> bool:
    name = path.rpartition("/")[2] if path.endswith(".py") else ""
    return name.startswith("test_") or name.endswith("_test.py")


def conftests(directory: Path, ignored: Iterable[str], home: Path) -> Iterator[str]:
    """The conftest.py files in ignored folders. pytest knows no ignore rules, and loads them."""
    folders = [(path[:-1], 0) for path in ignored if path.endswith("/")]
    while folders:
        folder, depth = folders.pop()
        name, full = os.path.basename(folder), f"{directory}/{folder}"
        if name.startswith(".") or name in _NOT_COLLECTED or full == str(home):
            continue
        if os.path.exists(f"{full}/pyvenv.cfg") or os.path.exists(f"{full}/conda-meta"):
            continue
        if os.path.lexists(f"{full}/conftest.py"):
            yield f"{folder}/conftest.py"
        with suppress(OSError):
            if depth < DEEPEST_CONFTEST and os.stat(full).st_size <= LARGEST_FOLDER:
                inner = (x for x in list(os.scandir(full)) if x.is_dir(follow_symlinks=False))
                folders += ((f"{folder}/{x.name}", depth + 1) for x in inner)


def escaped(path: str) -> str:
    return re.sub(r"([][*?\\ ])", r"\\\1", path)


def inside(directory: Path, ignore_files: Iterable[str]) -> Iterator[str]:
    """The rules of .gitignore files in the directory, rewritten to apply from its root."""
    for name in sorted(ignore_files, key=lambda name: name.count("/")):
        folder = escaped(name.removesuffix(".gitignore"))
        for negation, pattern, anchored in _rules(directory / name):
            if anchored or folder:
                pattern = f"/{folder}{pattern.lstrip('/') if anchored else '**/' + pattern}"
            yield negation + pattern


def around(directory: Path) -> Iterator[str]:
    """The rules that reach a directory from the rest of its repository and the user's settings."""

    def ask(*args: str) -> list[str]:
        return os.fsdecode(git(*args, cwd=directory, check=False)).splitlines()

    answers = ask("rev-parse", "--show-toplevel", "--git-path", "info/exclude")
    if len(answers) != 2:
        return
    top = Path(answers[0])
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    users = next(iter(ask("config", "--path", "core.excludesFile")), default)
    parents = [parent for parent in reversed(directory.parents) if parent.is_relative_to(top)]
    files = [(top, directory / users), (top, directory / answers[1])]
    for base, file in [*files, *((parent, parent / ".gitignore") for parent in parents)]:
        way = "" if base == directory else f"{os.path.relpath(directory, base)}/"
        for negation, pattern, anchored in _rules(file):
            if pattern.strip("*/") and (not anchored or pattern.startswith("**/")):
                yield negation + pattern
            elif pattern.lstrip("/").startswith(way):
                rest = pattern.lstrip("/").removeprefix(way)
                if rest.strip("*/"):  # a rule for the whole directory would leave nothing to record
                    yield f"{negation}/{rest}"


def _rules(file: Path) -> Iterator[tuple[str, str, bool]]:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return
    for line in file.read_text("utf-8-sig", "surrogateescape").splitlines():
        pattern = line.rstrip().removeprefix("!")
        if pattern and not line.startswith("#"):
            yield "!" * line.startswith("!"), pattern, "/" in pattern.rstrip("/")
