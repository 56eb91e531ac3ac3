"""Copies of a whole directory, ignored files included, from which no write reaches the original.

Hard links would be cheaper where there are no reflinks, but an edit in place would change both.
"""

import filecmp
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from loopctl import toolchains
from loopctl.errors import UsageError
from loopctl.scope import TICK
from loopctl.workspace.copying.moves import Move
from loopctl.workspace.git import git, git_folders, split
from loopctl.workspace.paths import is_direct

MAX_SCRIPT_BYTES = 1 << 20
_PATHS_PER_COMMAND = 500
# Where installers write the project's own path: programs, and editable installs.
_FILES_WITH_PATHS = (
    "bin/*", ".bin/*",
    *(f"lib/python*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "_*editable*.py")),
)  # fmt: skip

StopCheck = Callable[[], None]  # raises when the work should stop


def clone(
    original: Path, copy: Path, leave_out: Collection[Path] = (), check: StopCheck = lambda: None
) -> None:
    """Copy `original` to the new path `copy`. Both are resolved paths."""
    _copy_folder(original, copy, {original / ".git", copy, *leave_out}, check)
    if (original / ".git").exists():
        copy_repository(original, copy, check)
    _point_at_copy(original, copy)


def clone_part(original: Path, copy: Path, folder: str) -> None:
    """Copy one folder of installed dependencies. If the folder is a link, its target is copied."""
    source, target = Path(os.path.realpath(original / folder)), copy / folder
    if not source.is_dir():
        return
    _copy_folder(source, target, set(), lambda: None)
    _point_at_copy(original, copy, folder)
    for pattern in _FILES_WITH_PATHS:
        for file in target.glob(pattern):
            with suppress(PermissionError):
                _rewrite(file, Move(source, target))
                _rewrite(file, Move(original, copy))


def _point_at_copy(original: Path, copy: Path, folder: str = ".") -> None:
    """Mend the links and scripts in a folder of the copy that still lead to the original."""
    wanted = ("-type", "l", "-o", "-name", "pyvenv.cfg", "-o", "-name", ".git", "-type", "f")
    for found in find(copy / folder, "(", *wanted, ")"):
        name = os.path.normpath(f"{folder}/{found}")
        path = copy / name
        with suppress(PermissionError):  # in a folder that is read-only
            if path.is_symlink():
                _relink(name, original, copy)
            elif path.name == "pyvenv.cfg":  # or its pip would install into the original
                for script in path.parent.glob("bin/*"):
                    _rewrite(script, Move(original, copy))
            elif path.read_bytes().startswith(b"gitdir: /"):  # a worktree inside the directory
                path.unlink()


def remove(folder: Path) -> None:
    """Delete a folder or file, if it is there, whatever was made read-only in it."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


def carry_back(copy: Path, original: Path, stamp: Path, known: Collection[str]) -> list[str]:
    """Move over the files written since `stamp` that are not `known`, such as new dependencies.

    Returns those that stay behind, because the original's changed too.
    """
    made = [name[:-1] for tool in toolchains.known() for name in tool.generated if name[-1] == "/"]
    written = ("(", "-type", "f", "-o", "-type", "l", ")", "-cnewer", str(stamp))
    since, back, clashes = stamp.stat().st_mtime_ns, Move(copy, original), []
    for name in find(copy, *named_any_of([".git", *made]), "-prune", "-o", *written):
        source, target = copy / name, original / name
        if name in known:
            continue
        try:
            if source.is_symlink():
                _retarget(source, back.text(os.readlink(source)))
            _rewrite(source, back)
            if os.path.lexists(target) and _is_same(source, target):
                continue
            is_taken = os.path.lexists(target) and target.lstat().st_ctime_ns > since
            is_folder = target.is_dir() and not target.is_symlink()
            if is_taken or is_folder or not is_direct(target.parent):
                clashes.append(name)
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # it may be a hard link into a package cache
            shutil.move(source, target)
        except (PermissionError, FileExistsError, NotADirectoryError):
            clashes.append(name)
    return clashes


def _copy_folder(source: Path, target: Path, leave_out: set[Path], check: StopCheck) -> None:
    target.mkdir(parents=True, exist_ok=True)
    holders = {parent for path in leave_out for parent in path.parents}
    whole = []
    for path in source.iterdir():
        if path in holders and path not in leave_out:
            _copy_folder(path, target / path.name, leave_out, check)
        elif path not in leave_out:
            whole.append(path)
    _copy_into(target, whole, check)


def copy_command(source: Path, folder: Path) -> list[str]:
    """A `cp` that shares the files' blocks where it can."""
    if sys.platform != "darwin":
        return ["cp", "-a", "--reflink=auto"]
    # On macOS, `cp -c` fails between two volumes instead of falling back to a plain copy.
    return ["cp", "-Rpc" if source.stat().st_dev == folder.stat().st_dev else "-Rp"]


def _copy_into(folder: Path, paths: list[Path], check: StopCheck) -> None:
    env = {"PATH": os.defpath + os.pathsep + os.environ.get("PATH", ""), "LC_ALL": "C"}
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        some = paths[start : start + _PATHS_PER_COMMAND]
        argv = [*copy_command(some[0].parent, folder), *map(str, some), str(folder)]
        with subprocess.Popen(argv, env=env, stderr=subprocess.PIPE, process_group=0) as process:
            try:
                while (errors := _poll_stderr(process)) is None:
                    check()
            finally:
                process.kill()
        # An unreadable file was of no use to agents either, and a deleted one is not needed.
        harmless = ("Permission denied", "No such file or directory", "(not copied).")
        causes = [line for line in errors.splitlines() if not line.endswith(harmless)]
        if process.returncode and (causes or not errors):
            raise UsageError(f"Cannot copy the work directory: {(causes or ['cp failed'])[0]}")


def _poll_stderr(process: "subprocess.Popen[bytes]") -> str | None:
    with suppress(subprocess.TimeoutExpired):
        return process.communicate(timeout=TICK)[1].decode(errors="replace")
    return None


def copy_repository(original: Path, copy: Path, check: StopCheck = lambda: None) -> None:
    """Give the copy a git repository of its own.

    It shares the original's objects, which never change.
    """
    own = common = (original / ".git").resolve()
    if is_linked := not own.is_dir():  # a worktree or a submodule
        if not (folders := git_folders(original)):
            return
        own, common = folders
    shared = ("refs", "packed-refs", "reftable", "config", "info", "shallow")
    paths = [common / name for name in shared] + [own / "HEAD", own / "index", own / "modules"]
    folder = copy / ".git"
    (folder / "objects/info").mkdir(parents=True)
    _copy_into(folder, [*filter(Path.exists, paths), *own.glob("sharedindex.*")], check)
    (folder / "objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    config = folder / "config"
    if config.exists() and (is_linked or b"worktree" in config.read_bytes()):
        adopt_config(config)


def adopt_config(config: Path) -> None:
    """Make a copied git config one for the checkout that uses the copy."""
    for change in (("--unset", "core.worktree"), ("core.bare", "false")):
        git("config", "--file", str(config), *change, cwd=Path("/"), check=False)


def find(folder: Path, *tests: str) -> list[str]:
    """The paths below a folder that pass these tests of find(1)."""
    found = subprocess.run(
        ["find", ".", *tests, "-print0"], cwd=folder, capture_output=True, process_group=0
    )
    return [name.removeprefix("./") for name in split(found.stdout)]


def named_any_of(names: Collection[str]) -> list[str]:
    """The test of find(1) for a path with one of these names."""
    tests = [word for name in names for word in ("-o", "-name", name)]
    return ["(", *tests[1:], ")"]


def _relink(name: str, original: Path, copy: Path) -> None:
    """Make a link that leaves the copy lead into it, or to where the original link leads."""
    if Path(os.path.realpath(copy / name)).is_relative_to(copy):
        return
    target = Path(os.path.realpath(original / name))
    if target.is_relative_to(original):
        moved = Move(original, copy).path(target)
        _retarget(copy / name, os.path.relpath(moved, (copy / name).parent))
    elif not os.path.isabs(text := os.readlink(copy / name)):
        written = Path(os.path.normpath((original / name).parent / text))
        if not written.is_relative_to(original):  # else it leaves through another link
            _retarget(copy / name, str(written))


def _retarget(link: Path, target: str) -> None:
    link.unlink()
    link.symlink_to(target)


def _rewrite(file: Path, move: Move) -> None:
    """Move the paths that a small text file names."""
    status = file.lstat()
    if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SCRIPT_BYTES:
        data = file.read_bytes()
        if os.fsencode(move.original) in data and b"\0" not in data:
            file.write_bytes(os.fsencode(move.text(os.fsdecode(data))))


def _is_same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    return filecmp.cmp(one, other, shallow=False)
