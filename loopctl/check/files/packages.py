"""Reads the scripts that npm, or a package manager like it, would run from package.json."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence

from loopctl.check.files import roles, sections
from loopctl.check.files.sections import Key
from loopctl.check.files.tree import OriginalTree

MANIFEST = "package.json"
FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd")
INSTALL_HOOKS = ("install", "prepare")
_WORKSPACE_OPTION = r"-r$|-ws?$|-F$|--recursive|--workspace|--filter|workspaces?$"


def is_install(manager: str, subcommand: str) -> bool:
    """To any manager but npm, `ci` may be the name of a script."""
    return subcommand in ("install", "i") or (manager, subcommand) == ("npm", "ci")


def is_for_workspaces(args: Sequence[str]) -> bool:
    return any(re.match(_WORKSPACE_OPTION, arg) for arg in args)


class PackageScripts:
    def __init__(self, tree: OriginalTree) -> None:
        self._tree = tree
        self.in_use: dict[str, list[Key]] = {}  # by the path of the manifest

    def folders(self) -> Iterator[str]:
        for path in self._tree.files:
            if posixpath.basename(path) == MANIFEST and not roles.is_installed(path):
                yield posixpath.dirname(path)

    def nearest(self, folder: str) -> tuple[str, list[str]]:
        """The package that a folder is in, and the nearer manifests that would take its place."""
        nearer = []
        while folder.strip("/") and not self._tree.has(folder, MANIFEST):
            nearer.append(posixpath.join(folder, MANIFEST))
            folder = posixpath.dirname(folder)
        return folder, nearer if self._tree.has(folder, MANIFEST) else []

    def commands(self, folder: str, glob: str) -> list[str]:
        """The text of the scripts whose names match, and of their hooks. All count as in use."""
        path = posixpath.join(folder, MANIFEST)
        try:
            scripts = dict(sections.load(path, self._tree.read(path) or b"{}").get("scripts", {}))
        except (ValueError, TypeError):
            scripts = {glob: "unknown"}  # the file is broken, and may be mended
        names = [name for name in scripts if name == glob or fnmatch.fnmatchcase(name, glob)]
        hooks = [hook for name in names for hook in self.use(folder, name)]
        return [str(scripts[hook]) for hook in hooks if hook in scripts]

    def use(self, folder: str, name: str) -> list[str]:
        hooks = [f"pre{name}", name, f"post{name}"]
        keys = self.in_use.setdefault(posixpath.join(folder, MANIFEST), [])
        keys.extend(("scripts", hook) for hook in hooks if ("scripts", hook) not in keys)
        return hooks
