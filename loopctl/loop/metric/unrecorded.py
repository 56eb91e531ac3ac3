"""Taking back what agents did to files that no snapshot holds, such as those that git ignores.

No such file can be swapped for a measurement, so a change to one must be part of no round.
"""

import os
from pathlib import Path

import msgspec

from loopctl.engine.context import Context
from loopctl.errors import NeedsNewRun
from loopctl.loop.checker import Checker
from loopctl.loop.facts import ignored_by_agents
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_paths
from loopctl.workspace.ledger import Copies, Ledger, PathState, stamp_id
from loopctl.workspace.paths import write_whole
from loopctl.workspace.restoring import revert
from loopctl.workspace.scan import Scan

MAX_COPIED_BYTES = 2 * 10**9  # of a worktree's or a clone's ignored files
Earlier = dict[str, PathState | None]  # what paths held before the agents changed them


def keep_copies(context: Context) -> None:
    """Before the first round. The user's own directory has an inventory, which keeps them."""
    workspace, snapshots = context.workspace, context.workspace.snapshots
    if workspace.inventory or not snapshots:
        return
    stamps = (
        Scan(workspace.directory, workspace.home, snapshots.files, modes=False).add_all().stamps
    )
    copies, kept, room = Copies(snapshots.folder / "copies"), {}, MAX_COPIED_BYTES
    for path, stamp in sorted(stamps.items(), key=lambda item: item[1].size):
        if stamp.has_content:
            room -= stamp.size
            can_copy = room >= 0 and os.access(file := workspace.directory / path, os.R_OK)
            id = copies.add(file) if can_copy else stamp_id(stamp.size, stamp.mtime_ns)
            kept[os.fsencode(path)] = PathState(stamp.mode, id)
    write_whole(snapshots.folder / "copied", msgspec.msgpack.encode(kept))


def take_back(context: Context, checker: Checker) -> list[str]:
    """Do so after a snapshot, and return the paths. The agents' versions are set aside."""
    workspace, snapshots = context.workspace, context.workspace.snapshots
    assert snapshots and snapshots.tree
    if workspace.inventory:
        ledger = Ledger(context.run.store.folder(context.run.id))
        earlier, copies = _in_the_ledger(ledger, checker.start.position), ledger.copies
    else:
        earlier = _in_a_second_directory(context, checker)
        copies = Copies(snapshots.folder / "copies")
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


def _in_the_ledger(ledger: Ledger, position: int) -> Earlier:
    """The files that a round changed last, in a loop that began after this many snapshots."""
    earlier: Earlier = {}
    outputs = set()
    for entry in ledger.entries():
        path, old = os.fsdecode(entry.path), entry.before
        is_a_file = any(state and state.id for state in (old, entry.after))
        if entry.by != "run" or not entry.round or entry.position < position:
            earlier.pop(path, None)
            outputs.update([path] if entry.by == "check" else [])
        elif is_a_file and not path.startswith("../"):
            is_made_again = path in outputs and old and old.id not in ledger.copies
            earlier.setdefault(path, old if old and old.id and not is_made_again else None)
    return earlier


def _in_a_second_directory(context: Context, checker: Checker) -> Earlier:
    assert context.workspace.snapshots
    kept = _copied(context.workspace.snapshots.folder / "copied")
    disk = revert.Disk(context.workspace.directory)
    written = ignored_by_agents(context, checker.ignored_by_agents)
    checker.ignored_by_agents.clear()
    gone = (path for path in kept if not disk.status(path))
    return {path: kept.get(path) for path in (*written, *gone) if disk.item(path) != kept.get(path)}


def _copied(file: Path) -> dict[str, PathState]:
    """Nothing on a worker that took the run over."""
    if not file.exists():
        return {}
    kept = msgspec.msgpack.decode(file.read_bytes(), type=dict[bytes, PathState])
    return {os.fsdecode(path): state for path, state in kept.items()}
