"""Bringing back what a run destroys in a repository: branches, stashes, staged work, or all of it.

Each repository has one mirror of its git folder, which all runs share.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from loopctl.events import digest
from loopctl.store.locks import lock
from loopctl.text import count
from loopctl.workspace.copying import copies
from loopctl.workspace.paths import write_whole
from loopctl.workspace.repository.contents import (
    STASH,
    Contents,
    advance_index,
    contents_of,
    reset,
    stage,
)
from loopctl.workspace.repository.loss import Loss
from loopctl.workspace.repository.mirror import copy_whole, differs, overwritten, sync
from loopctl.workspace.restoring.aside import SetAside
from loopctl.workspace.watching import GitWatch

FOLDER = "repositories"  # in loopctl's state


class GitBackup:
    """Backs up the repositories that one run can reach, and restores what it destroyed."""

    def __init__(self, home: Path, run_folder: Path, watch: GitWatch | None = None) -> None:
        """`watch` tells the user's own git commands from the run's."""
        self._home = home
        self._watch = watch or GitWatch()
        self._run_folder = run_folder
        self._open = run_folder / "git-open"  # what the repositories held, while the run is driven
        self._lost = run_folder / "git-lost"
        self._switched = run_folder / "git-switched"  # the checkouts that ended on another branch

    def open(self, checkouts: list[Path], in_place: bool) -> list[Path]:
        """Back these checkouts up. Returns those for which that failed."""
        self.close(is_sure=False)
        watched, failed = [], []
        for checkout in checkouts:
            if not (contents := contents_of(checkout)):
                continue
            try:
                self._update_mirror(contents)
                watched.append(Loss(contents, None, False, in_place))
                self._watch.add(chain(*contents.files_by_part().values()))
            except OSError:
                failed.append(checkout)
        if watched:
            write_whole(self._open, msgspec.msgpack.encode(watched))
        return failed

    def close(self, is_sure: bool = True) -> list[str]:
        """Note what was lost since `open`, and return its names."""
        watched, losses, names = self._watched(is_sure), _load(self._lost), []
        for loss in chain(*(each.without_users_doing(self._watch) for each in watched)):
            if missing := self._describe(loss, loss.after):
                losses.append(loss)
                names += missing
        if losses:
            write_whole(self._lost, msgspec.msgpack.encode(losses))
        if switched := [x for x in watched if x.after and x.after.branch != x.before.branch]:
            write_whole(self._switched, msgspec.msgpack.encode(_load(self._switched) + switched))
        needed = {loss.before.common_folder for loss in losses}
        for loss in watched:
            if loss.before.common_folder not in needed:
                self._claim(loss.before).unlink(missing_ok=True)
        self._open.unlink(missing_ok=True)
        return names

    def missing(self, is_live: bool = False) -> dict[str, bool]:
        """What `restore` would bring back, each with whether the run is known to have lost it."""
        return {
            name: loss.is_sure
            for loss in (*_load(self._lost), *self._watched(is_sure=is_live))
            for name in self._describe(loss, loss.before.now())
        }

    def switches(self) -> Iterator[tuple[str, str]]:
        """For each checkout that left its branch during the run: that one, and the present one."""
        losses = reversed([*_load(self._switched), *_load(self._open)])
        for before in {x.before.git_folder: x.before for x in losses if x.in_place}.values():
            if (now := before.now()) and now.branch != before.branch:
                yield _short_name(before.branch), _short_name(now.branch)

    def holds_only_copy(self) -> bool:
        """Whether the repository itself no longer has something that the run lost."""
        for loss in _load(self._lost):
            now = loss.before.now()
            if now is None or loss.is_total(now) or self._damaged(loss):
                return True
            staged = (entry.split()[1] for entry in loss.staged(now).values())
            if not all(map(now.has, [*loss.refs(now).values(), *loss.stashes(now), *staged])):
                return True
        return False

    def restore(self, even_unsure: bool) -> None:
        """Bring back what was lost. It only adds, so no commit is taken off any branch."""
        for loss in _load(self._lost):
            with lock_mirror(self._mirror(loss.before)):
                self._repair_objects(loss)  # whoever overwrote one, it was no work of theirs
                if loss.is_sure or even_unsure:
                    self._restore(loss)

    def _describe(self, loss: Loss, now: Contents | None) -> list[str]:
        damaged = self._damaged(loss)
        objects = [count(len(damaged), "overwritten git object")] if damaged else []
        return [*objects, *self._describe_missing(loss, now)]

    def _describe_missing(self, loss: Loss, now: Contents | None) -> Iterator[str]:
        """What is missing still, in words."""
        if now == loss.before:
            return
        if now is None or loss.is_total(now):
            yield f"the git repository of {os.fsdecode(loss.before.checkout)}"
            return
        for old, new, id in self._refs_to_set(loss, now):
            name, rescue = os.fsdecode(old), _short_name(new)
            if old == new:
                yield f"{name} at {id[:12]}"
            else:
                yield f"the old tip {id[:12]} of {name} (undo calls it {rescue})"
        yield from (f"the stash {id[:12]}" for id in loss.stashes(now))
        yield from (f"the staged version of {os.fsdecode(path)}" for path in loss.staged(now))

    def _refs_to_set(self, loss: Loss, now: Contents) -> Iterator[tuple[bytes, bytes, str]]:
        """Each lost ref, with the name under which it can come back, and its commit."""
        # The repository itself may no longer have the commits.
        mirror = replace(now, git_folder=os.fsencode(self._folder_and_mirror(now)[1]))
        for name, id in loss.refs(now).items():
            tip, rescue = now.refs.get(name), _rescue_branch(name, self._run_folder.name)
            if now.refs.get(rescue) == id:
                continue
            may_advance = tip and mirror.reaches(id, tip) and (loss.in_place or name != now.branch)
            yield name, rescue if name == b"HEAD" or (tip and not may_advance) else name, id

    def _damaged(self, loss: Loss) -> list[str]:
        """The objects that were overwritten during the run, and still are."""
        folders = self._folder_and_mirror(loss.before)
        return [name for name in map(os.fsdecode, loss.overwritten) if differs(*folders, name)]

    def _repair_objects(self, loss: Loss) -> None:
        folder, mirror = self._folder_and_mirror(loss.before)
        for name in self._damaged(loss):
            SetAside(self._run_folder).keep(folder / name, "undo", f"{folder.name}/{name}")
            copy_whole(mirror / name, folder / name)

    def _folder_and_mirror(self, contents: Contents) -> tuple[Path, Path]:
        return Path(os.fsdecode(contents.common_folder)), self._mirror(contents) / "git"

    def _watched(self, is_sure: bool) -> list[Loss]:
        """The repositories that `open` backed up, each with what it holds now."""
        watched = _load(self._open)
        for loss in watched:
            loss.after = loss.before.now()
            loss.is_sure = is_sure or loss.after is None
            names = overwritten(
                *self._folder_and_mirror(loss.before), self._open.stat().st_mtime_ns
            )
            loss.overwritten = [*map(os.fsencode, names)]
        return watched

    def _restore(self, loss: Loss) -> None:
        before, now = loss.before, loss.before.now()
        if not any(self._describe_missing(loss, now)):
            return
        folder, mirror = self._folder_and_mirror(before)
        if loss.is_total(now) and now in (None, loss.after):
            SetAside(self._run_folder).keep(folder, "undo", folder.name)
            sync(mirror, folder, only_adds=True)
            reset(before)
            return
        assert now
        sync(mirror / "objects", folder / "objects", only_adds=True, trusts_times=False)
        staged = loss.staged(now)
        for _, name, id in self._refs_to_set(loss, now):
            if name == now.branch and now.head_commit:
                advance_index(now, id)
            now.git("update-ref", os.fsdecode(name), id)
        for id in loss.stashes(now):
            message = os.fsdecode(before.stashes[id]) or "stash"
            now.git("update-ref", "--create-reflog", "-m", message, STASH, id)
        stage(now, staged)

    def _mirror(self, contents: Contents) -> Path:
        return self._home / FOLDER / digest(contents.common_folder)

    def _claim(self, contents: Contents) -> Path:
        """The path of a link to the run's folder.

        While it exists, nothing is removed from the mirror.
        """
        return self._mirror(contents) / "claims" / self._run_folder.name

    def _update_mirror(self, contents: Contents) -> None:
        mirror, claim = self._mirror(contents), self._claim(contents)
        with lock_mirror(mirror):
            only_adds = is_claimed(mirror)
            claim.parent.mkdir(parents=True, exist_ok=True)
            claim.unlink(missing_ok=True)
            claim.symlink_to(self._run_folder / "git-claim")
            (self._run_folder / "git-claim").touch()
            os.utime(mirror)  # tells `prune` when it was last used
            try:
                # Without this mark its objects are hard links, as earlier releases made them.
                has_copies = mirror / "has-copies"
                sync(*self._folder_and_mirror(contents), only_adds, has_copies.exists())
                has_copies.touch()
            except OSError:
                if not only_adds:  # it may have filled the disk
                    copies.remove(mirror)
                raise


def lock_mirror(mirror: Path) -> AbstractContextManager[None]:
    return lock(mirror.parent.parent / "locks" / f"mirror-{mirror.name}", timeout=float("inf"))


def is_claimed(mirror: Path) -> bool:
    return any(map(os.path.exists, (mirror / "claims").glob("*")))


def _load(file: Path) -> list[Loss]:
    return msgspec.msgpack.decode(file.read_bytes(), type=list[Loss]) if file.exists() else []


def _rescue_branch(ref: bytes, run: str) -> bytes:
    name = ref.removeprefix(b"refs/").removeprefix(b"heads/")
    return b"refs/heads/%b-before-%b" % (name, run.encode())


def _short_name(branch: bytes | None) -> str:
    return os.fsdecode(branch).removeprefix("refs/heads/") if branch else "a detached HEAD"
