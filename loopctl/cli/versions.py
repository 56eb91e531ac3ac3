"""The `versions` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from loopctl.cli.common import STORED_LOOP, Directory, Json, print_json
from loopctl.cli.figures import Limit, latest_versions, mention_older, stored_name
from loopctl.errors import UsageError
from loopctl.run import plan
from loopctl.run.definitions.versions import diff, find_version, restore, restore_warning
from loopctl.store import Store, open_store
from loopctl.views import stats as figures
from loopctl.views import terminal
from loopctl.workspace.paths import require_directory


def versions(
    loop: Annotated[str, STORED_LOOP],
    diff: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Show how two versions differ.")
    ] = None,
    restore: Annotated[
        str | None, Option(metavar="V", help="Write this version's files back.")
    ] = None,
    limit: Limit = 20,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """List the definitions that a loop has run with, diff two, or restore one."""
    if diff and restore is not None:
        raise UsageError("Choose one of --diff and --restore.")
    require_directory(directory)
    store = open_store()
    name = stored_name(store, loop, directory)
    if diff:
        return _diff(store, name, diff, directory, json)
    if restore is not None:
        return _restore(store, name, restore, directory, json)
    found, more = latest_versions(store, name, limit)
    current = _current_version(loop, directory)
    if json:
        print_json([figures.document(x) | {"current": x.version == current} for x in found])
    elif found:
        figures.show_table(found)
        if current:
            has_run = store.runs(loop=name, version=current, limit=1)
            terminal.say(f"\nThe file is now at {current}{'' if has_run else ', yet to run'}.")
    else:
        terminal.say("No runs yet.")
    return mention_older(more, json)


def _current_version(loop: str, directory: Path) -> str | None:
    try:
        return plan.freeze(plan.Request(loop, directory)).version
    except UsageError:  # its file is gone or broken, which is when old versions matter most
        return None


def _diff(store: Store, loop: str, pair: tuple[str, str], directory: Path, json: bool) -> None:
    old, new = (find_version(store, loop, prefix, directory) for prefix in pair)
    text = diff(old, new)
    if json:
        print_json({"from": old.definition.version, "to": new.definition.version, "diff": text})
        return
    terminal.patch(text or "They are the same.")


def _restore(store: Store, loop: str, prefix: str, directory: Path, json: bool) -> None:
    created = find_version(store, loop, prefix, directory)
    restored = restore(store, created.definition, directory)
    note = restore_warning(created, directory)
    if json:
        files = [{"path": str(path), "backup": kept and str(kept)} for path, kept in restored]
        print_json({"version": created.definition.version, "files": files, "note": note})
        return
    for path, kept in restored:
        terminal.say(f"Restored {path}" + (f"; what it held is in {kept}" if kept else ""))
    if not restored:
        terminal.say(f"The files are already those of {created.definition.version}.")
    if note:
        terminal.say(note, "waiting")
