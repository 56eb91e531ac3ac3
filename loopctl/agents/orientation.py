"""What the built-in agent is told about the place where it works."""

import os
from pathlib import Path

from loopctl import events as e
from loopctl.agents.tools.shell import virtual_environment
from loopctl.engine.context import Context
from loopctl.errors import UsageError
from loopctl.files import checkout_around
from loopctl.process.secrets import mask
from loopctl.text import count, one_line, summarize_names
from loopctl.workspace.git import git

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")  # in each folder, the first that has any text
MAX_INSTRUCTION_BYTES = 32_000  # of each file


def survey(context: Context) -> None:
    """Record the project's instructions and git's state, before anything can change them."""
    plan = context.plan
    is_needed = any(agent.is_builtin for agent in plan.possible_agents())
    if context.state.survey or not is_needed or plan.spec.workspace == "none":
        return
    directory = context.workspace.directory.resolve()
    top = checkout_around(directory)
    folders = [f for f in (directory, *directory.parents) if f.is_relative_to(top or directory)]
    instructions = {}
    for folder in reversed(folders):
        for file in (folder / name for name in INSTRUCTION_FILES):
            if text := _instructions(context, file, folders[-1]):
                instructions[os.path.relpath(file, directory)] = text
                break
    context.run.journal.buffer(e.Surveyed(_git_state(directory) if top else "", instructions))


def _instructions(context: Context, file: Path, top: Path) -> str:
    """The text of an instructions file. A link is followed only within what the agent may read."""
    target = Path(os.path.realpath(file))
    if not (target.is_relative_to(top) and os.path.isfile(target) and os.access(target, os.R_OK)):
        return ""
    if target != file and not _agents_may_read(context, target):
        return ""
    with target.open("rb") as opened:  # masked before it is cut, or half a secret could be left
        text = mask(opened.read(2 * MAX_INSTRUCTION_BYTES).decode("utf-8-sig", errors="replace"))
    if len(data := text.encode()) <= MAX_INSTRUCTION_BYTES:
        return text.strip()
    context.notice(
        f"Agents are given only the first {MAX_INSTRUCTION_BYTES:,} bytes of {file.name}."
    )
    return data[:MAX_INSTRUCTION_BYTES].decode(errors="ignore") + "\n[Read the file for the rest.]"


def _agents_may_read(context: Context, path: Path) -> bool:
    try:
        sandbox = context.workspace.sandbox
    except UsageError:  # no agent can start here, but a graph may never ask for one
        return False
    return sandbox is None or sandbox.may_read(path)


def _git_state(directory: Path) -> str:
    options = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
    status = ("status", "--porcelain", "--branch", "--ignore-submodules", "--no-ahead-behind", ".")
    lines = git(*options, *status, cwd=directory, check=False).decode(errors="replace").splitlines()
    if not lines:
        return ""
    branch, changed = lines[0][3:].partition("...")[0], [line[3:] for line in lines[1:]]
    names = one_line(summarize_names(changed), 300)
    changes = f"{count(len(changed), 'uncommitted path')}: {names}" if changed else "no changes"
    return f"branch {one_line(branch)}, {changes}"


def orientation(context: Context) -> str:
    spec, workspace, found = context.plan.spec, context.workspace, context.state.survey
    kind = ", a separate git worktree" if spec.workspace == "worktree" else ""
    lines = [f"You are in {workspace.directory}{kind}. Use relative paths."]
    if found:
        lines.append(f"Git, when the run began: {found.git or 'no repository'}.")
    if folder := virtual_environment(workspace.directory):
        lines.append(f"{folder.name}/bin comes first on your PATH.")
    if locked := [*filter(None, [*spec.locked_globs, workspace.spec_file])]:
        lines.append(f"Locked, so leave them as they are: {summarize_names(locked, 20)}.")
    for name, text in found.instructions.items() if found else ():
        lines.append(f"\nFollow the project's instructions, from {name}:\n{text}")
    return os.fsencode("\n".join(lines)).decode(errors="backslashreplace")
