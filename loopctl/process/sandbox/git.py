"""Finds the folders that git must write, and the files that make git run programs."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# `commondir` sends git to another folder for its hooks and config.
CONTROL_NAMES = ("hooks", "config", "config.worktree", "commondir")


class Repository(NamedTuple):
    storage: list[Path]  # the folders that git writes
    controls: list[Path]  # hooks and config. They need not exist: making one is as bad as an edit
    shared: Path | None = None  # for a linked worktree, the main checkout's git folder


def find_repository(directory: Path) -> Repository:
    """Describe the repository that `directory` belongs to, with its worktrees and submodules."""
    top = next((p for p in (directory, *directory.parents) if os.path.exists(p / ".git")), None)
    if top is None:
        return Repository([], [])
    own = _git_folder(top)
    controls = list(_controls_of_checkout(top))
    if top != directory:
        controls.append(directory / ".git")  # a new one would take the real one's place
    # A command may have written the `.git` file, so its word alone opens nothing for writing.
    trusted = (
        own == top / ".git"
        or _follow(own / "gitdir") == top / ".git"
        or any(own.is_relative_to(parent / ".git/modules") for parent in top.parents)
    )
    common = _common_folder(own)
    return Repository([common] if trusted else [], controls, None if common == own else common)


def _controls_of_checkout(top: Path) -> Iterator[Path]:
    if (top / ".git").is_symlink() or not (top / ".git").is_dir():
        yield top / ".git"
    yield from _controls_of_folder(_common_folder(_git_folder(top)))
    for origin, key, value in _settings(top, r"^(core\.hookspath|include(if\..*)?\.path)$"):
        if key != "core.hookspath":
            yield origin.parent / os.path.expanduser(value)
            continue
        hooks = top / os.path.expanduser(value)
        if not top.is_relative_to(os.path.realpath(hooks)):
            # Husky points git at `.husky/_`, whose scripts only call those one level up.
            yield from _with_linked_hooks(hooks.parent if hooks.name == "_" else hooks)
    if (top / ".gitmodules").is_file():
        for _, _, value in _settings(top, r"^submodule\..*\.path$", "--file", ".gitmodules"):
            inner = Path(os.path.realpath(top / value))
            if top in inner.parents and os.path.exists(inner / ".git"):
                yield from _controls_of_checkout(inner)


def _controls_of_folder(folder: Path) -> Iterator[Path]:
    yield from (folder / name for name in CONTROL_NAMES)
    yield from _with_linked_hooks(folder / "hooks")
    for worktree in folder.glob("worktrees/*"):
        yield from (worktree / name for name in ("commondir", "gitdir", "config.worktree"))
    for parent, folders, files in os.walk(folder / "modules"):
        if "HEAD" in files:
            folders.clear()
            yield from _controls_of_folder(Path(parent))


def _with_linked_hooks(hooks: Path) -> list[Path]:
    return [hooks, *(hook for hook in hooks.glob("*") if hook.is_symlink())]


def _git_folder(top: Path) -> Path:
    return _follow(top / ".git") or Path(os.path.realpath(top / ".git"))


def _common_folder(own: Path) -> Path:
    return own.parent.parent if own.parent.name == "worktrees" and own.name != ".git" else own


def _follow(pointer: Path) -> Path | None:
    """The path that one of git's one-line pointer files names."""
    if not os.path.isfile(pointer):
        return None
    target = os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(pointer.parent / target))


def _settings(top: Path, pattern: str, *options: str) -> Iterator[tuple[Path, str, str]]:
    """The file, key and value of each matching setting."""
    query = ["config", *options, "--null", "--show-origin", "--get-regexp", pattern]
    fields = output_of(top, *query).split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        if value:
            yield top / origin.removeprefix("file:"), key, value


def output_of(folder: Path, *arguments: str) -> str:
    """What git prints in a folder. It is empty if the command fails, or if there is no git."""
    git = shutil.which("git")
    if git is None:
        return ""
    options = ["-c", "safe.directory=*", "-c", "core.fsmonitor=false", "--literal-pathspecs"]
    done = subprocess.run(
        [git, *options, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    return os.fsdecode(done.stdout).removesuffix("\n")
