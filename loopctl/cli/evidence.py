"""The commands that give evidence for choosing between loops."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from loopctl.cli.common import LOOP, STORED_LOOP, Directory, Inputs, Json, parse_inputs, print_json
from loopctl.errors import UsageError
from loopctl.store import Store, open_store
from loopctl.views import stats as figures
from loopctl.views import terminal

Limit = Annotated[
    int, Option("-n", "--limit", metavar="N", min=0, help="How many versions; 0 for all.")
]


def stats(
    loop: Annotated[str | None, STORED_LOOP] = None,
    limit: Limit = 20,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Show, by version, how often a loop is verified, at what cost, and what goes wrong."""
    store = open_store()
    name = None if loop is None else _stored_name(store, loop, directory)
    found, more = _listed(store, name, limit)
    figures.read_journals(store, found)
    if json:
        print_json([figures.document(version) for version in found])
    elif found:
        figures.show_table(found)
        for version in found:
            figures.show_notes(f"{version.loop} {version.version}", version)
    else:
        terminal.say("No runs yet.")
    _mention(more, json)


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
    if not directory.is_dir():
        raise UsageError(f"{directory} is not a directory.")
    store = open_store()
    name = _stored_name(store, loop, directory)
    if diff:
        return _diff(store, name, diff, directory, json)
    if restore is not None:
        return _restore(store, name, restore, directory, json)
    found, more = _listed(store, name, limit)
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
    return _mention(more, json)


def _stored_name(store: Store, loop: str, directory: Path) -> str:
    """The name that runs are kept under, which outlives the loop's file."""
    if store.runs(loop=loop, limit=1):
        return loop
    from loopctl.spec import catalog

    return catalog.find(loop, Path.cwd(), directory).name


def _listed(store: Store, loop: str | None, limit: int) -> tuple[list[figures.Figures], bool]:
    found = figures.by_version(store, loop, limit + 1 if limit else None)
    return found[: limit or None], 0 < limit < len(found)


def _mention(more: bool, json: bool) -> None:
    if more:
        terminal.say("\nOlder versions are left out. -n 0 shows them all.", err=json)


def _current_version(loop: str, directory: Path) -> str | None:
    from loopctl.run import plan

    try:
        return plan.freeze(plan.Request(loop, directory)).version
    except UsageError:  # its file is gone or broken, which is when old versions matter most
        return None


def _diff(store: Store, loop: str, pair: tuple[str, str], directory: Path, json: bool) -> None:
    from loopctl.run.versions import diff, find_version

    old, new = (find_version(store, loop, prefix, directory) for prefix in pair)
    text = diff(old, new)
    if json:
        print_json({"from": old.definition.version, "to": new.definition.version, "diff": text})
        return
    terminal.patch(text or "They are the same.")


def _restore(store: Store, loop: str, prefix: str, directory: Path, json: bool) -> None:
    from loopctl.run.versions import caveat, find_version, restore

    created = find_version(store, loop, prefix, directory)
    restored = restore(store, created.definition, directory)
    note = caveat(created, directory)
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


def compare(
    loops: Annotated[list[str], LOOP],
    trials: Annotated[int, Option(metavar="N", min=1, max=1000, help="Runs of each loop.")] = 5,
    usd: Annotated[
        str | None,
        Option(metavar="X", help="Dollars for all trials. Default: the loops' largest budget."),
    ] = None,
    directory: Directory = Path(),
    inputs: Inputs = None,
    json: Json = False,
) -> None:
    """Run loops in turn on fresh copies of a directory, and say whether they differ."""
    from loopctl.cli.common import reserve_stdout, settle_streams
    from loopctl.cli.driving import quietly
    from loopctl.cli.steer import parse_flag
    from loopctl.run.compare import Comparison
    from loopctl.spec.units import parse_usd
    from loopctl.views import comparison as view

    budget = parse_flag("--usd", usd, parse_usd)
    stdout = reserve_stdout() if json else None
    comparison = Comparison(open_store(), loops, directory, parse_inputs(inputs), trials, budget)
    view.announce(comparison)
    with view.Bar() as bar:
        comparison.run(bar)
    results = view.results(comparison)
    with quietly("print the comparison"):
        view.show(comparison, results)
    if json:
        print_json(view.document(comparison, results), stdout)
    settle_streams(stdout)
    raise typer.Exit(comparison.exit_code)
