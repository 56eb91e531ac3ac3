"""Freezing a graph's source with the local modules that it imports, and loading it again."""

import ast
import builtins
import importlib
import inspect
import linecache
import sys
import threading
import tokenize
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import msgspec
from pydantic import PydanticUserError, ValidationError

from loopctl.errors import UsageError
from loopctl.events import Definition, digest
from loopctl.graphs.values import OWN_CODE, explain
from loopctl.process.secrets import map_text, unmask
from loopctl.spec.problems import did_you_mean
from loopctl.text import one_line

MOST_MODULES = 1000

ENTRY = "__graph__"  # the name of the graph's own module, whatever its file is called
LIST_ERRORS = ("list_type", "tuple_type", "set_type", "sequence_str")

_loading = threading.RLock()


class Frozen(NamedTuple):
    sources: dict[str, str]  # by path from the graph's folder
    calls: list[str]  # the loops that `g.call` names in place
    uses_agents: bool


def freeze(path: Path, graph_id: str = "") -> Frozen:
    sources: dict[str, str] = {}
    calls: list[str] = []
    askers: set[str] = set()  # the file's other graphs that use agents, and "" for any other code
    named = {""}
    pending = [path.name]
    while pending:
        if (name := pending.pop()) in sources:
            continue
        if len(sources) >= MOST_MODULES:
            raise UsageError(f"{path} imports over {MOST_MODULES:,} local modules")
        try:
            with tokenize.open(path.parent / name) as file:
                sources[name] = file.read()
            tree = ast.parse(sources[name], name)
        except (SyntaxError, ValueError, OSError, RecursionError) as error:
            line = getattr(error, "lineno", None) or 1
            raise UsageError(
                f"{path.parent / name}:{line}: {getattr(error, 'msg', error)}"
            ) from None
        imported: list[str] = []
        for top, node in ((each, inner) for each in tree.body for inner in ast.walk(each)):
            match node:
                case ast.Import() | ast.ImportFrom():
                    imported += _files(node, name)
                case ast.Call(ast.Attribute(attr="call"), [_, ast.Constant(str(loop)), *_]):
                    calls.append(loop)
                case ast.Call(
                    ast.Attribute(attr="import_module") | ast.Name("import_module"),
                    [ast.Constant(str(module))],
                ):
                    imported += _files(ast.Import([ast.alias(module)]), name)
                case ast.Call(ast.Attribute(attr="agent" | "decide")):
                    askers.add(_other_graph(top, graph_id))
                case ast.Name(word) | ast.Attribute(attr=word) | ast.alias(word):
                    named.add(word)
        pending += [file for file in imported if (path.parent / file).is_file()]
    return Frozen(sources, calls, not askers.isdisjoint(named))


def _other_graph(statement: ast.stmt, graph_id: str) -> str:
    """The function's name, if this defines a graph with another id."""
    match statement:
        case ast.FunctionDef(name, decorator_list=[ast.Call(ast.Name("graph")) as mark]):
            ids = [node.value for node in ast.walk(mark) if isinstance(node, ast.Constant)]
            return "" if graph_id in ids else name
    return ""


def _files(node: ast.Import | ast.ImportFrom, importer: str) -> Iterator[str]:
    """The files that an import could load."""
    base: list[str] = []
    if isinstance(node, ast.ImportFrom):
        base = importer.split("/")[: -node.level] if node.level else []
        base += node.module.split(".") if node.module else []
    for alias in node.names:
        parts = base + alias.name.split(".")
        if parts[0] not in (*sys.stdlib_module_names, "loopctl"):
            for length in range(1, len(parts) + 1):
                stem = "/".join(parts[:length])
                yield from (f"{stem}.py", f"{stem}/__init__.py")


