"""The folder of one attempt at a run: its clone, and a state folder that is only its own.

So a replaced process shares nothing with its successor, even on the same machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopctl.process import children
from loopctl.run.drive import new_id
from loopctl.run.workspaces import make_scratch, scratch_folder
from loopctl.store.locks import Locked, lock
from loopctl.workspace.copying import copies


def scripts_folder(folder: Path) -> Path:
    """The folder for a loop's own scripts. It lies apart, so that confined checks can read it."""
    return folder.parent.parent / "scripts" / folder.name


def private_paths(folder: Path) -> list[Path]:
    """What else the worker's state folder holds, such as the clones of other runs."""
    return sorted(set(folder.parent.parent.iterdir()) - {scripts_folder(folder).parent})


@contextmanager
def fresh(home: Path) -> Iterator[dict[str, str]]:
    """Make a folder, and yield the variables that put a process in it."""
    folder = home / "clones" / new_id()
    with lock(folder.with_suffix(".lock"), timeout=60):
        try:
            (folder / "state").mkdir(parents=True)
            yield {"LOOPCTL_HOME": str(folder / "state"), "TMPDIR": str(make_scratch(folder.name))}
        finally:
            _clear(folder)


def clear_abandoned(home: Path) -> None:
    """Remove what a worker that was killed on this machine left behind."""
    for file in (home / "clones").glob("*.lock"):
        if file.with_suffix("").exists():
            with suppress(Locked), lock(file, timeout=0):
                _clear(file.with_suffix(""))


def _clear(folder: Path) -> None:
    children.end_with("LOOPCTL_HOME", str(folder / "state"))
    for tree in (scratch_folder(folder.name), scripts_folder(folder), folder):
        copies.remove(tree)
    folder.with_suffix(".lock").unlink(missing_ok=True)
