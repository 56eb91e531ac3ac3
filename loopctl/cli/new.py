"""The command that starts a new loop, from nothing or from another."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from loopctl.cli.common import Directory, Json, print_json
from loopctl.errors import UsageError
from loopctl.run.definitions.template import Files, copy_of
from loopctl.spec import catalog
from loopctl.spec.starter import starter
from loopctl.views import terminal, words
from loopctl.workspace.paths import require_directory


def new(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="What to call it.", show_default=False)
    ] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="LOOP", help="Copy this loop or graph.")
    ] = None,
    directory: Directory = Path(),
    json: Json = False,
) -> None:
    """Write a commented spec into ./loops/, with a check that suits the project."""
    require_directory(directory)
    entry = catalog.find(source, directory) if source else None
    name = re.sub(r"\.(ya?ml|py)$", "", name) if name else entry.name if entry else "my-loop"
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(f"{name!r} is no name: use up to 64 letters, digits, '-', '_' or '.'.")
    for other in catalog.entries(directory):
        if other.origin == "project" and other.name == name:
            raise UsageError(f"{other.path} is called {name} already. Choose another name.")
    if entry:
        files, check = copy_of(entry, name), None
    else:
        text, check = starter(name, directory)
        files = {f"{name}.yaml": text.encode()}
    written = _write(directory / "loops", files, entry.path.parent if entry else None)
    if json:
        paths = [str(path.absolute()) for path in written]
        print_json({"name": name, "path": paths[0], "files": paths, "verify": check})
        return
    terminal.labelled("Wrote", "\n".join(map(str, written)), width=7)
    if not entry:
        terminal.labelled("Check", check or "none found: set `verify` before you run it", width=7)
    place = [] if directory == Path() else ["-C", str(directory)]
    terminal.say(f"Next   {words.program()} {shlex.join(['run', name, *place, '--dry-run'])}")


def _write(folder: Path, files: Files, origin: Path | None) -> list[Path]:
    """Write all that is missing, or nothing if a file in the way holds something else."""
    missing = {path: data for path, data in files.items() if not os.path.lexists(folder / path)}
    try:
        for index, (path, data) in enumerate(files.items()):
            if path not in missing and (index == 0 or (folder / path).read_bytes() != data):
                raise UsageError(f"{folder / path} exists already, and is never overwritten.")
        for path, data in missing.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with (folder / path).open("xb") as file:
                file.write(data)
            if origin and os.access(origin / path, os.X_OK):
                (folder / path).chmod(0o755)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return [folder / path for path in missing]
