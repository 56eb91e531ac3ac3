"""Where the files of a worktree differ from those that a checkout of its branch would have."""

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.git import GitError, joined, user_git, user_git_fields
from loopctl.workspace.paths import parents
from loopctl.workspace.repository import branch
from loopctl.workspace.scan import Scan

_CONVERTING = ("text", "eol", "crlf", "ident", "working-tree-encoding")


def converted(archive: Archive, directory: Path, edited: Collection[str]) -> dict[str, Blob]:
    """The files that git would change on their way through a commit, as by their line endings."""
    has_new_rules = any(os.path.basename(path) == ".gitattributes" for path in edited)
    if not (has_new_rules or _convertible(directory, edited)):
        return {}
    try:
        return _through_a_commit(archive, directory, edited, has_new_rules)
    except GitError:  # as when an agent has left HEAD unborn
        return {}


def _through_a_commit(
    archive: Archive, directory: Path, edited: Collection[str], has_new_rules: bool
) -> dict[str, Blob]:
    with branch.index_of(directory, "HEAD") as index, tempfile.TemporaryDirectory() as folder:
        staging = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        user_git(directory, *staging, stdin=joined(edited), check=True, GIT_INDEX_FILE=index)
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


class Submodules:
    """The submodules of a checkout, as its commit pins them. Paths are relative to `directory`."""

    def __init__(self, top: Path, directory: Path) -> None:
        self._directory = directory
        self._folders: set[str] = set()
        self._ids: dict[str, str] = {}
        if os.path.exists(top / ".gitmodules"):
            self._read(top, "HEAD", is_submodule=False)

    def hold(self, path: str) -> bool:
        return not self._folders.isdisjoint(parents(path))

    def is_as_pinned(self, path: str) -> bool:
        """Whether a path lies in a submodule, and a new checkout would have it just so."""
        if not self.hold(path):
            return False
        blob = Blob.of_file(self._directory / path)
        return os.path.basename(path) == ".git" or (blob and blob.id) == self._ids.get(path)

    def _read(self, checkout: Path, commit: str, is_submodule: bool) -> None:
        # An agent may have written a submodule's settings, so git may run no filter or transport.
        listing = ("ls-tree", "-r", "-z", commit)
        for entry in user_git_fields(checkout, *listing, check=False, GIT_ALLOW_PROTOCOL="none"):
            is_gitlink = entry.startswith(branch.SUBMODULE_MODE)
            if is_gitlink or is_submodule:
                fields, name = entry.split("\t", 1)
                path = os.path.relpath(checkout / name, self._directory)
                self._ids[path] = id = fields.split()[2]
                if is_gitlink:
                    self._folders.add(path)
                    if os.path.exists(checkout / name / ".git"):
                        self._read(checkout / name, id, is_submodule=True)


def uncommittable_around(top: Path, directory: Path, home: Path) -> list[str]:
    """The ignored files, pipes and empty folders of a checkout that lie outside `directory`."""
    own = str(directory.relative_to(top))
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = {".git", own, *user_git_fields(top, *listing, check=False)}
    scan = Scan(top, home, files, modes=False).add_all(but_for=[own])
    found = {*scan.stamps, *scan.special} - files
    found -= {folder for path in (*found, *files) for folder in parents(path)}
    return [os.path.relpath(top / path, directory) for path in found]
