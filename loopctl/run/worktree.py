"""A run in a git worktree of its own, whose result is left as a branch."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from loopctl.check.files import roles
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.loop.verify import NEEDS_SETUP
from loopctl.run.changes import work_of
from loopctl.store import Store
from loopctl.text import one_line, summarize_names
from loopctl.workspace import ignore, redirect
from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.git import GitError, git, joined, printable_paths, users_environment
from loopctl.workspace.snapshots import LARGEST_FILE

RECORD = "worktree.json"
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=", "-c", "gc.auto=0")


class Worktree(msgspec.Struct):
    repository: str  # the top of the user's checkout
    folder: str  # the run's directory, from there
    base: str  # the commit that the run began with
    notes: list[str] = []


def top_of(store: Store, run: str) -> Path:
    return store.home / "worktrees" / run


def recorded(store: Store, run: str) -> Worktree | None:
    file = store.folder(run) / RECORD
    return msgspec.json.decode(file.read_bytes(), type=Worktree) if file.exists() else None


def around(store: Store, directory: Path) -> tuple[Worktree, Path] | None:
    """The run's worktree that a directory lies in, and its top."""
    if store.home / "worktrees" not in directory.parents:
        return None
    run = directory.relative_to(store.home / "worktrees").parts[0]
    worktree = recorded(store, run)
    return (worktree, top_of(store, run)) if worktree else None


def enter(store: Store, state: State, directory: Path) -> Worktree:
    """Find the run's worktree, or make it."""
    top, worktree = top_of(store, state.run), recorded(store, state.run)
    if not (worktree and (top / ".git").exists()):
        worktree = worktree or _plan(store, state, directory)
        _make(store, state, worktree)
    (top / worktree.folder).mkdir(parents=True, exist_ok=True)
    return worktree


def _plan(store: Store, state: State, directory: Path) -> Worktree:
    try:
        repository = Path(_git(directory, "rev-parse", "--show-toplevel"))
    except GitError as error:
        raise UsageError(f"A worktree needs a git repository at {directory}. {error}") from None
    head = _git(repository, "rev-parse", "-q", "--verify", "HEAD^{commit}", check=False)
    if not head:
        raise UsageError(f"A worktree needs a commit, and {repository} has none yet.")
    if _git(directory, "check-ignore", ".", check=False) and directory != repository:
        raise UsageError(f"git ignores {directory}, so a worktree would not hold it.")
    _refuse_what_cannot_work(state.definition.spec, repository, directory)
    source = state.created.forked_from
    if source and (forked := recorded(store, source)):  # its kept steps rest on that run's files
        forked.base = _result(store, State.load(store, source), forked, [])
        return forked
    folder, notes = str(directory.relative_to(repository)), list[str]()
    base = _carry_over(store, repository, head, notes)
    return Worktree(str(repository), folder, base, notes)


def _refuse_what_cannot_work(spec: dict[str, Any], repository: Path, directory: Path) -> None:
    if install := redirect.would_reinstall(spec["setup"] or "", repository):
        raise UsageError(
            f"`setup` would point your editable install {install.name} at the worktree for good. "
            "Leave that out, as the check imports the worktree's code anyway, or make a venv first."
        )
    for check in spec["verify"]:
        if cause := redirect.bypass(check["run"], repository):
            raise UsageError(f"The check would test the original, not the worktree: {cause}")
        for word in [] if spec["setup"] else check["run"].split()[:2]:
            is_needed = roles.is_unwatched(word) or roles.is_check_script(word)
            is_there = not word.startswith("/") and os.path.isfile(directory / word)
            if is_needed and is_there and _git(directory, "check-ignore", word, check=False):
                raise UsageError(
                    f"The check needs {word}, which git ignores, so a worktree would lack it. "
                    "Give the loop a `setup` command that makes it, or run it from PATH."
                )


