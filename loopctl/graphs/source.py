"""Freezing a graph's source with the local modules that it imports, and loading it again."""

import ast
import inspect
import linecache
import sys
import threading
import tokenize
from collections.abc import Callable, Iterator, Mapping
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter, ValidationError

from loopctl.errors import UsageError
from loopctl.events import Definition
from loopctl.graphs.values import explain
from loopctl.spec.problems import did_you_mean

MOST_MODULES = 1000

_loaded: dict[tuple[str | None, str], ModuleType] = {}
_loading = threading.RLock()


class Frozen(NamedTuple):
    sources: dict[str, str]  # by path from the graph's folder
    calls: list[str]  # the loops that `g.call` names in place
    uses_agents: bool


def freeze(path: Path) -> Frozen:
    sources: dict[str, str] = {}
    calls: list[str] = []
    uses_agents = False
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
        except (SyntaxError, ValueError, OSError) as error:
            line = getattr(error, "lineno", None) or 1
            raise UsageError(
                f"{path.parent / name}:{line}: {getattr(error, 'msg', error)}"
            ) from None
        for node in ast.walk(tree):
            match node:
                case ast.Import() | ast.ImportFrom():
                    pending += [f for f in _files(node, name) if (path.parent / f).is_file()]
                case ast.Call(ast.Attribute(attr="call"), [_, ast.Constant(str(loop)), *_]):
                    calls.append(loop)
                case ast.Attribute(attr="agent" | "decide"):
                    uses_agents = True
    return Frozen(sources, calls, uses_agents)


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


class _FrozenModules(MetaPathFinder, Loader):
    """Serves imports from frozen text, under the files' own names so that errors point at them."""

    def __init__(self, folder: Path, sources: Mapping[str, str]) -> None:
        self.folder = folder
        self.sources = sources

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if name in self.sources and fullname not in sys.stdlib_module_names:
                return ModuleSpec(
                    fullname, self, loader_state=name, is_package=name != f"{stem}.py"
                )
        if any(name.startswith(f"{stem}/") for name in self.sources):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        if name := module.__spec__.loader_state:
            self.run(name, module)

    def run(self, name: str, module: ModuleType) -> None:
        file, text = str(self.folder / name), self.sources[name]
        module.__file__ = file
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        exec(compile(text, file, "exec"), module.__dict__)


def load(definition: Definition) -> Callable[..., Any]:
    """The graph's function, from its frozen source."""
    assert definition.entry
    entry, key = Path(definition.entry), (definition.entry, definition.version)
    with _loading:
        if key not in _loaded:
            # Another graph's modules may have the same names.
            for name, module in list(sys.modules.items()):
                if isinstance(module.__dict__.get("__loader__"), _FrozenModules):
                    del sys.modules[name]
            finder = _FrozenModules(entry.parent, definition.sources)
            sys.meta_path.insert(0, finder)
            module = sys.modules[f"graph_{key[1]}"] = ModuleType(f"graph_{key[1]}")
            try:
                finder.run(entry.name, module)
            except (Exception, SystemExit) as error:
                raise UsageError(explain(error)) from None
            _loaded[key] = module
    for function in vars(_loaded[key]).values():
        if (
            callable(function)
            and getattr(function, "__dict__", {}).get("graph_id") == definition.graph
        ):
            return function  # type: ignore[no-any-return]
    raise UsageError(f"{entry} defines no graph with the id {definition.graph}")


def arguments(function: Callable[..., Any], name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A graph's inputs, converted to the types of its parameters."""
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
                problems.append(f"input {key}: {error.errors()[0]['msg']}, not {values[key]!r}")
        elif parameter.default is parameter.empty:
            problems.append(f"{name} needs the input {key}: add -i {key}=VALUE")
    if problems:
        raise UsageError("\n".join(problems))
    return values


def _type_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any if parameter.default in (parameter.empty, None) else type(parameter.default)
    if isinstance(parameter.annotation, str):
        return get_type_hints(function, include_extras=True)[parameter.name]
    return parameter.annotation


def _convert(value: Any, kind: Any) -> Any:
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        if not isinstance(value, str):
            raise
        if value.lstrip()[:1] in ("[", "{"):
            return adapter.validate_json(value)
        if error.errors()[0]["type"] in ("list_type", "tuple_type", "set_type"):
            return adapter.validate_python([part.strip() for part in value.split(",") if part])
        raise
