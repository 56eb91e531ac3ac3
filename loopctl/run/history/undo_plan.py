"""Working out what an undo or a redo would do to a directory as it is now."""

import os
import stat
from collections.abc import Callable, Collection, Iterable

from loopctl.run.history.changes import (
    AUTHOR_UNKNOWN,
    CHANGED_IN_CHECK,
    EDITED_BY_BOTH,
    FileHistory,
    ModeHistory,
    Work,
)
from loopctl.workspace.archive import EMPTY_BLOB, Blob, git_mode
from loopctl.workspace.ledger import PathState
from loopctl.workspace.paths import parents
from loopctl.workspace.restoring.revert import Disk, Reversal
from loopctl.workspace.scan import UMASK, default_mode

CHANGED_SINCE = "changed since"
NO_COPY = "no copy was kept"
IN_THE_WAY = "something else is in its place"
LAST_COPY = "it holds a file that cannot go back to its place"
FORCEABLE = {CHANGED_SINCE, EDITED_BY_BOTH, AUTHOR_UNKNOWN, CHANGED_IN_CHECK}
_NEW_FOLDER_MODE = stat.S_IFDIR | 0o777 & ~UMASK


class UndoPlan:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.reversals: dict[str, Reversal] = {}
        self.left_alone: dict[str, str] = {}  # each path with the reason
        self.back_to_foreign: set[str] = set()  # they go back only to what someone else saved
        self.rewritten: set[str] = set()  # they changed again while a check ran

    def names(self) -> list[str]:
        """The files, and the folders that change with no file in them doing so."""
        holders = {folder for path in self.reversals for folder in parents(path)}
        names = []
        for path, each in self.reversals.items():
            if _content(each.before) or _content(each.after):
                names.append(path)
            elif path not in holders or (each.before and each.after):
                names.append(f"{path}/")
        return names

    def put(self, path: str, item: PathState | None) -> None:
        """Plan for a path to hold this item."""
        if (present := self.disk.item(path)) != item:
            self.reversals[path] = Reversal(os.fsencode(path), present, item)

    def spare(self, path: str, reason: str) -> None:
        self.reversals.pop(path, None)
        self.left_alone[path] = reason

    def clear_the_way(self, may_remove: Callable[[str], bool]) -> None:
        """Plan to remove the files in each item's way, or spare its path if one must stay."""
        for path, each in sorted(self.reversals.items()):
            if not each.after:
                continue
            obstacles = self.disk.obstacles(path, for_folder=each.after.is_folder)
            unplanned = [x for x in obstacles if x not in self.reversals]
            planned = (self.reversals.get(x) for x in (*obstacles, *parents(path)))
            is_taken = any(other and _content(other.after) for other in planned)
            if is_taken or not all(x not in self.left_alone and may_remove(x) for x in unplanned):
                self.spare(path, IN_THE_WAY)
            else:
                for obstacle in unplanned:
                    self.put(obstacle, None)

    def settle_folders(self, modes: dict[str, ModeHistory]) -> None:
        """Add the folders that come and go with the files, and drop those that stay in use."""
        for path, each in list(self.reversals.items()):
            for folder in parents(path) if each.after else ():
                present, planned = self.disk.item(folder), self.reversals.get(folder)
                if not (planned.after if planned else present):
                    self.reversals.pop(folder, None)
                    if not (present and present.is_folder):
                        self.put(folder, _remade_folder(modes.get(folder)))
            if _content(each.after) and each.before and each.before.is_folder:
                for folder in self.disk.folders_in(path):
                    self.put(folder, None)
        for path, each in sorted(self.reversals.items(), reverse=True):
            if each.before and each.before.is_folder and each.after is None:
                names = set(os.listdir(self.disk.directory / path)) - {"__pycache__"}
                inner = (self.reversals.get(f"{path}/{name}") for name in names)
                if not all(reversal and reversal.after is None for reversal in inner):
                    del self.reversals[path]


def plan_undo(
    disk: Disk, work: Work, kept: Collection[str], whole_run: bool, force: bool
) -> UndoPlan:
    """Plan how to revert a run's work.

    `kept` has the ids of the contents that are available. `force` also reverts what may not be the
    run's own.
    """
    plan = UndoPlan(disk)
    for path, file in (work.files if force else work.listed).items():
        target = file.original if force and file.first else file.first
        doubt = file.doubt
        if not force and file.overwrote_foreign and _content(disk.item(path)) == file.last:
            target, doubt = file.foreign[-1], None
            plan.back_to_foreign.add(path)
        if file.is_new_and_ignored or _content(disk.item(path)) == target:
            continue
        if target and target.id not in kept:
            plan.spare(path, NO_COPY)
        elif not force and (reason := doubt or _changed_since(disk, path, file, whole_run)):
            plan.spare(path, reason)
        elif target or _content(disk.item(path)):
            plan.put(path, _with_mode(target, disk.item(path), work.modes.get(path)))
            if any(old != new for old, new in file.rewrites.items()):
                plan.rewritten.add(path)

    def may_remove(path: str) -> bool:
        file = work.files.get(path)
        if file and file.is_new_and_ignored:
            return force or not (file.doubt or _changed_since(disk, path, file, whole_run=True))
        return force and path in work.made_by_checks

    for path, history in work.modes.items():
        if history.first != history.last and path not in plan.left_alone:
            _plan_mode(plan, path, history, work.files.get(path), force, may_remove)
    count = -1
    while count != len(plan.left_alone):  # each path that is spared may strand another
        count = len(plan.left_alone)
        plan.clear_the_way(may_remove)
        _keep_only_copies(plan, work)
    plan.settle_folders(work.modes)
    return plan