def _carry_over(store: Store, repository: Path, head: str, notes: list[str]) -> str:
    """A commit of what the user sees. Their index, refs and files stay as they are."""
    with tempfile.TemporaryDirectory() as folder:
        index = f"{folder}/index"
        theirs = repository / _git(repository, "rev-parse", "--git-path", "index")
        if theirs.exists():
            shutil.copy2(theirs, index)
        if left := _add_all(repository, index, ".", spare=store.home):
            notes.append(
                f"Not carried over to the worktree: {summarize_names(printable_paths(left))}."
            )
        base = _commit(repository, index, head, "Carry over uncommitted work")
    if base != head:
        notes.append("Uncommitted work was carried over to the worktree, as a commit of its own.")
    return base


def _add_all(top: Path, index: str, *pathspec: str, spare: Path) -> list[str]:
    """Stage changed and new files. Return what is too large for that, or a repository itself."""
    options = ["--modified", "--others", "--exclude-standard"]
    options += [f"-x{rule}" for rule in ignore.always(top, spare)]
    listed = _git(top, "ls-files", "-z", *options, "--", *pathspec, GIT_INDEX_FILE=index)
    paths = dict.fromkeys(listed.split("\0")[:-1])
    left = [path for path in paths if path.endswith("/") or _is_large(top / path)]
    for path in left:
        del paths[path]
    # What is gone goes first, since a folder or a link may stand in its place.
    gone = [path for path in paths if not _is_file(top, path)]
    stage = ("update-index", "-z")
    _git(top, *stage, "--force-remove", "--stdin", stdin=joined(gone), GIT_INDEX_FILE=index)
    there = joined(paths.keys() - gone)
    _git(top, *stage, "--add", "--replace", "--stdin", stdin=there, GIT_INDEX_FILE=index)
    return left


def _is_large(file: Path) -> bool:
    return os.path.isfile(file) and file.lstat().st_size > LARGEST_FILE


def _is_file(top: Path, path: str) -> bool:
    """Whether git has one entry for it, as for a link or a submodule."""
    file = top / path
    is_entry = file.is_symlink() or file.is_file() or os.path.exists(file / ".git")
    return is_entry and file.parent.resolve() == file.parent


def _make(store: Store, state: State, worktree: Worktree) -> None:
    top, record = top_of(store, state.run), store.folder(state.run) / RECORD
    record.unlink(missing_ok=True)  # it stands for a worktree that is complete
    remove(top, worktree.repository)
    top.parent.mkdir(exist_ok=True)
    _git(Path(worktree.repository), "worktree", "add", "-q", "--detach", str(top), worktree.base)
    if state.snapshots:  # it was deleted, or the run began on another machine
        store.fetch_snapshots(state.run)
        archive = Archive(store.home)
        changes = archive.changes(state.snapshots[0].tree, state.snapshots[-1].tree)
        (top / worktree.folder).mkdir(parents=True, exist_ok=True)
        archive.check_out(top / worktree.folder, {path: c.after for path, c in changes.items()})
    if "setup" in state.steps:
        record.with_name(NEEDS_SETUP).touch()
    draft = record.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(worktree))
    draft.replace(record)


def remove(top: Path, repository: str | None) -> None:
    """Delete a worktree, and the repository's note of it."""
    shutil.rmtree(top, ignore_errors=True)
    if repository and os.path.isdir(repository):
        _git(Path(repository), "worktree", "remove", "--force", "--force", str(top), check=False)


def deliver(store: Store, state: State, worktree: Worktree, notes: list[str]) -> str | None:
    """Leave the run's changes as a branch, and return its name."""
    commit = _result(store, state, worktree, notes)
    if commit == worktree.base:
        notes.append("No file was changed, so no branch was made.")
        return None
    name = re.sub(r"[^\w-]+", "-", state.definition.name).strip("-")[:60]
    repository, branch = Path(worktree.repository), f"loopctl/{name}-{state.run}"
    if _git(repository, "rev-parse", "-q", "--verify", "refs/heads/loopctl", check=False):
        branch = branch.replace("/", "-")  # a ref cannot be a folder too
    _git(repository, "update-ref", f"refs/heads/{branch}", commit)
    return branch


