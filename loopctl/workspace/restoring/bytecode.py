"""Python runs a cached .pyc in place of its source, and snapshots do not hold those."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def drop_stale(directory: Path, changed: Iterable[str], links: Iterable[str]) -> None:
    """Delete the cached bytecode of changed modules, and of all modules that are links.

    Python trusts a .pyc whose source has the same size and second, as after a quick edit.
    A module that is a link has its bytecode beside the link, and any change may be to its target.
    That is why the bytecode of all the `links` goes.
    """
    modules = {path.removesuffix(".py") for path in (*changed, *links) if path.endswith(".py")}
    for folder, cached in _cached(directory, {os.path.dirname(module) for module in modules}):
        if os.path.join(folder, cached.name.partition(".")[0]) in modules:
            with suppress(FileNotFoundError, PermissionError):  # a container's root may own it
                os.unlink(cached)


def drop_newer(directory: Path, folders: Iterable[str], since: float) -> None:
    """Delete bytecode written after `since`, which an agent may have planted.

    It goes by ctime, which cannot be set, unlike a file's other times.
    """
    for _, cached in _cached(directory, folders):
        if cached.stat(follow_symlinks=False).st_ctime >= since:
            Path(cached).unlink(missing_ok=True)


def drop_outdated(directory: Path, folders: Iterable[str]) -> None:
    """Remove bytecode whose source was edited after it, within the same second."""
    for folder, cached in _cached(directory, folders):
        with suppress(OSError):
            source = os.stat(f"{directory}/{folder}/{cached.name.partition('.')[0]}.py")
            if int(source.st_mtime) <= cached.stat().st_mtime <= source.st_mtime:
                os.unlink(cached)


def folders_of(paths: Iterable[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths if path.endswith(".py")}


def _cached(directory: Path, folders: Iterable[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for folder in folders:
        cache = os.path.join(directory, folder, "__pycache__")
        if not os.path.isdir(cache):
            continue
        if os.path.realpath(cache) == cache:
            entries = list(os.scandir(cache))
            yield from ((folder, x) for x in entries if x.name.endswith(".pyc") and not x.is_dir())
        elif os.path.realpath(parent := os.path.dirname(cache)) == parent:
            os.unlink(cache)  # a link to a cache that is out of reach
