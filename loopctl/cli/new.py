"""The command that starts a new loop, from nothing or from another."""

import json as jsonlib
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from loopctl.cli.common import Directory, Json, print_json
from loopctl.errors import UsageError
from loopctl.spec import catalog
from loopctl.spec.reader import read_source
from loopctl.spec.starter import starter
from loopctl.views import terminal, words

Files = dict[str, bytes]  # by path from the loops folder, the loop's own file first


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
    if not directory.is_dir():
        raise UsageError(f"{directory} is not a directory.")
    entry = catalog.find(source, directory) if source else None
    name = re.sub(r"\.(ya?ml|py)$", "", name) if name else entry.name if entry else "my-loop"
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(f"{name!r} is no name: use up to 64 letters, digits, '-', '_' or '.'.")
    for other in catalog.entries(directory):
        if other.origin == "project" and other.name == name:
            raise UsageError(f"{other.path} is called {name} already. Choose another name.")
    text, check = (None, None) if entry else starter(name, directory)
    files = _copy_of(entry, name) if entry else {f"{name}.yaml": (text or "").encode()}
    written = _write(directory / "loops", files, entry.path.parent if entry else None)
    if json:
        paths = [str(path.absolute()) for path in written]
        print_json({"name": name, "path": paths[0], "files": paths, "verify": check})
        return
    terminal.labelled("Wrote", "\n".join(map(str, written)), width=7)
    if not entry:
        terminal.labelled("Check", check or "none found: set `verify` before you run it", width=7)
    terminal.labelled("Next", f"{words.program()} run {name} --dry-run", width=7)


def _copy_of(entry: catalog.Entry, name: str) -> Files:
    if entry.problem:
        raise UsageError(entry.problem)
    data, folder = read_source(entry.path), entry.path.parent
    text = data.decode(jsonlib.detect_encoding(data), errors="replace")
    if entry.kind == "graph":
        graph_id = rf"""(graph\(\s*(?:id\s*=\s*)?|\bid\s*=\s*)(['"]){re.escape(entry.name)}\2"""
        text = re.sub(graph_id, rf'\1"{name}"', text, count=1)
        files = _graph_files(entry.path)
        del files[entry.path.name]
        files = {f"{name}.py": text.encode(), **files}
    else:
        text = re.sub(r"(?m)^name *:[^\r\n]*", f"name: {name}", text)
        files = {f"{name}.yaml": text.encode(), **_graph_beside(entry)}
    for path in re.findall(r"""LOOPCTL_LOOP_DIR\}?\\?"?/([\w./-]+)""", text):
        if ".." not in path.split("/") and path[0] != "/" and (folder / path).is_file():
            files[path] = (folder / path).read_bytes()
    return files


def _graph_beside(entry: catalog.Entry) -> Files:
    """The graph that a spec runs, if it would not be found from the new place."""
    from loopctl.spec.reader import read_spec

    graph = read_spec(entry.path).graph
    if not graph or entry.origin != "project":
        return {}
    path = catalog.find_graph(graph, entry.path.parent).path
    return _graph_files(path) if path.parent == entry.path.parent else {}


def _graph_files(path: Path) -> Files:
    from loopctl.graphs import source

    return {name: text.encode() for name, text in source.freeze(path).sources.items()}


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