def _result(store: Store, state: State, worktree: Worktree, notes: list[str]) -> str:
    """A commit of the run's changes, without what its setup and its checks wrote."""
    repository, top = Path(worktree.repository), top_of(store, state.run)
    changes = work_of(store, state).changes
    files = {os.path.normpath(f"{worktree.folder}/{p}"): c.after for p, c in changes.items()}
    with tempfile.TemporaryDirectory(dir=store.home) as folder:
        index = f"{folder}/index"
        _git(repository, "read-tree", worktree.base, GIT_INDEX_FILE=index)
        if worktree.folder != "." and (top / ".git").exists():
            # Snapshots do not reach there, but the check may have needed these changes.
            _add_all(top, index, ".", f":(exclude,literal){worktree.folder}", spare=store.home)
            listing = ("diff-index", "--cached", "--name-only", "-z", worktree.base)
            if beyond := _git(repository, *listing, GIT_INDEX_FILE=index).split("\0")[:-1]:
                where = f"outside {worktree.folder}"
                notes.append(
                    f"The branch also has the changes {where}: "
                    f"{summarize_names(printable_paths(beyond))}."
                )
        _stage(Archive(store.home), repository, Path(folder, "files"), index, files, notes)
        title = one_line(state.definition.spec["title"] or state.definition.name, 72)
        return _commit(repository, index, worktree.base, f"{title}\n\nBy loopctl run {state.run}.")


def _stage(
    archive: Archive,
    repository: Path,
    folder: Path,
    index: str,
    files: Mapping[str, Blob | None],
    notes: list[str],
) -> None:
    """Stage real files, not blobs, so that the repository's line endings and filters apply."""
    entries = _git(repository, "ls-files", "-z", "--stage", GIT_INDEX_FILE=index).split("\0")
    submodules = tuple(f"{x.partition(chr(9))[2]}/" for x in entries if x.startswith("160000"))
    if inside := [path for path in files if path.startswith(submodules)]:
        notes.append(
            f"Changes in submodules are not on the branch: "
            f"{summarize_names(printable_paths(inside))}."
        )
        files = {path: blob for path, blob in files.items() if not path.startswith(submodules)}
    folder.mkdir()
    archive.check_out(folder, files)
    git_dir = _git(repository, "rev-parse", "--absolute-git-dir")
    env = {"GIT_DIR": git_dir, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": index}
    gone = joined(path for path, blob in files.items() if not blob)
    there = joined(path for path, blob in files.items() if blob)
    _git(folder, "update-index", "-z", "--force-remove", "--stdin", stdin=gone, check=True, **env)
    _git(
        folder,
        "update-index",
        "-z",
        "--add",
        "--replace",
        "--stdin",
        stdin=there,
        check=True,
        **env,
    )


def _commit(repository: Path, index: str, parent: str, message: str) -> str:
    """Commit an index on top of `parent`, or return `parent` if nothing differs."""
    tree = _git(repository, "write-tree", GIT_INDEX_FILE=index)
    if tree == _git(repository, "rev-parse", f"{parent}^{{tree}}"):
        return parent
    identity = []
    for key, fallback in (("user.name", "loopctl"), ("user.email", "loopctl@localhost")):
        if not _git(repository, "config", key, check=False):
            identity += ["-c", f"{key}={fallback}"]
    command = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
    return _git(repository, *identity, *command, stdin=message.encode() + b"\n")


def _git(cwd: Path, *args: str, stdin: bytes = b"", check: bool = True, **variables: str) -> str:
    """git with the user's settings, but none of their hooks."""
    env = users_environment() | variables
    output = git(*_QUIET, *args, cwd=cwd, env=env, stdin=stdin, check=check)
    return os.fsdecode(output).removesuffix("\n")
