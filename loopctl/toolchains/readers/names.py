"""Names and paths that stay the same from run to run, and from directory to directory."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

# Addresses, random UUIDs, temporary folders and the current time, as parameters may hold them.
_VOLATILE = re.compile(
    r"(?<= at )0x[0-9a-fA-F]{6,}|\b[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"
    r"|(?<=/)tmp[\w.]{6,11}\b|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\.\d{3,}"
)


def stable_name(name: str, directory: Path) -> str:
    if "/" in name:
        for spelling in _spellings(directory):
            name = name.replace(spelling + "/", "")
    return _VOLATILE.sub("…", name)


def relative_path(path: str, directory: Path, folders: Sequence[str] = ()) -> str:
    """A path that a program printed, from `directory` if it can be placed there.

    `folders` are others in which the program may have run.
    """
    if os.path.isabs(path):
        inside = [root for root in _spellings(directory) if f"{path}/".startswith(root + "/")]
        return os.path.relpath(path, inside[0]) if inside else path
    candidates = [os.path.normpath(os.path.join(folder, path)) for folder in (*folders, "")]
    return next((c for c in candidates if os.path.exists(directory / c)), candidates[-1])


@lru_cache(8)
def _spellings(directory: Path) -> list[str]:
    """The ways to write a directory, longest first, since /private/tmp/x ends with /tmp/x."""
    both = {os.path.abspath(directory), os.path.realpath(directory)} - {"/"}
    return sorted(both, key=len, reverse=True)


def is_script(name: str) -> bool:
    """Whether a test's name is a file's, as Node and vitest report a file that declares no test."""
    is_path = name.startswith("/") or " " not in name
    return is_path and name.endswith((".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"))