def plan_redo(disk: Disk, undone: Iterable[Reversal]) -> UndoPlan:
    plan = UndoPlan(disk)
    for each in undone:
        present = disk.item(each.path)
        is_folder_missing = present is None and each.before and each.before.is_folder
        if is_folder_missing or _content(present) == _content(each.after):
            plan.put(each.path, each.before)
        elif _content(present) != _content(each.before):
            plan.spare(each.path, CHANGED_SINCE)
    plan.clear_the_way(lambda _: False)
    plan.settle_folders({})
    return plan


def _content(item: PathState | None) -> Blob | None:
    return item.blob if item else None


def _is_folder(mode: int | None) -> bool:
    return mode is not None and stat.S_ISDIR(mode)


def _remade_folder(history: ModeHistory | None) -> PathState:
    mode = history.first if history else None
    return PathState(mode if mode and _is_folder(mode) else _NEW_FOLDER_MODE)


def _changed_since(disk: Disk, path: str, file: FileHistory, whole_run: bool) -> str | None:
    """Why a file is left alone, if it no longer holds a version that the run wrote."""
    own = file.versions if whole_run else {file.last}
    present = _content(disk.item(path))
    if present in own or (present and present._replace(id=disk.unread_id(path)) in own):
        return None
    return CHANGED_SINCE


def _with_mode(
    blob: Blob | None, present: PathState | None, history: ModeHistory | None
) -> PathState | None:
    """A version with the mode that it had, unless the user has chosen another since."""
    if blob is None:
        return None
    if blob.is_link:
        return PathState(stat.S_IFLNK | 0o777, blob.id)
    default = default_mode(blob.mode == "100755")
    now = present.mode if present and stat.S_ISREG(present.mode) else None
    if history and (now is None or now == (history.last or default_mode(bool(now & stat.S_IXUSR)))):
        mode = history.first if history.first and stat.S_ISREG(history.first) else default
    else:
        mode = now or default
    if git_mode(mode) != blob.mode:
        readers_may_run = (mode & 0o444) >> 2
        mode = mode | readers_may_run if blob.mode == "100755" else mode & ~0o111
    return PathState(mode, blob.id)


def _plan_mode(
    plan: UndoPlan,
    path: str,
    history: ModeHistory,
    file: FileHistory | None,
    force: bool,
    may_remove: Callable[[str], bool],
) -> None:
    """Plan to restore a folder, or a file of which only the mode changed."""
    planned, status = plan.reversals.get(path), plan.disk.status(path)
    now, is_own = status.st_mode if status else None, force or history.authors == {"run"}
    if planned and planned.after:
        return
    if history.first and _is_folder(history.first):
        if _is_folder(now):
            is_wanted = is_own and now == history.last
        else:  # bringing back a folder that a check removed harms nothing
            is_wanted = is_own or not ("unknown" in history.authors or _is_folder(history.last))
        if is_wanted and now and not (_is_folder(now) or planned or may_remove(path)):
            plan.spare(path, IN_THE_WAY)
        elif is_wanted:
            plan.put(path, PathState(history.first))
    elif _is_folder(now):
        if is_own and now == history.last:
            plan.put(path, None)
    elif now and stat.S_ISREG(now) and not planned and (force or history.authors != {"check"}):
        present = plan.disk.item(path)
        if file and file.first != _content(present):
            return
        restored = _with_mode(_content(present), present, history)
        if is_own:
            plan.put(path, restored)
        elif restored != present:
            plan.spare(path, AUTHOR_UNKNOWN)


def _keep_only_copies(plan: UndoPlan, work: Work) -> None:
    """Spare a renamed file's new name if it cannot come back under its old one."""
    partly = {x for x in plan.back_to_foreign if work.files[x].first != work.files[x].last}
    unrestored = plan.left_alone.keys() | partly
    stranded = {
        blob.id
        for path, file in work.files.items()
        for blob in (file.first if path in unrestored else None, *file.foreign)
        if blob and (path in unrestored or file.doubt is None)
    }
    stranded -= {EMPTY_BLOB, *(each.after.id for each in plan.reversals.values() if each.after)}
    for path, each in list(plan.reversals.items()):
        if (blob := _content(each.before)) and {blob.id, plan.disk.unread_id(path)} & stranded:
            plan.spare(path, LAST_COPY)
