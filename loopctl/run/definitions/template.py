"""The files that make a copy of a loop or graph work from another folder, under another name."""

import re
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.graphs import source
from loopctl.spec import catalog
from loopctl.spec.document import decode_saved
from loopctl.spec.reader import read_source, read_spec

Files = dict[str, bytes]  # by path from the loops folder, the loop's own file first


def copy_of(entry: catalog.Entry, name: str) -> Files:
    if entry.problem:
        raise UsageError(entry.problem)
    data, folder = read_source(entry.path), entry.path.parent
    text = decode_saved(data, errors="replace")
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
    graph = read_spec(entry.path).graph
    if not graph or entry.origin != "project":
        return {}
    path = catalog.find_graph(graph, entry.path.parent).path
    return _graph_files(path) if path.parent == entry.path.parent else {}


def _graph_files(path: Path) -> Files:
    return {name: text.encode() for name, text in source.freeze(path).sources.items()}
