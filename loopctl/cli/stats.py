"""The `stats` command."""

from pathlib import Path
from typing import Annotated

from loopctl.cli.common import STORED_LOOP, Directory, Json, print_json
from loopctl.cli.figures import Limit, latest_versions, mention_older, stored_name
from loopctl.store import open_store
from loopctl.views import stats as figures
from loopctl.views import terminal


def stats(
    loop: Annotated[str | None, STORED_LOOP] = None,
    limit: Limit = 20,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show, by version, how often a loop is verified, at what cost, and what goes wrong."""
    store = open_store()
    name = None if loop is None else stored_name(store, loop, directory)
    found, more = latest_versions(store, name, limit)
    figures.read_journals(store, found)
    if json:
        print_json([figures.document(version) for version in found])
    elif found:
        figures.show_table(found)
        for version in found:
            figures.show_notes(f"{version.loop} {version.version}", version)
    else:
        terminal.say("No runs yet.")
    mention_older(more, json)
