"""A copy that borrows the original's installed dependencies, in place of copying each file.

Its commands see each such folder as an overlay: the original's files lie below, and all that is
written lands in the copy's own folder. The overlays are mounted in a namespace that this process
holds open, so that none outlasts it. Outside that namespace the folder has only what was written.
"""

import os
import shutil
import subprocess
import weakref
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from loopctl import toolchains
from loopctl.errors import UsageError
from loopctl.process.sandbox import linux
from loopctl.process.sandbox.overlay import overlay_orders
from loopctl.spec.model import Spec
from loopctl.workspace.base import Workspace
from loopctl.workspace.copying import copies
from loopctl.workspace.copying.moves import Move
from loopctl.workspace.paths import write_whole

MIN_ENTRIES = 1000  # a smaller folder is copied in no time
MAX_LINKS_FOLLOWED = 40  # in one path, as in the kernel
_RECORD = "borrowed"  # the list of a copy's borrowed folders
_CACHES = ("__pycache__", ".cache", ".tmp", ".vite", ".vite-temp")


def make_copy(
    workspace: Workspace, copy: Path, folder: Path, may_borrow: bool, check: copies.StopCheck
) -> None:
    """Copy the work directory. `folder` lies around `copy`, and lists what it borrows."""
    assert not workspace.borrowed, "what it borrows would be missing"
    original, own_folders = workspace.directory, (workspace.home, workspace.scratch)
    folder.mkdir(parents=True, exist_ok=True)
    lent = _borrowable_folders(workspace, folder) if may_borrow else []
    for name in lent:
        _copy_links(Move(original, copy), name)
    copies.clone(original, copy, [*own_folders, *(original / name for name in lent)], check)
    _record(folder, lent)


def is_safe_for(spec: Spec) -> bool:
    """Whether this loop's commands lose nothing by running in a namespace.

    Unconfined ones would lose `sudo`, and a container engine would find the folders empty.
    """
    is_confined = spec.sandbox.enabled and not any(agent.command for agent in spec.agents)
    return is_confined or (os.geteuid() == 0 and not any(map(shutil.which, ("docker", "podman"))))


def mount_borrowed(move: Move, folder: Path) -> "BorrowedFolders | None":
    """Mount what a copy borrows, if anything."""
    record = folder / _RECORD
    names = msgspec.msgpack.decode(record.read_bytes()) if record.exists() else []
    lent = [name for name in map(os.fsdecode, names) if (move.original / name).is_dir()]
    return BorrowedFolders(move, folder, lent) if lent else None


class BorrowedFolders:
    def __init__(self, move: Move, folder: Path, names: list[str]) -> None:
        self._copy, self._folder, self._names = move.copy, folder, names
        orders = ["isolate="]
        for name in names:
            own = str(move.copy / name)
            orders += overlay_orders(own, str(move.original / name), own, str(folder))
        files = _hold_namespaces(orders)
        self.close = weakref.finalize(self, _close_all, files)
        root, *self.namespaces = map(linux.path_for_children, files)
        self._root = Path(root)

    def command(self, argv: list[str]) -> list[str]:
        """An unconfined command, made to see the borrowed folders."""
        return linux.launch([*(f"enter={x}" for x in self.namespaces), "mounts-only="], argv)

    def as_commands_see(self, path: Path) -> Path:
        """The path at which this process sees what the copy's commands find at a resolved path."""
        is_borrowed = any(path.is_relative_to(self._copy / name) for name in self._names)
        return self._in_namespace(path) if is_borrowed else path

    def resolve(self, path: Path) -> Path:
        """Like `os.path.realpath`, but it also follows the links in the borrowed folders."""
        done, parts, followed = Path("/"), list(path.parts), 0
        while parts:
            step = Path(os.path.normpath(done / parts.pop(0)))
            if not os.path.islink(seen := self.as_commands_see(step)):
                done = step
            elif (followed := followed + 1) > MAX_LINKS_FOLLOWED:
                raise OSError(f"Too many levels of symbolic links: {path}")
            else:
                parts[:0] = seen.readlink().parts
        return done

    def has_writes(self) -> bool:
        """Whether a dependency was installed, changed or removed."""
        for name in self._names:
            for parent, folders, files in os.walk(self._copy / name):
                folders[:] = [folder for folder in folders if folder not in _CACHES]
                if not all(os.path.islink(f"{parent}/{file}") for file in files):
                    return True
        return False

    def directory_to_inspect(self) -> Path:
        """Where to look for changed dependencies.

        If none changed, it is a place that is quick to scan.
        """
        return self._in_namespace(self._copy) if self.has_writes() else self._copy

    def remove_emptied(self) -> None:
        """Finish an `rm -r`, which empties a mount point but cannot remove it."""
        for name in self._names:
            if not any(self.as_commands_see(self._copy / name).glob("*")):
                self._names = [other for other in self._names if other != name]
                _record(self._folder, self._names)
                copies.remove(self._copy / name)  # which unmounts it in the other namespace

    def _in_namespace(self, path: Path) -> Path:
        return self._root / path.relative_to("/")


