"""What the file tools share. They work on bytes, so an edit changes only what it replaces."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path

from loopctl.agents.tools.base import ToolError
from loopctl.engine.authorship import tool_writes
from loopctl.engine.context import Context
from loopctl.process.command import create
from loopctl.process.secrets import mask

MAX_EDIT_BYTES = 50 << 20

WRITE_LOCK = threading.Lock()  # agents that work side by side edit one at a time


def resolve(context: Context, path: str, writing: bool) -> Path:
    workspace = context.workspace
    borrowed, named = workspace.borrowed, workspace.directory / path
    target = borrowed.resolve(named) if borrowed else Path(os.path.realpath(named))
    extra = [
        workspace.directory / os.path.expanduser(folder)
        for folder in context.plan.spec.sandbox.write
    ]
    if not any(
        target.is_relative_to(root.resolve())
        for root in (workspace.directory, workspace.scratch, *extra)
    ):
        raise ToolError(f"{path} is outside the work directory. The file tools work only in it.")
    sandbox = workspace.sandbox
    if sandbox and not (sandbox.may_write if writing else sandbox.may_read)(target):
        raise ToolError(f"{path} is off limits.")
    target = borrowed.as_commands_see(target) if borrowed else target
    if target.exists() and not (target.is_file() or target.is_dir()):  # a pipe would block
        raise ToolError(f"{path} is not a regular file.")
    return target


def current_content(target: Path) -> bytes | None:
    if not target.exists():
        return None
    if target.stat().st_size > MAX_EDIT_BYTES:
        raise ToolError(f"{target.name} is over {MAX_EDIT_BYTES >> 20} MB. Use the shell.")
    return target.read_bytes()


def save(context: Context, target: Path, current: bytes | None, data: bytes) -> None:
    workspace = context.workspace
    if workspace.is_locked and target.is_relative_to(workspace.directory):
        name = target.relative_to(workspace.directory).as_posix()
        if workspace.is_locked(name):
            raise ToolError(f"{name} is locked by this loop. Do the task without changing it.")
    text = (current or b"").decode(errors="replace")
    if b"[secret " in data and mask(text) != text:
        raise ToolError("That would replace a secret with its mask. Edit around it.")
    with tool_writes(context, target):
        _replace(target, data)


def _replace(target: Path, data: bytes) -> None:
    """Replace a file atomically, so that a crash or a full disk cannot leave half of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:100]}.loopctl")
    try:
        with create(draft) as file:
            file.write(data)
        if target.exists():
            status = target.stat()
            draft.chmod(status.st_mode)
            with suppress(PermissionError):
                os.chown(draft, status.st_uid, status.st_gid)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def is_all_crlf(content: bytes) -> bool:
    return content.count(b"\r\n") == content.count(b"\n") > 0


def to_crlf(data: bytes) -> bytes:
    return re.sub(rb"\r?\n", b"\r\n", data)
