"""The `write` tool."""

from codecs import BOM_UTF8 as BOM

from loopctl.agents.tools.base import STRING, FunctionTool
from loopctl.agents.tools.damage import refuse_damage
from loopctl.agents.tools.files import (
    WRITE_LOCK,
    current_content,
    is_all_crlf,
    resolve,
    save,
    to_crlf,
)
from loopctl.engine.context import Context


def write(context: Context, path: str, content: str) -> str:
    target = resolve(context, path, writing=True)
    with WRITE_LOCK:
        current, data = current_content(target), content.encode()
        refuse_damage(current or b"", current or b"", data)
        if current and is_all_crlf(current):
            data = to_crlf(data)
        if current and current.startswith(BOM) and not data.startswith(BOM):
            data = BOM + data
        save(context, target, current, data)
    return "Written."


WRITE = FunctionTool(
    "write", "Create or replace a file.", {"path": STRING, "content": STRING}, write
)
