"""A scratch copy of a spec or graph, for an agent to rewrite before anything is saved."""

import difflib
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.graphs import source
from loopctl.run.definitions.template import copy_of
from loopctl.spec import catalog
from loopctl.spec.schema import json_schema

REFERENCE = ".reference"
GOAL = (
    "Change the loopctl {kind} in {{{{ file }}}} as asked, and leave the rest of it as it is. "
    "Do not run it. {reference} describes what it may hold.\n\nThe change: {{{{ change }}}}"
)


class EditCopy:
    def __init__(self, entry: catalog.Entry) -> None:
        """Copy the entry's files. An edit of a built-in loop will be saved in the project."""
        self.original = entry.path.resolve()
        is_built_in = self.original.is_relative_to(catalog.built_in_folder().resolve())
        self._destination = Path.cwd() / "loops" if is_built_in else self.original.parent
        self.name = entry.name
        self.before = copy_of(entry, entry.name) if is_built_in else _files(self.original)
        # What the files must still hold when the draft is saved. Others must not exist.
        self._expected = {} if is_built_in else self.before
        self._root = Path(tempfile.mkdtemp(prefix="loopctl-edit-")).resolve()
        self.folder = self._root / "draft"
        for folder in (self.folder, self._root / "before"):
            for name, content in self.before.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        (self.folder / REFERENCE).write_bytes(_reference(self.original))

    def spec(self, confined: bool) -> dict[str, Any]:
        """The loop that rewrites the draft."""
        file = self.folder / self.original.name
        # The id may be what is to change, so it is named only to tell several graphs apart.
        loop = f"{file}:{self.name}" if self._has_several_graphs() else str(file)
        same = (shlex.join(["cmp", "-s", f"./{name}", f"../before/{name}"]) for name in self.before)
        validate = [sys.executable, "-P", "-m", "loopctl", "validate", "-C", os.getcwd(), loop]
        # The sandbox hides the user's own store.
        validate = ["env", f"LOOPCTL_HOME={self._root / 'state'}", *validate]
        kind = "graph" if file.suffix == ".py" else "spec"
        return {
            "name": "edit",
            "goal": GOAL.format(kind=kind, reference=REFERENCE),
            "inputs": {"file": {"default": file.name}, "change": {}},
            "verify": [
                f"if {' && '.join(same)}; then echo 'Nothing was changed.'; exit 1; fi",
                # From the original's folder, so that a graph that lies beside a spec is found.
                f"cd {shlex.quote(str(self.original.parent))} && {shlex.join(validate)}",
            ],
            "protect": [],  # the checks name the very files that are to change
            # The sandbox would otherwise lock these files, as it does any spec or graph.
            "sandbox": {"write": list(self.before)} if confined else "off",
        }

    def _has_several_graphs(self) -> bool:
        try:
            catalog.find(str(self.original))
        except UsageError:
            return True
        return False

    def changes(self) -> dict[str, bytes]:
        """The files that were edited. They are only parsed, so the agent's code never runs here."""
        now = _files(self.folder / self.original.name)
        return {name: content for name, content in now.items() if content != self.before.get(name)}

    def diff(self, changes: dict[str, bytes]) -> str:
        lines: list[str] = []
        for name, content in changes.items():
            old, new = (
                data.decode(errors="replace").splitlines(keepends=True)
                for data in (self.before.get(name, b""), content)
            )
            lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
        return "".join(line.removesuffix("\n") + "\n" for line in lines)

    def save(self, changes: dict[str, bytes]) -> list[Path]:
        """Write the changes, unless someone else has written to one of those files."""
        files = changes if self._expected else self.before | changes
        targets = {name: (self._destination / name).resolve() for name in files}
        for name, path in targets.items():
            now = path.read_bytes() if path.exists() else None
            if now not in (self._expected.get(name), files[name]):
                raise UsageError(
                    f"{path} was written by someone else, so nothing was saved. "
                    f"The agent's version is in {self.folder}."
                )
        for name, path in targets.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            written = path.with_name(f".{path.name}.{os.getpid()}")
            written.write_bytes(files[name])
            with suppress(FileNotFoundError):
                shutil.copymode(self.original.parent / name, written)
            written.replace(path)
        shutil.rmtree(self._root, ignore_errors=True)
        return list(targets.values())


def _files(path: Path) -> dict[str, bytes]:
    """A spec, or a graph with its local modules."""
    names = [path.name]
    if path.suffix == ".py":
        with suppress(UsageError):  # mending it may be the very change that is asked for
            names = list(source.freeze(path).sources)
    return {name: (path.parent / name).read_bytes() for name in names}


def _reference(path: Path) -> bytes:
    if path.suffix == ".py":
        return Path(source.__file__).with_name("api.py").read_bytes()
    return e.encode(json_schema())
