"""The place where steps do their work: a directory, and the rules that hold in it."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from loopctl.process.command import create
from loopctl.process.sandbox import Sandbox
from loopctl.process.secrets import without_secrets
from loopctl.spec.inputs import input_variables
from loopctl.spec.plan import Plan, unconfined_commands
from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.copying.moves import Move
from loopctl.workspace.git import REPOSITORY_VARIABLES
from loopctl.workspace.inventory import Inventory
from loopctl.workspace.paths import locate, occupant, parents
from loopctl.workspace.restoring import bytecode, swap
from loopctl.workspace.restoring.aside import SetAside
from loopctl.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from loopctl.process.sandbox.overlay import Overlay
    from loopctl.spec.model import SandboxSettings
    from loopctl.workspace.copying.borrowing import BorrowedFolders

# No command gets these variables: with the store or a CI runner's files it could forge a verdict.
WITHHELD = REPOSITORY_VARIABLES | {
    "LOOPCTL_DATABASE_URL",
    "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY",
}  # fmt: skip
# No command gets these either, confined or not, in a run that uses the forge.
FORGE_TOKENS = frozenset({
    "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN",
    "GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN", "CI_JOB_TOKEN",
})  # fmt: skip


@dataclass(frozen=True)
class Workspace:
    """The user's directory, a worker's clone, or a worktree or copy that `moved` leads to."""

    directory: Path
    scratch: Path  # a temporary folder that confined commands can read, unlike the store
    home: Path
    confinement: "SandboxSettings"
    aside: SetAside
    delivers_branch: bool = False  # so what git ignores is no part of the result
    hidden: tuple[Path, ...] = ()  # files of hidden checks, which confined agents cannot read
    spec_file: str | None = None  # the loop's own file, if it lies in the directory
    variables: dict[str, str] = field(default_factory=dict)
    withheld: frozenset[str] = frozenset()  # variables, besides WITHHELD
    snapshots: Snapshots | None = None
    inventory: Inventory | None = None  # only in the user's own directory
    is_locked: Callable[[str], bool] | None = None  # for paths that no agent may change
    moves: tuple[Move, ...] = ()  # from the user's directory to this one
    writable: tuple[Path, ...] = ()  # what confined commands may write besides the directory
    unconfined_commands: tuple[str, ...] = ()  # the spec's own, whose scripts are locked
    overlays: tuple["Overlay", ...] = ()  # folders that take writes for a trial, and keep none
    borrowed: "BorrowedFolders | None" = None  # in a copy: dependencies of the original

    def running(self, plan: Plan) -> "Workspace":
        """A copy of this workspace with a plan's settings, inputs and loop file."""
        file = Path(plan.definition.path) if plan.definition.path else None
        variables = input_variables(plan.arguments) | {
            "LOOPCTL_LOOP_DIR": str(file.parent if file else self.directory),
            "LOOPCTL_PYTHON": sys.executable,
        }
        for move in self.moves:
            variables |= move.variables(variables)
            file = file and move.path(file)
        is_inside = file and file.is_relative_to(self.directory)
        return replace(
            self,
            confinement=plan.spec.sandbox,
            unconfined_commands=(*self.unconfined_commands, *unconfined_commands(plan.spec)),
            spec_file=str(file.relative_to(self.directory)) if file and is_inside else None,
            variables=self.variables | variables,
        )

    def moved(self, move: Move, snapshots: Snapshots | None = None) -> "Workspace":
        """The same workspace in a second directory, with its paths and variables pointing there."""
        return replace(
            self,
            directory=move.path(self.directory),
            snapshots=snapshots,
            inventory=None,
            variables=self.variables | move.variables(self.variables),
            hidden=tuple(dict.fromkeys([*self.hidden, *map(move.path, self.hidden)])),
            moves=(*self.moves, move),
        )

    @cached_property
    def sandbox(self) -> Sandbox | None:
        settings = self.confinement
        if not settings.enabled:
            return None
        from loopctl.workspace.locked import locked_files

        loop_folder = Path(self.variables.get("LOOPCTL_LOOP_DIR", self.directory))
        return Sandbox(
            self.directory,
            state=self.home,
            scratch=self.scratch,
            write=[*settings.write, *map(str, self.writable)],
            network=settings.network,
            hide=self.hidden,
            lock=locked_files(self.directory, loop_folder, self.unconfined_commands),
            overlays=self.overlays,
            namespaces=self.borrowed.namespaces if self.borrowed else (),
        )

    def directory_with_dependencies(self) -> Path:
        """The path at which to look for changed dependencies, which in a copy may be borrowed."""
        return self.borrowed.directory_to_inspect() if self.borrowed else self.directory

    @cached_property
    def archive(self) -> Archive:
        return self.snapshots.archive if self.snapshots else Archive(self.home)

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if name not in WITHHELD
            and name not in self.withheld
            and not name.startswith("LOOPCTL_INPUT_")
        }

    def environment(self, confined: bool) -> dict[str, str]:
        env = self._inherited
        if confined and self.confinement.enabled:
            env = without_secrets(env, keep=self.confinement.pass_env)
        return {**env, "PWD": str(self.directory), **self.variables}

    def share(self, name: str, content: str | Path) -> Path:
        """Put text, or a copy of a file, where commands and agents can read it."""
        self.scratch.mkdir(mode=0o700, exist_ok=True)
        with create(self.scratch / name) as file:
            if isinstance(content, str):
                file.write(content.encode(errors="replace"))
            else:
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
        return self.scratch / name

    def put_back(self, files: Mapping[str, Blob | None], occasion: str) -> Path:
        """Make paths hold these blobs, or nothing. Return the folder with what they held before.

        A path is relative to the directory, or absolute.
        """
        tree = self.snapshots.tree if self.snapshots and self.aside.publish else None
        recorded = set(self.archive.files(tree)) if tree else set()
        by_root: dict[Path, dict[str, Blob | None]] = {}
        for given, blob in files.items():
            root, path = locate(self.directory, given)
            by_root.setdefault(root, {})[path] = blob
            if (replaced := occupant(root, path)) and (blob or replaced == path):
                is_outside = root != self.directory
                name = f"outside/{replaced}" if is_outside else replaced
                self.aside.keep(root / replaced, occasion, name, is_outside or replaced in recorded)
        written = (path for path, blob in by_root.get(self.directory, {}).items() if blob)
        names = {name for path in written for name in (*parents(path), path)}
        absent = [name for name in names if not os.path.lexists(self.directory / name)]
        for root, blobs in by_root.items():
            self.archive.check_out(root, blobs)
            bytecode.drop_stale(root, blobs, ())
        bytecode.drop_stale(self.directory, (), self.links())
        if self.inventory:
            for name in absent:
                self.inventory.restore_mode(name)
        return self.aside.folder(occasion)

    def temporarily(self, files: Mapping[str, Blob | None]) -> AbstractContextManager[list[str]]:
        """Make paths hold these blobs, or nothing, until the block ends or a crash is recovered.

        A path that someone changes meanwhile stays as they left it, and what it held before is
        set aside. The list names those paths once the block has ended.
        """
        return swap.swapped(self.archive, self.directory, self.aside, files, self.links())

    def links(self) -> list[str]:
        """The full paths of the symbolic links in the latest snapshot."""
        links = self.snapshots.links if self.snapshots else ()
        return [f"{self.directory}/{link}" for link in links]
