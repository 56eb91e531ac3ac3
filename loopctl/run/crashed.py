"""A run that crashes in a round puts no protected file back. The next must not take them on."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.loop.originals import Origin, Originals
from loopctl.loop.verify import Verdict
from loopctl.store import Store
from loopctl.text import summarize_names
from loopctl.workspace.archive import Archive
from loopctl.workspace.git import printable_paths
from loopctl.workspace.snapshots import Snapshots


def refuse_if_tampered(store: Store, run: str, rules: Path) -> None:
    """Nothing tells its agent's edits from later ones of the user's, so the user must choose."""
    state, cleared = State.load(store, run), store.folder(run) / "cleared"
    if not state.started or (cleared.exists() and cleared.read_text() == str(state.started.at)):
        return
    if changed := printable_paths(set(_changed(store, state, rules))):
        raise UsageError(
            f"Run {run} crashed in {state.directory}, and files that define its check have "
            f"changed, perhaps by its agent: {summarize_names(changed)}. `loopctl resume {run}` or "
            f"`loopctl cancel {run}` puts the originals back. Both keep the changed files in "
            f"{store.folder(run) / 'set-aside'}, from where you can copy back what is yours."
        )
    cleared.write_text(str(state.started.at))  # later changes are not that run's


def _changed(store: Store, state: State, rules: Path) -> Iterator[str]:
    archive, directory = Archive(store.home), Path(state.directory)
    for key in state.steps:
        loop = key.removesuffix("round/1/work")  # "", or the key of a graph's call and a slash
        if (
            loop == key
            or f"{loop}origin" not in state.steps
            or (loop and loop[:-1] not in state.open)
        ):
            continue
        origin = state.steps[f"{loop}origin"].value(Origin)
        tree = state.steps[f"{loop}baseline"].value(Verdict).after
        if not (origin.setting and tree and directory.is_dir()):
            continue
        yield from origin.changed_outside()
        with tempfile.TemporaryDirectory() as folder:
            snapshots = Snapshots(archive, directory, Path(folder))
            snapshots.use_rules(rules.read_bytes())
            repairs = Originals(archive, directory, origin, tree).repairs(
                snapshots, snapshots.take()
            )
            yield from (repair.path for repair in repairs)
