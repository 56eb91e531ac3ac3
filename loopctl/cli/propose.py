"""The `propose` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import Directory, Json, Run, print_json
from loopctl.errors import UsageError
from loopctl.run.delivery import later, proposals
from loopctl.run.find import find
from loopctl.store import open_store
from loopctl.views import terminal


def propose(
    run: Run = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Push nothing, and write the proposal here.")
    ] = None,
    saved: Annotated[
        Path | None, Option("--from", metavar="DIR", help="Open the proposal that --save wrote.")
    ] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Open a pull request for a Verified worktree run, as --pr would have."""
    if saved and (run or save):
        raise UsageError("--from takes neither a run nor --save.")
    if saved:
        url: str | None = proposals.send_saved(saved, directory)
    else:
        store = open_store()
        state = find(store, run, directory)
        url = later.propose(store, state, save)
        save = save if state.branch else None
    if json:
        print_json({"pull_request": url, "saved": save and str(save.absolute())})
    else:
        terminal.say(url or (f"Saved in {save}." if save else "The run changed no file."))
