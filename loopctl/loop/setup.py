"""The spec's `setup` command."""

from pathlib import Path

from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import Halt
from loopctl.process.command import excerpt
from loopctl.process.secrets import learn_env_files
from loopctl.text import one_line

NEEDS_SETUP = "needs-setup"  # a run's file: its worktree is newer than its `setup` step


def set_up(context: Context) -> None:
    """Run it once. What it writes is not the agents' work."""
    if command := context.plan.spec.setup:
        step(context.at("setup"), _run, None, kind="setup", label=command)
        if _marker(context).exists():
            _run(context.at("setup"))


def _marker(context: Context) -> Path:
    return context.run.store.folder(context.run.id) / NEEDS_SETUP


def _run(context: Context) -> None:
    if context.is_called:  # a graph has worked since the last snapshot
        context.snapshot("run")
    output = context.shell(context.plan.spec.setup or "")
    context.snapshot("check")
    learn_env_files(context.workspace.directory, again=True)  # it may have written one
    if output.exit_code:
        said = one_line(excerpt(output.out, 400)[0], 400)
        message = f"The setup command exited with {output.exit_code}: {said}"
        raise Halt("error", "check_unrunnable", message, context.key)
    if _marker(context).exists() and context.workspace.snapshots:
        context.workspace.snapshots.note_set_up()
    _marker(context).unlink(missing_ok=True)
