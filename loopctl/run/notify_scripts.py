"""Keeping the scripts of a `notify` command as the user left them, since it runs unconfined."""

from itertools import pairwise
from pathlib import Path

from loopctl.check.files.places import Places
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.engine.context import Context
from loopctl.process.syntax import names_in
from loopctl.text import summarize_names
from loopctl.workspace.archive import Blob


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
        workspace.put_back(changed, context.key)
        context.snapshot("run")
        context.notice(f"Put back, as it runs unconfined: {summarize_names(sorted(changed))}.")
