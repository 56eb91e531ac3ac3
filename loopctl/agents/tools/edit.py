"""The `edit` tool."""

from loopctl.agents.tools.base import STRING, FunctionTool, ToolError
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
from loopctl.text import summarize_names

MAX_MATCHES_SHOWN = 20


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
        found = _line_of_each_match(content, before) if before else []
        if not found:
            raise ToolError(
                f"`old` matches 0 times in {path}. "
                "Read the file and copy the text exactly, without the line numbers."
            )
        if len(found) > 1:
            lines = summarize_names([str(line) for line in dict.fromkeys(found)], MAX_MATCHES_SHOWN)
            raise ToolError(
                f"`old` matches {len(found)} times in {path}, at lines {lines}. "
                "Add lines around it."
            )
        refuse_damage(content, before, after)
        save(context, target, content, content.replace(before, after))
    return "Edited."


def _line_of_each_match(content: bytes, text: bytes) -> list[int]:
    """The line on which each match begins. Matches that overlap count too."""
    lines = []
    line, previous, start = 1, 0, content.find(text)
    while start >= 0:
        line += content.count(b"\n", previous, start)
        lines.append(line)
        previous, start = start, content.find(text, start + 1)
    return lines


EDIT = FunctionTool(
    "edit",
    "Replace `old`, which must match exactly once, with `new`.",
    {"path": STRING, "old": STRING, "new": STRING},
    edit,
)
