"""Where the files of a worktree differ from those that a checkout of its branch would have."""

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.git import joined, user_git, user_git_fields
from loopctl.workspace.paths import parents
from loopctl.workspace.repository import branch
from loopctl.workspace.scan import Scan

_CONVERTING = ("text", "eol", "crlf", "ident", "working-tree-encoding")


def converted(archive: Archive, directory: Path, edited: Collection[str]) -> dict[str, Blob]:
    """The files that git would change on their way through a commit, as by their line endings."""
    has_new_rules = any(os.path.basename(path) == ".gitattributes" for path in edited)
    if not (has_new_rules or _convertible(directory, edited)):
        return {}
    with branch.index_of(directory, "HEAD") as index, tempfile.TemporaryDirectory() as folder:
        staging = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        user_git(directory, *staging, stdin=joined(edited), check=False, GIT_INDEX_FILE=index)
        listed = user_git_fields(directory, "ls-files", "-z", GIT_INDEX_FILE=index)
        paths = _convertible(directory, [x for x in listed if has_new_rules or x in edited])
        checkout = ("checkout-index", "-z", "--stdin", f"--prefix={folder}/")
        user_git(directory, *checkout, stdin=joined(paths), check=False, GIT_INDEX_FILE=index)
        root = Path(folder, user_git(directory, "rev-parse", "--show-prefix"))
        blobs = ((x, Blob.of_file(root / x), Blob.of_file(directory / x)) for x in paths)
        return {
            path: archive.write((root / path).read_bytes(), here.mode)
            for path, there, here in blobs
            if there and here and there.id != here.id and not (there.is_link or here.is_link)
        }


def _convertible(directory: Path, paths: Collection[str]) -> list[str]:
    """Those to which a conversion applies. One with a filter, as for Git LFS, comes back whole."""
    if not paths:
        return []
    asked = ("check-attr", "-z", "--stdin", "filter", *_CONVERTING)
    fields = user_git(directory, *asked, stdin=joined(paths), check=False).split("\0")
    triples = zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    found = [(x, name) for x, name, value in triples if value not in ("unspecified", "unset")]
    is_automatic = user_git(directory, "config", "core.autocrlf", check=False) not in ("", "false")
    chosen = set(paths) if is_automatic else {path for path, _ in found}
    return sorted(chosen - {path for path, name in found if name == "filter"})


def changed_in_submodules(top: Path, commit: str = "HEAD") -> Iterator[Path]:
    """The files in submodules that differ from the commits to which `commit` pins those."""
    for path, pinned in _submodules(top, commit).items():
        if os.path.exists((inner := top / path) / ".git"):
            changed = ("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules", pinned)
            for listing in (changed, ("ls-files", "-z", "--others", "--exclude-standard")):
                yield from (inner / x for x in user_git_fields(inner, *listing, check=False))
            yield from changed_in_submodules(inner, pinned)


def _submodules(top: Path, commit: str) -> dict[str, str]:
    if not os.path.exists(top / ".gitmodules"):
        return {}
    entries = user_git_fields(top, "ls-tree", "-r", "-z", commit, check=False)
    pinned = (x.split("\t", 1) for x in entries if x.startswith(branch.SUBMODULE_MODE))
    return {path: entry.split()[2] for entry, path in pinned}


def uncommittable_around(top: Path, directory: Path, home: Path) -> list[str]:
    """The ignored files, pipes and empty folders of a checkout that lie outside `directory`."""
    if top == directory:
        return []
    own = str(directory.relative_to(top))
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = {".git", own, *user_git_fields(top, *listing, check=False)}
    scan = Scan(top, home, files, modes=False).add_all(but_for=[own, *_submodules(top, "HEAD")])
    found = {*scan.stamps, *scan.special} - files
    found -= {folder for path in (*found, *files) for folder in parents(path)}
    return [os.path.relpath(top / path, directory) for path in found]
