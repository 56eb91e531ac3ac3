"""Taking back what agents did to files that no snapshot holds, such as those that git ignores.

No such file can be swapped for a measurement, so a change to one must be part of no round.
"""

import os

import msgspec

from loopctl.engine.context import Context
from loopctl.errors import NeedsNewRun
from loopctl.loop.checker import Checker
from loopctl.loop.facts import ignored_by_agents
from loopctl.text import summarize_names
from loopctl.workspace.base import Workspace
from loopctl.workspace.git import printable_paths
from loopctl.workspace.ledger import Copies, Ledger, PathState, stamp_id
from loopctl.workspace.manifest import read_manifest
from loopctl.workspace.paths import outermost, write_whole
from loopctl.workspace.restoring import revert
from loopctl.workspace.scan import Scan
from loopctl.workspace.snapshots import Snapshots

MAX_COPIED_BYTES = 2 * 10**9  # of a worktree's or a clone's ignored files
LIST, COPIES = "unrecorded", "unrecorded-copies"  # beside the snapshots' index
Earlier = dict[str, PathState | None]  # what paths held before the agents changed them


def keep_copies(context: Context) -> None:
    """Before the first round, list the files that may have to be put back."""
    workspace, snapshots = context.workspace, context.workspace.snapshots
    assert snapshots
    if workspace.inventory:  # it has the copies, so only the files that lack one are of interest
        known = read_manifest(workspace.inventory.folder).paths.items()
        listed = {path: each.item for path, each in known if each.lacks_copy and not each.check}
    else:
        listed = _copy_all(workspace, snapshots)
    write_whole(snapshots.folder / LIST, msgspec.msgpack.encode(listed))


def _copy_all(workspace: Workspace, snapshots: Snapshots) -> dict[bytes, PathState]:
    scan = Scan(workspace.directory, workspace.home, snapshots.files, modes=False).add_all()
    copies, listed, room = Copies(snapshots.folder / COPIES), {}, MAX_COPIED_BYTES
    for path, stamp in sorted(scan.stamps.items(), key=lambda item: item[1].size):
        if stamp.has_content:
            file, room = workspace.directory / path, room - stamp.size
            can_copy = room >= 0 and (file.is_symlink() or os.access(file, os.R_OK))
            id = copies.add(file) if can_copy else stamp_id(stamp.size, stamp.mtime_ns)
            listed[os.fsencode(path)] = PathState(stamp.mode, id)
    return listed


def take_back(context: Context, checker: Checker) -> list[str]:
    """Put back the unrecorded files that agents changed, and return their paths.

    Call it after a snapshot. The agents' versions are set aside.
    """
    workspace, snapshots = context.workspace, context.workspace.snapshots
    assert snapshots and snapshots.tree
    if workspace.inventory:
        ledger = Ledger(context.run.store.folder(context.run.id))
        earlier = _in_the_ledger(ledger, checker.start.position, _listed(snapshots))
        copies = ledger.copies
    else:
        earlier = _in_a_second_directory(context, checker)
        copies = Copies(snapshots.folder / COPIES)
    earlier = {path: old for path, old in earlier.items() if path not in snapshots.files}
    if lost := [path for path, old in earlier.items() if old and old.id not in copies]:
        message = (
            f"An agent changed {summarize_names(printable_paths(lost))}, of which no copy could be "
            "kept, so the measurements can no longer be compared. Restore it."
        )
        raise NeedsNewRun("check_unrunnable", message, context.key)
    disk, reversals = revert.Disk(workspace.directory), []
    for path, old in earlier.items():
        if disk.status(path):
            workspace.aside.keep(workspace.directory / path, context.key, path)
        status = disk.status(path)  # a large file was moved
        if status or old:
            now = PathState(status.st_mode, disk.unread_id(path)) if status else None
            reversals.append(revert.Reversal(os.fsencode(path), now, old))
    if reversals:
        revert.apply(workspace.directory, reversals, workspace.archive, copies, snapshots.tree)
    return printable_paths(earlier)


def _in_the_ledger(ledger: Ledger, position: int, uncopied: Earlier) -> Earlier:
    """The files that a round changed last, in a loop that began after this many snapshots."""
    earlier: Earlier = {}
    # No new copy is made of what a check writes or of a large file that was put back.
    last_copied = dict(uncopied)
    for entry in ledger.entries():
        path, old = os.fsdecode(entry.path), entry.before
        is_from_a_round = entry.by == "run" and entry.round and entry.position >= position
        if old and old.id and old.id in ledger.copies and path not in earlier:
            last_copied[path] = old
        if not is_from_a_round:
            earlier.pop(path, None)
        elif any(state and state.id for state in (old, entry.after)) and not path.startswith("../"):
            earlier.setdefault(path, last_copied.get(path) if old and old.id else None)
    return earlier


def _in_a_second_directory(context: Context, checker: Checker) -> Earlier:
    assert context.workspace.snapshots
    kept = _listed(context.workspace.snapshots)
    disk = revert.Disk(context.workspace.directory)
    written = ignored_by_agents(context, checker.ignored_by_agents)
    checker.ignored_by_agents.difference_update(written)
    written = outermost(written)
    gone = (path for path in kept if not disk.status(path))
    return {path: kept.get(path) for path in (*written, *gone) if disk.item(path) != kept.get(path)}


def _listed(snapshots: Snapshots) -> Earlier:
    """What `keep_copies` listed. It is empty on a worker that took the run over."""
    if not (file := snapshots.folder / LIST).exists():
        return {}
    kept = msgspec.msgpack.decode(file.read_bytes(), type=dict[bytes, PathState])
    return {os.fsdecode(path): state for path, state in kept.items()}
