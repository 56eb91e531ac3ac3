"""Freezing a run so that any worker can drive it.

Its definition holds no path of this machine. Paths start from the folders that a worker makes for
the run: `repo/` is the clone, and `loops/N/` holds the scripts of a loop from elsewhere.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.files import checkout_around
from loopctl.run import plan as local
from loopctl.run.remote import fleet_of
from loopctl.spec.plan import Plan
from loopctl.store import Store
from loopctl.workers import scripts
from loopctl.workspace.repository import clones

CLONE = "repo"


def plan(
    store: Store,
    request: local.Request,
    url: str,
    ref: str | None = None,
    queue: str = "default",
    push: bool = False,
) -> e.RunCreated:
    """A run for `drive.enqueue`, pinned to the commit that the ref names now."""
    fleet_of(store)
    url, queue = clones.checked_url(url), checked_queue(queue)
    with tempfile.TemporaryDirectory(prefix="loopctl-") as folder:
        clone = Path(folder).resolve()
        commit = clones.pin(url, ref, clone)
        created = local.plan(store, replace(request, directory=clone, is_copy=True))
        spec = Plan.of(created.definition).spec
        repo = e.Repo(url, commit, ref, queue, push or spec.deliver == "pr")
        created.repo = _make_portable(created.definition, clone, repo)
    if push and not (spec.verify and spec.workspace == "here"):
        raise UsageError("--push is for a loop that changes files and has a check to verify them.")
    created.directory = f"{url}@{commit[:12]}"
    if spec.remember:
        local.recall(store, created)
    return created


def checked_queue(name: str) -> str:
    # PostgreSQL limits the name of the channel that announces a queue's jobs.
    if not re.fullmatch(r"[\w.-]{1,40}", name, re.ASCII):
        raise UsageError("A queue's name has 1 to 40 letters, digits, dots, dashes or underscores.")
    return name


def definitions(root: e.Definition) -> Iterator[e.Definition]:
    yield root
    for child in root.children.values():
        yield from definitions(child)


def _make_portable(root: e.Definition, clone: Path, repo: e.Repo) -> e.Repo:
    folders: dict[Path, str] = {}

    def portable(file: Path) -> str:
        if file.is_relative_to(clone):
            return f"{CLONE}/{file.relative_to(clone)}"
        return f"{folders.setdefault(file.parent, f'loops/{len(folders)}')}/{file.name}"

    for definition in definitions(root):
        if definition.path:
            file = _committed(definition, clone) or Path(definition.path)
            place = portable(file)
            if not file.is_relative_to(clone):
                for script, content in scripts.gather(definition).items():
                    name = str(Path(place).parent / script.relative_to(file.parent))
                    repo = scripts.pack(repo, name, script, content)
            if definition.entry:
                is_same = definition.entry == definition.path
                definition.entry = place if is_same else portable(Path(definition.entry))
            definition.path = place
    return repo


def _committed(definition: e.Definition, clone: Path) -> Path | None:
    """The loop's file in the clone, if it was read from a checkout where nothing of it differs."""
    file = Path(definition.path or "")
    top = checkout_around(file.parent)
    if top is None or file.is_relative_to(clone):
        return None
    files = {file: file.read_bytes()}
    with suppress(UsageError):  # what cannot be sent along, the repository may well hold
        files |= scripts.gather(definition)
    for path, content in files.items():
        twin = clone / path.relative_to(top)
        if not twin.is_file() or twin.read_bytes() != content:
            return None
    return clone / file.relative_to(top)
