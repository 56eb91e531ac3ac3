"""Find loops and graphs by path, name or words. Graph files are parsed, never run."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from loopctl.errors import UsageError
from loopctl.spec.document import MAX_BYTES
from loopctl.spec.problems import Problem, SpecError, did_you_mean
from loopctl.spec.reader import read_source, read_spec
from loopctl.spec.units import quoted

Origin = Literal["project", "user", "built-in"]
SUFFIXES = (".yaml", ".yml", ".py")  # in order of precedence


class Entry(NamedTuple):
    name: str
    title: str
    kind: Literal["loop", "graph"]  # any YAML file is a loop, even one that names a graph
    path: Path
    origin: Origin
    goal: str = ""
    problem: str | None = None


def built_in_folder() -> Path:
    """Where the loops that ship with loopctl are."""
    return Path(__file__).parent.parent / "loops"


def entries(directory: Path) -> list[Entry]:
    """Every loop and graph that can be run by name.

    Of two with one name, the project's hides the user's, and the user's hides the built-in one.
    """
    found: list[Entry] = []
    for folder, origin in _folders(directory):
        taken = {entry.name for entry in found}
        here = [entry for path in _files(folder) for entry in _read(path, origin)]
        specs = {entry.name for entry in here if entry.kind == "loop"}
        here = [entry for entry in here if entry.kind == "loop" or entry.name not in specs]
        found += sorted(entry for entry in here if entry.name not in taken)
    return found


def find(loop: str, *directories: Path) -> Entry:
    """The entry for a path, a `file.py:ID` or a name. An invalid one comes with its `problem`."""
    file, _, graph_id = loop.rpartition(":")
    if not file.endswith(".py"):
        file, graph_id = loop, ""
    if file.lower().endswith(SUFFIXES):
        return _at_path(file, graph_id, directories)
    if entry := find_named(loop, *directories):
        return entry
    if "/" in loop or os.path.isfile(loop):
        return _at_path(loop, "", directories)
    names = [entry.name for directory in directories for entry in entries(directory)]
    nearby = [path.name for path in _files(Path()) if path.stem == loop]
    hint = f"; did you mean ./{nearby[0]}?" if nearby else did_you_mean(loop, names)
    raise UsageError(f"no loop or graph is named {quoted(loop)}{hint or ': see loopctl list'}")


def find_named(name: str, *directories: Path) -> Entry | None:
    """The first entry of this name among the loop folders. In one folder, a spec beats a graph."""
    found = (_named(name, _files(folder), origin) for folder, origin in _folders(*directories))
    return next(filter(None, found), None)


def find_graph(id: str, *directories: Path) -> Entry:
    """The graph that a spec's `graph:` names. It may also lie in one of the directories itself."""
    if id.endswith(".py") or ".py:" in id:
        file, _, graph_id = id.rpartition(":") if ".py:" in id else (id, "", "")
        return _at_path(file, graph_id, directories, first=directories)
    folders: list[tuple[Path, Origin]] = [(directory, "project") for directory in directories]
    places = [
        ([path for path in _files(folder) if path.suffix == ".py"], origin)
        for folder, origin in (*folders, *_folders(*directories))
    ]
    for paths, origin in places:
        if entry := _named(id, paths, origin):
            return entry
    ids = [
        entry.name for paths, origin in places for path in paths for entry in _read(path, origin)
    ]
    raise UsageError(f"no graph has the id {quoted(id)}{did_you_mean(id, ids)}")


def search(words: str, directory: Path) -> list[Entry]:
    """The entries that mention every word. Matches in a name or title come first."""
    wanted = re.findall(r"[^\W_]+", words.casefold())

    def holds(*texts: str) -> bool:
        text = " ".join(texts).casefold()
        return all(re.search(rf"(?<![a-z0-9]){word}", text) for word in wanted)

    found = [entry for entry in entries(directory) if holds(entry.name, entry.title, entry.goal)]
    return sorted(found, key=lambda entry: not holds(entry.name, entry.title))


def files(*directories: Path) -> list[Path]:
    """Every file that could hold a loop or graph to run by name."""
    return [path for folder, _ in _folders(*directories) for path in _files(folder)]


def _folders(*directories: Path) -> Iterator[tuple[Path, Origin]]:
    for directory in directories:
        yield directory / "loops", "project"
    from platformdirs import user_config_path

    yield user_config_path("loopctl") / "loops", "user"
    yield built_in_folder(), "built-in"


