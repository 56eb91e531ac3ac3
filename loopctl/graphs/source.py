"""Freezing a graph's source with the local modules that it imports, and loading it again."""

import ast
import builtins
import importlib
import linecache
import sys
import threading
import tokenize
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from loopctl.errors import UsageError
from loopctl.events import Definition, digest
from loopctl.graphs.values import OWN_CODE, explain

if TYPE_CHECKING:
    from importlib.abc import Loader

MAX_MODULES = 1000

ENTRY = "__graph__"  # the name of the graph's own module, whatever its file is called
_NEVER_LOCAL = sys.stdlib_module_names | {"loopctl"}  # a graph's own file cannot hide these

_loading = threading.RLock()


class FrozenSource(NamedTuple):
    sources: dict[str, str]  # by path from the graph's folder
    calls: list[str]  # the loops that `g.call` names in place; others are frozen when called


def freeze(path: Path) -> FrozenSource:
    """The text of a graph's file and of the local modules that it imports."""
    sources: dict[str, str] = {}
    calls: list[str] = []
    pending = [path.name]
    while pending:
        if (name := pending.pop()) in sources:
            continue
        if len(sources) >= MAX_MODULES:
            raise UsageError(f"{path} imports over {MAX_MODULES:,} local modules")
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
        for node in ast.walk(tree):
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
        pending += [file for file in imported if (path.parent / file).is_file()]
    return FrozenSource(sources, calls)


def _files(node: ast.Import | ast.ImportFrom, importer: str) -> Iterator[str]:
    """The files that an import could load."""
    base: list[str] = []
    if isinstance(node, ast.ImportFrom):
        base = importer.split("/")[: -node.level] if node.level else []
        base += node.module.split(".") if node.module else []
    for alias in node.names:
        parts = base + alias.name.split(".")
        if parts[0] not in _NEVER_LOCAL:
            for length in range(1, len(parts) + 1):
                stem = "/".join(parts[:length])
                yield from (f"{stem}.py", f"{stem}/__init__.py")


class _FrozenPackage:
    """Serves a graph's modules from frozen text, as one package of a name of its own.

    So they neither hide loopctl's libraries, nor meet another graph's modules of the same names.
    It is a finder and a loader, without the base classes, since `importlib.abc` is slow to import.
    """

    def __init__(self, name: str, entry: Path, sources: Mapping[str, str]) -> None:
        self.name, self.entry, self.sources = name, entry, sources
        self.local = {file.partition("/")[0].removesuffix(".py") for file in sources} - _NEVER_LOCAL

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        if fullname == f"{self.name}.{ENTRY}":
            return self._spec(fullname, self.entry.name, is_package=False)
        stem = fullname.removeprefix(f"{self.name}.").replace(".", "/")
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if file in self.sources:
                return self._spec(fullname, file, is_package=file != f"{stem}.py")
        if fullname == self.name or any(file.startswith(f"{stem}/") for file in self.sources):
            return self._spec(fullname, None, is_package=True)
        return None

    def _spec(self, name: str, file: str | None, is_package: bool) -> ModuleSpec:
        return ModuleSpec(name, cast("Loader", self), loader_state=file, is_package=is_package)

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the module in its usual way."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        if name := module.__spec__.loader_state:
            # Under the file's own path, so that errors point at it.
            file, text = str(self.entry.parent / name), self.sources[name]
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
    package = f"graph_{digest([definition.entry, definition.sources])}"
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