class _FrozenPackage(MetaPathFinder, Loader):
    """Serves a graph's modules from frozen text, as one package of a name of its own.

    So they neither hide loopctl's libraries, nor meet another graph's modules of the same names.
    """

    def __init__(self, name: str, entry: Path, sources: Mapping[str, str]) -> None:
        self.name, self.entry, self.sources = name, entry, sources
        self.local = {file.partition("/")[0].removesuffix(".py") for file in sources}
        self.local -= {*sys.stdlib_module_names, "loopctl"}

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        if fullname == f"{self.name}.{ENTRY}":
            return ModuleSpec(fullname, self, loader_state=self.entry.name)
        stem = fullname.removeprefix(f"{self.name}.").replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self.sources:
                return ModuleSpec(
                    fullname, self, loader_state=file, is_package=file != f"{stem}.py"
                )
        if fullname == self.name or any(file.startswith(f"{stem}/") for file in self.sources):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        if name := module.__spec__.loader_state:
            # Under the file's own path, so that errors point at it.
            file, text = str(self.entry.parent / name), unmask(self.sources[name])
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
            own_builtins = vars(builtins) | {"__import__": self._import}
            vars(module).update({"__file__": file, "__builtins__": own_builtins, OWN_CODE: True})
            exec(compile(text, file, "exec"), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if not level and name.partition(".")[0] in self.local:
            globals, level = {"__package__": self.name}, 1
        return __import__(name, globals, locals, fromlist, level)


def load(definition: Definition) -> Callable[..., Any]:
    """The graph's function, from its frozen source."""
    assert definition.entry
    entry = Path(definition.entry)
    package = f"graph_{digest([definition.entry, map_text(definition.sources, unmask)])}"
    with _loading:
        if package not in sys.modules:
            sys.meta_path.append(_FrozenPackage(package, entry, definition.sources))
        try:
            module = importlib.import_module(f"{package}.{ENTRY}")
        except (Exception, SystemExit) as error:
            raise UsageError(explain(error)) from None
    for function in vars(module).values():
        if callable(function) and getattr(function, "graph_id", None) == definition.graph:
            return function  # type: ignore[no-any-return]
    raise UsageError(f"{entry} defines no graph with the id {definition.graph}")


def arguments(
    function: Callable[..., Any], name: str, given: Mapping[str, Any], *, complete: bool = True
) -> dict[str, Any]:
    """A graph's inputs, converted to the types of its parameters. `complete` wants them all."""
    parameters = dict(list(inspect.signature(function).parameters.items())[1:])
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    parameters = {
        n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    values = {key if takes_any else key.replace("-", "_"): value for key, value in given.items()}
    problems = [
        f"{name} has no input {key!r}{did_you_mean(key, parameters)}"
        for key in values
        if key not in parameters and not takes_any
    ]
    for key, parameter in parameters.items():
        if key in values:
            try:
                values[key] = _convert(values[key], _type_of(function, parameter))
            except ValidationError as error:
                shown = one_line(repr(values[key]), 80)
                problems.append(f"input {key}: {error.errors()[0]['msg']}, not {shown}")
            except Exception as error:  # an annotation that names nothing, or no type of input
                problems.append(f"input {key}: {one_line(explain(error, function), 400)}")
        elif complete and parameter.default is parameter.empty:
            problems.append(f"{name} needs the input {key}: add -i {key}=VALUE")
    if problems:
        raise UsageError("\n".join(problems))
    return values


def _type_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any if parameter.default in (parameter.empty, None) else type(parameter.default)
    if isinstance(parameter.annotation, str):
        # Only this one: the others may name types that are imported just for a type checker.
        return eval(parameter.annotation, inspect.unwrap(function).__globals__)
    return parameter.annotation


def _convert(value: Any, kind: Any) -> Any:
    if kind is Any or kind is type(value):
        return value
    from pydantic import TypeAdapter

    try:
        adapter = TypeAdapter(kind)
    except PydanticUserError:  # as for a typing.TypedDict, before Python 3.12
        data = msgspec.json.decode(value) if isinstance(value, str) else value
        return msgspec.convert(data, kind)
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        if not isinstance(value, str):
            raise
        if value.lstrip()[:1] in ("[", "{"):
            return adapter.validate_json(value)
        if error.errors()[0]["type"] in LIST_ERRORS:
            return adapter.validate_python([part.strip() for part in value.split(",") if part])
        raise