def _files(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as listed:
            names = sorted(x.name for x in listed if x.name.endswith(SUFFIXES) and _is_file(x))
    except OSError:  # there is no such folder, or it cannot be read
        return []
    folder = folder.absolute()
    return [folder / name for suffix in SUFFIXES for name in names if name.endswith(suffix)]


def _is_file(entry: os.DirEntry[str]) -> bool:
    is_there = os.path.isfile(entry) if entry.is_symlink() else entry.is_file()
    return is_there and not entry.name.startswith(".")


def _at_path(
    file: str, graph_id: str, directories: tuple[Path, ...], first: tuple[Path, ...] = ()
) -> Entry:
    """The entry in a file, which is looked for in `first`, the current folder and `directories`."""
    given = Path(os.path.expanduser(file))
    candidates = [base / given for base in (*first, Path(), *directories)]
    path = next(filter(os.path.exists, candidates), given)
    read_source(path)  # raises with the cause if it cannot be read
    found = _read(path.absolute(), "project")
    chosen = [entry for entry in found if entry.problem or graph_id in ("", entry.name)]
    ids = ", ".join(entry.name for entry in found)
    if len(chosen) == 1:
        return chosen[0]
    if not found:
        raise UsageError(f'{file} has no function marked @graph(id="...")')
    if not chosen:
        raise UsageError(f"{file} has no graph {quoted(graph_id)}: it has {ids}")
    raise UsageError(f"{file} has several graphs ({ids}): pick one, as in {file}:{found[0].name}")


def _named(name: str, files: list[Path], origin: Origin) -> Entry | None:
    """The entry of this name among the files. It parses only those that could be it."""
    by_stem = [entry for path in files if path.stem == name for entry in _read(path, origin)]
    for entry in by_stem:
        if entry.kind == "loop" or entry.name == name:
            return entry
    mentions = (path for path in files if os.fsencode(name) in _source(path))
    found = [entry for path in mentions for entry in _read(path, origin) if entry.name == name]
    if len(found) > 1 and found[0].kind == found[1].kind:
        raise UsageError(f"both {found[0].path} and {found[1].path} are named {name}: rename one")
    if found:
        return found[0]
    return by_stem[0] if len(by_stem) == 1 else None


def _source(path: Path) -> bytes:
    try:
        return read_source(path)
    except SpecError:
        return b""


def _read(path: Path, origin: Origin) -> list[Entry]:
    """The entries that a file defines. A file that cannot be read gives one with a `problem`."""
    if path.suffix == ".py":
        return graphs(path, origin)
    try:
        spec = read_spec(path)
    except SpecError as error:
        # A broken spec keeps its name, so that running it shows the error and not a loop of the
        # same name from another folder.
        own = re.search(rb"(?m)^name: *['\"]?([\w.-]+)", _source(path))
        name = own[1].decode() if own else path.stem
        return [Entry(name, "", "loop", path, origin, problem=str(error))]
    return [Entry(spec.name, spec.title, "loop", path, origin, spec.goal)]


def graphs(path: Path, origin: Origin) -> list[Entry]:
    """Every graph in a Python file, or one entry that holds the file's problem."""
    source = _source(path)
    marked = re.search(rb"@[\w.]*graph\b(?:\(\s*(?:id\s*=\s*)?['\"]([\w.-]+))?", source)
    if not marked:
        return []

    def broken(line: int | None, cause: str) -> list[Entry]:
        name = marked[1].decode() if marked[1] else path.stem
        problem = str(Problem(str(path), line, cause))
        return [Entry(name, "", "graph", path, origin, problem=problem)]

    if len(source) > MAX_BYTES:
        return broken(None, "the file is larger than 1 MB, the limit for a graph")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except SyntaxError as error:
        return broken(error.lineno, error.msg)
    except (ValueError, RecursionError, MemoryError):
        return broken(None, "Python cannot parse this file")
    found: dict[str, Entry] = {}
    for function in module.body:
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for decorator in function.decorator_list:
            match decorator.func if isinstance(decorator, ast.Call) else decorator:
                case ast.Name(id="graph") | ast.Attribute(attr="graph"):
                    graph_id = _graph_id(decorator)
                case _:
                    continue
            if not graph_id:
                return broken(
                    decorator.lineno, 'write the id in place, as in @graph(id="my-graph")'
                )
            if graph_id in found:
                return broken(decorator.lineno, f"two graphs have the id {graph_id}")
            about = ast.get_docstring(function) or ast.get_docstring(module) or ""
            found[graph_id] = Entry(graph_id, about.split("\n")[0], "graph", path, origin, about)
    return list(found.values())


def _graph_id(decorator: ast.expr) -> str | None:
    if not isinstance(decorator, ast.Call):
        return None
    by_keyword = [keyword.value for keyword in decorator.keywords if keyword.arg == "id"]
    match by_keyword or decorator.args:
        case [ast.Constant(value=str(graph_id)), *_]:
            return graph_id
    return None
