"""Replacing a changed file without losing it, since the change may have been the user's own."""

import os
import shutil
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

from loopctl.check.files.places import Places
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.engine.context import Context
from loopctl.process.syntax import names_in
from loopctl.text import summarize_names
from loopctl.workspace.archive import Archive, Blob
from loopctl.workspace.git import printable_paths
from loopctl.workspace.snapshots import LARGEST_FILE


def put_back(context: Context, originals: Mapping[str, Blob | None]) -> None:
    """Make files of the work directory hold these contents. None stands for no file."""
    directory = context.workspace.directory
    for path in originals:
        if (directory / path).parent.resolve() == (directory / path).parent:
            set_aside(context, directory / path, path)
    Archive(context.workspace.home).check_out(directory, originals)


def put_scripts_back(context: Context, command: str) -> None:
    """Make the scripts that a command names hold what the user last put in them."""
    workspace, snapshots = context.workspace, context.workspace.snapshots
    if not snapshots or context.plan.spec.workspace != "here":
        return
    places = Places(workspace.directory, Path(workspace.variables["LOOPCTL_LOOP_DIR"]))
    words = list(names_in(command))
    scripts = {
        places.path(places.expand(word, "", ""), "")
        for word in words
        if word == words[0] or word.endswith(CODE_SUFFIXES)
    }
    users: dict[str, Blob | None] = {}
    now: dict[str, Blob | None] = {}
    for earlier, later in pairwise(context.state.snapshots):
        changes = snapshots.archive.changes(earlier.tree, later.tree)
        for path in scripts & changes.keys():
            before, now[path] = changes[path]
            users[path] = now[path] if later.by == "user" else users.get(path, before)
    if changed := {path: blob for path, blob in users.items() if blob != now[path]}:
        put_back(context, changed)
        context.snapshot("run")
        context.notice(f"Put back, as it runs unconfined: {summarize_names(sorted(changed))}.")


def folder_for(context: Context) -> Path:
    step = context.key.removesuffix("/verify").replace("/", "-")
    return context.run.store.folder(context.run.id) / "set-aside" / step


def set_aside(context: Context, file: Path, name: str) -> None:
    """Keep what is at this path among the run's files."""
    if not (file.is_symlink() or file.is_file() or file.is_dir()):
        return
    store, run = context.run.store, context.run.id
    target = folder_for(context) / name
    target.parent.mkdir(parents=True, exist_ok=True)
    while os.path.lexists(target):  # from an attempt that a crash cut off
        target = target.with_name(target.name + "~")
    if file.is_symlink():  # as text, so that nothing is ever read or written through it
        target.write_text(f"A link to {file.readlink()}\n", errors="surrogateescape")
    elif file.is_file() and os.access(file, os.R_OK) and file.stat().st_size <= LARGEST_FILE:
        shutil.copyfile(file, target)
    else:
        shutil.move(file, target)
        return
    kept = str(target.relative_to(store.folder(run)))
    if printable_paths([kept]) == [kept]:  # a database takes only names that are text
        store.publish(run, kept)