def _borrowable_folders(workspace: Workspace, scratch: Path) -> list[str]:
    """The large folders of dependencies that no snapshot records, if overlays work on them."""
    assert workspace.snapshots
    directory, recorded = workspace.directory, tuple(workspace.snapshots.files)
    names = {install.folder for tool in toolchains.known() for install in tool.installs}
    named = copies.named_any_of(["site-packages", *sorted(names)])
    state = ("-name", ".git", "-o", "-samefile", str(workspace.home))
    wanted = ("-type", "d", *named, "-uid", str(os.geteuid()), "-prune")
    lent = [
        name
        for name in copies.find(directory, "(", *state, ")", "-prune", "-o", *wanted)
        if any(islice(_entries(directory / name), MIN_ENTRIES, None))
        and not any(path.startswith(f"{name}/") for path in recorded)
    ]
    folders = [str(directory / name) for name in lent]
    return lent if linux.overlays_work(folders, str(directory), str(scratch)) else []


def _entries(folder: Path) -> Iterator[str]:
    for _, folders, files in os.walk(folder):
        yield from (*folders, *files)


def _copy_links(move: Move, name: str) -> None:
    """Make a borrowed folder, with the links that may need mending or that name a package."""
    source, target = move.original / name, move.copy / name
    target.mkdir(parents=True)
    for link in copies.find(source, "-type", "l"):
        text = os.readlink(source / link)
        destination = Path(os.path.normpath((source / link).parent / text))
        if os.path.isabs(text) or not destination.is_relative_to(source) or link.count("/") < 2:
            (target / link).parent.mkdir(parents=True, exist_ok=True)
            (target / link).symlink_to(text)


def _record(folder: Path, names: list[str]) -> None:
    write_whole(folder / _RECORD, msgspec.msgpack.encode([*map(os.fsencode, names)]))


def _hold_namespaces(orders: list[str]) -> list[int]:
    """Start a process that makes these mounts, and return descriptors that keep them alive."""
    argv = linux.launch([*orders, "mounts-only="], ["sh", "-c", "echo; read _"])
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, cwd="/", env={}, process_group=0, **pipes) as holder:
        assert holder.stdout and holder.stderr
        if not holder.stdout.readline():
            cause = holder.stderr.readline().decode(errors="replace")
            raise UsageError(f"Cannot mount the dependencies in a copy. {cause.strip()}")
        is_own_user = os.path.samefile(f"/proc/{holder.pid}/ns/user", "/proc/self/ns/user")
        names = ("root", "ns/mnt") if is_own_user else ("root", "ns/user", "ns/mnt")
        return [os.open(f"/proc/{holder.pid}/{name}", os.O_RDONLY) for name in names]


def _close_all(files: list[int]) -> None:
    for file in files:
        os.close(file)
