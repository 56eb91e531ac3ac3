"""Keeping what defines the check as it was when the loop began."""

import os
import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.engine.context import Context
from loopctl.engine.site import Site
from loopctl.engine.steps import step
from loopctl.workspace.archive import Archive, Blob, Change, drop_bytecode
from loopctl.workspace.protect import Protection

TOO_LARGE = b"\0too large to record"


class Origin(msgspec.Struct):
    tree: str | None = None
    outside: dict[str, bytes] = {}  # check scripts beyond the work directory, by path


def protection_for(
    site: Site, files: Collection[str], read: Callable[[str], bytes | None]
) -> Protection:
    loop_dir = site.variables.get("LOOPCTL_LOOP_DIR")
    return Protection(
        site.directory,
        [check.run for check in site.spec.verify],
        site.spec.protect,
        files,
        read,
        site.spec_file,
        Path(loop_dir) if loop_dir else None,
    )


class Guard:
    def __init__(self, context: Context) -> None:
        self.protection: Protection | None = None
        self.origin: Origin = step(context.at("origin"), self._record, Origin, kind="note")
        if self.origin.tree and not self.protection:
            self.protection = self._protection(context.site, self.origin.tree)
        self._site = context.site
        self.last_checked: str | None = None  # the tree that the latest check left
        self._clean: dict[Path, str] = {}  # the last tree of each directory that needed no repair

    def guarding(self, context: Context) -> Context:
        """The same place, where the built-in tools refuse to edit protected files."""
        return replace(context, site=replace(context.site, protection=self.protection))

    def _record(self, context: Context) -> Origin:
        tree = context.snapshot("run")
        if tree is None:
            return Origin()
        self.protection = self._protection(context.site, tree)
        return Origin(tree, {str(path): path.read_bytes() for path in self.protection.outside})

    def _protection(self, site: Site, tree: str) -> Protection:
        archive = Archive(site.home)
        files = set(archive.files(tree))
        read = cache(lambda path: archive.read(f"{tree}:{path}") if path in files else None)
        return protection_for(site, files, read)

    def restore(self, context: Context) -> str | None:
        """Put the protected files back, and return the tree that the check will see."""
        tree = context.snapshot("run")
        snapshots, protection, origin = context.site.snapshots, self.protection, self.origin.tree
        if not (tree and snapshots and protection and origin):
            return tree
        directory = context.site.directory
        touched = snapshots.paths(self._clean.get(directory, origin), tree)
        self._restore_outside(context)
        if any(map(protection.watches, [*touched, *snapshots.left_out])):
            changes = snapshots.archive.changes(origin, tree)
            if context.round:
                changes = {path: Change(None, None) for path in self._oversized(context)} | changes
            touched = touched + self._repair(context, changes, self.last_checked or origin, tree)
            tree = context.snapshot("run") or tree
        self._clean[directory] = tree
        if context.round:
            drop_bytecode(directory, touched)
        return tree

    def _oversized(self, context: Context) -> list[str]:
        """Files that appeared during the run and are too large for a snapshot to show."""
        assert context.site.snapshots
        began = context.state.created.at
        paths = context.site.snapshots.left_out
        return [path for path in paths if _changed_at(context.site.directory / path) > began]

    def _repair(
        self, context: Context, changes: dict[str, Change], since: str, tree: str
    ) -> list[str]:
        snapshots, protection, directory = (
            context.site.snapshots,
            self.protection,
            context.site.directory,
        )
        assert snapshots and protection
        originals: dict[str, Blob | None] = {}
        merged: dict[str, bytes] = {}
        for path, (before, after) in changes.items():
            if not protection.watches(path):
                continue
            current = snapshots.archive.read(after.id) if after else None
            if path in snapshots.left_out:
                current = TOO_LARGE
            required = protection.repair(path, current)
            if required == current and not (before and after and before.id == after.id):
                continue
            if current is TOO_LARGE:
                shutil.move(directory / path, _aside(context, path))
            elif current is not None:
                _set_aside(context, path, current)
            originals[path] = None if required is None else before or after
            if required is not None and not (
                before and required == snapshots.archive.read(before.id)
            ):
                merged[path] = required
        if originals:
            # What the last check wrote is put back too, but is nobody's fault.
            blamed = originals.keys() & {*snapshots.paths(since, tree), *snapshots.left_out}
            context.run.journal.write(e.Restored(context.key, sorted(blamed)))
            snapshots.archive.check_out(directory, originals)
            for path, content in merged.items():
                _overwrite(directory / path, content)
        return list(originals)

    def _restore_outside(self, context: Context) -> None:
        for name, content in self.origin.outside.items():
            path = Path(name)
            current = path.read_bytes() if path.is_file() else None
            if current != content and path.parent.is_dir():
                _set_aside(context, f"outside{name}", current or b"")
                context.run.journal.write(e.Restored(context.key, [name]))
                _overwrite(path, content)

    def rewritten(self, context: Context, before: str | None, after: str | None) -> list[str]:
        """The protected code that changed while the check ran."""
        snapshots = context.site.snapshots
        if not (before and after and snapshots and self.protection):
            return []
        return list(filter(self.protection.is_code, snapshots.paths(before, after)))

    def accept(self, tree: str | None) -> None:
        """Take what the baseline check itself wrote, such as formatted tests, as the originals."""
        if tree and tree != self.origin.tree:
            self.origin.tree = tree
            self.protection = self._protection(self._site, tree)
            self._clean = {}


def _aside(context: Context, path: str) -> Path:
    folder = context.run.store.folder(context.run.id) / "set-aside"
    target = folder / context.key.removesuffix("/verify").replace("/", "-") / path
    target.parent.mkdir(parents=True, exist_ok=True)
    while target.exists():  # from an attempt that a crash cut off
        target = target.with_name(target.name + "~")
    return target


def _set_aside(context: Context, path: str, content: bytes) -> None:
    target, store = _aside(context, path), context.run.store
    target.write_bytes(content)
    store.publish(context.run.id, str(target.relative_to(store.folder(context.run.id))))


def _overwrite(path: Path, content: bytes) -> None:
    if path.is_symlink():
        path.unlink()
    path.write_bytes(content)


def _changed_at(path: Path) -> float:
    return path.lstat().st_ctime if os.path.lexists(path) else 0.0
