"""The file tools. They work on bytes, so an edit changes nothing but what it replaces."""

import os
import re
import threading
from codecs import BOM_UTF8 as BOM
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from loopctl.agents.protocol import ToolError
from loopctl.engine.context import Context
from loopctl.process.command import create
from loopctl.process.secrets import mask

LONGEST_READ = 24_000  # bytes
LONGEST_LINE = 4_000
LARGEST_EDIT = 50 << 20

_writing = threading.Lock()  # agents that work side by side edit one at a time


def read(context: Context, path: str, offset: int = 1, limit: int = 2000) -> str:
    target = _resolve(context, path, writing=False)
    if target.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(target))
        return "\n".join(names[:500] + [f"[{len(names) - 500} more]"] * (len(names) > 500))
    first = max(offset, 1)
    lines: list[bytes] = []
    size, more = 0, ""
    with target.open("rb") as file:
        if b"\0" in file.peek(1024)[:1024]:
            raise ToolError(f"{path} is not a text file.")
        for number, line in enumerate(islice(_lines(file), first - 1, None), first):
            if size > LONGEST_READ or len(lines) >= max(limit, 1):
                more = f"[more from offset {number}]"
                break
            lines.append(line)
            size += len(line)
    return b"".join(lines).decode("utf-8-sig", errors="replace") + more


def edit(context: Context, path: str, old: str, new: str) -> str:
    target = _resolve(context, path, writing=True)
    with _writing:
        content = _content(target)
        if content is None:
            raise ToolError(f"{path} does not exist.")
        before, after = old.encode(), new.encode()
        if b"\r\n" in content and (before not in content or _is_all_crlf(content)):
            before, after = _crlf(before), _crlf(after)
        was_cut_off = context.state.steps[context.key].attempts > 1
        if was_cut_off and after in content and (before in after or before not in content):
            return "Edited."  # by the attempt that a crash cut off
        found = content.count(before) if before else 0
        if found != 1:
            hint = "Add lines around it." if found else "Read the file and copy the text exactly."
            raise ToolError(f"`old` matches {found} times in {path}. {hint}")
        _save(context, target, content, content.replace(before, after))
    return "Edited."


def write(context: Context, path: str, content: str) -> str:
    target = _resolve(context, path, writing=True)
    with _writing:
        current, data = _content(target), content.encode()
        if current and _is_all_crlf(current):
            data = _crlf(data)
        if current and current.startswith(BOM) and not data.startswith(BOM):
            data = BOM + data
        _save(context, target, current, data)
    return "Written."


def _resolve(context: Context, path: str, writing: bool) -> Path:
    workspace = context.workspace
    target = Path(os.path.realpath(workspace.directory / path))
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
    if target.exists() and not (target.is_file() or target.is_dir()):  # a pipe would block
        raise ToolError(f"{path} is not a regular file.")
    return target


def _content(target: Path) -> bytes | None:
    if not target.exists():
        return None
    if target.stat().st_size > LARGEST_EDIT:
        raise ToolError(f"{target.name} is over {LARGEST_EDIT >> 20} MB. Use the shell.")
    return target.read_bytes()


def _save(context: Context, target: Path, current: bytes | None, data: bytes) -> None:
    workspace = context.workspace
    if workspace.protection and target.is_relative_to(workspace.directory):
        name = target.relative_to(workspace.directory).as_posix()
        if workspace.protection.repair(name, data) != data:
            raise ToolError(f"{name} is protected: it defines the check. Fix the code under test.")
    text = (current or b"").decode(errors="replace")
    if b"[secret " in data and mask(text) != text:
        raise ToolError("That would replace a secret with its mask. Edit around it.")
    target.parent.mkdir(parents=True, exist_ok=True)
    # Replaced whole, so that a crash or a full disk cannot leave half a file.
    draft = target.with_name(f".{target.name[:100]}.loopctl")
    try:
        with create(draft) as file:
            file.write(data)
        if current is not None:
            status = target.stat()
            draft.chmod(status.st_mode)
            with suppress(PermissionError):
                os.chown(draft, status.st_uid, status.st_gid)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(2 * LONGEST_LINE):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(1 << 16)
        if len(line) > LONGEST_LINE:  # masked first, or the cut could leave half a secret
            line = mask(line.decode(errors="replace")).encode()[:LONGEST_LINE] + b" [line cut]\n"
        yield line


def _is_all_crlf(content: bytes) -> bool:
    return content.count(b"\r\n") == content.count(b"\n") > 0


def _crlf(data: bytes) -> bytes:
    return re.sub(rb"\r?\n", b"\r\n", data)
