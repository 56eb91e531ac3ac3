"""The `apply` command."""

from pathlib import Path

from loopctl.cli.common import Directory, Json, Run, print_json
from loopctl.run.delivery import later
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.text import summarize_names
from loopctl.views import terminal


def apply(run: Run = None, directory: Directory = Path(), json: Json = False) -> None:
    """Make a worktree run's changes in your own files, beside your uncommitted work."""
    store = open_store()
    state = find(store, run, directory)
    files = later.apply(store, state)
    if json:
        print_json({"run": state.run, "files": files})
    else:
        terminal.say(f"Changed {summarize_names(files)}. Nothing was staged or committed.")
