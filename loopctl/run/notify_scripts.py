"""Keeping the scripts of a `notify` command as the user left them, since it runs unconfined."""

import posixpath
from pathlib import Path

from loopctl.check.files import CheckFiles
from loopctl.check.files.packages import MANIFEST
from loopctl.check.files.trace import scripts_named
from loopctl.engine.context import Context
from loopctl.text import summarize_names
from loopctl.toolchains.make import MAKEFILES
from loopctl.workspace.archive import Blob

Blobs = dict[str, Blob | None]


def put_scripts_back(context: Context, command: str) -> None:
    """Make the scripts that a command runs hold what the user last put in them."""
    workspace, archive = context.workspace, context.workspace.archive
    if not workspace.snapshots or context.plan.spec.workspace != "here":
        return
    users, now = _changes(context)
    if users == now:
        return
    latest: Blobs = {**archive.blobs(context.state.snapshots[-1].tree), **users}
    files = {path: blob for path, blob in latest.items() if blob}

    def read(path: str) -> bytes | None:
        return archive.read(files[path].id)

    root, loop_dir = workspace.directory, Path(workspace.variables["LOOPCTL_LOOP_DIR"])
    links = [path for path, blob in files.items() if blob.is_link]
    judged = CheckFiles(root, [command], ["auto"], files, read, None, loop_dir, links)
    wanted: Blobs = {}
    for path in users.keys() & scripts_named(command, root, files, read, loop_dir, links):
        blob = now[path]
        wanted[path] = users[path]
        # These also list the product's sources and dependencies, and a change to those stays.
        is_shared = posixpath.basename(path) in (MANIFEST, *MAKEFILES) and judged.covers(path)
        if is_shared and blob and not blob.is_link and path not in links:
            content = judged.original(path, archive.read(blob.id))
            wanted[path] = None if content is None else archive.write(content, blob.mode)
    if changed := {path: blob for path, blob in wanted.items() if blob != now[path]}:
        workspace.put_back(changed, context.key)
        context.snapshot("run")
        context.notice(f"Put back, as it runs unconfined: {summarize_names(sorted(changed))}.")


def _changes(context: Context) -> tuple[Blobs, Blobs]:
    """For each path that changed during the run: the user's last version, and today's."""
    users: Blobs = {}
    now: Blobs = {}
    for later, changes in context.workspace.archive.changes_along(context.state.snapshots):
        for path, (before, after) in changes.items():
            now[path] = after
            users[path] = after if later.by == "user" else users.get(path, before)
    return users, now
