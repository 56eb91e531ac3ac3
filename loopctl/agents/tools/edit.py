"""The `edit` tool."""

from loopctl.agents.tools.base import STRING, FunctionTool, ToolError
from loopctl.agents.tools.files import (
    WRITE_LOCK,
    current_content,
    is_all_crlf,
    resolve,
    save,
    to_crlf,
)
from loopctl.engine.context import Context


def edit(context: Context, path: str, old: str, new: str) -> str:
    target = resolve(context, path, writing=True)
    with WRITE_LOCK:
        content = current_content(target)
        if content is None:
            raise ToolError(f"{path} does not exist.")
        before, after = old.encode(), new.encode()
        if b"\r\n" in content and (before not in content or is_all_crlf(content)):
            before, after = to_crlf(before), to_crlf(after)
        was_cut_off = context.state.steps[context.key].attempts > 1
        if was_cut_off and after in content and (before in after or before not in content):
            return "Edited."  # by the attempt that a crash cut off
        found = content.count(before) if before else 0
        if found != 1:
            hint = "Add lines around it." if found else "Read the file and copy the text exactly."
            raise ToolError(f"`old` matches {found} times in {path}. {hint}")
        save(context, target, content, content.replace(before, after))
    return "Edited."


EDIT = FunctionTool(
    "edit",
    "Replace `old`, which must match exactly once, with `new`.",
    {"path": STRING, "old": STRING, "new": STRING},
    edit,
)
