"""A light stand-in for a copy of the directory: only the files that a built-in member edited.

A copy with its dependencies takes seconds where there are no reflinks. Only a shell needs one.
"""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopctl.agents.tools.base import FunctionTool
from loopctl.engine.context import Context
from loopctl.workspace.archive import MAX_FILE_BYTES
from loopctl.workspace.base import Workspace
from loopctl.workspace.paths import CLOCK_LAG_SECONDS


class EditedFiles:
    def __init__(self, workspace: Workspace, folder: Path) -> None:
        self.original = workspace.directory
        self.folder = folder
        self.directory = folder / "files"
        self.base = folder / "base"  # the real directory's tree before the first edit
        self.workspace = replace(workspace, directory=self.directory)

    def use(self, tool: FunctionTool, context: Context, path: str, **given: Any) -> str | None:
        """Run a file tool. None means that this call needs a whole copy."""
        self.directory.mkdir(parents=True, exist_ok=True)
        real = Path(os.path.realpath(self.original / path))
        if not real.is_relative_to(self.original):
            return tool.run(context, path=path, **given)
        name = real.relative_to(self.original)
        own = self.directory / name
        if tool.name == "read" and not own.is_file():
            lists_own_files = own.is_dir() and any(own.iterdir())
            return None if lists_own_files else tool.run(context, path=path, **given)
        if not own.is_file():
            if not _is_plain_target(context, real):
                return None
            self._copy_for_editing(context, real, own)
        return tool.run(replace(context, workspace=self.workspace), path=str(name), **given)

    def tree(self, context: Context) -> str:
        """The base, with the edits."""
        assert context.workspace.snapshots
        snapshots = context.workspace.snapshots.for_copy(self.directory, self.folder / "index")
        edited = snapshots.archive.blobs(snapshots.take())
        return snapshots.archive.tree_with(self.base.read_text(), edited)

    def lay_over(self, copy: Path) -> None:
        for file in filter(Path.is_file, self.directory.rglob("*")):
            target = copy / file.relative_to(self.directory)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy2(file, target)

    def _copy_for_editing(self, context: Context, real: Path, own: Path) -> None:
        partial = self.folder / "partial"  # so that a crash leaves no half of a file
        if not self.base.exists():
            partial.write_text(context.snapshot() or "")
            os.utime(partial, (time.time() - CLOCK_LAG_SECONDS,) * 2)
            partial.replace(self.base)
        if real.exists():
            own.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(real, partial)
            partial.replace(own)


def _is_plain_target(context: Context, file: Path) -> bool:
    """Whether it is a file that may be written, or a place for a new one."""
    if context.workspace.sandbox and not context.workspace.sandbox.may_write(file):
        return False
    if file.exists():
        return file.is_file() and file.stat().st_size <= MAX_FILE_BYTES
    return next(filter(os.path.lexists, file.parents)).is_dir()
