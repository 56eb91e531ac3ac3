"""New files that would be loaded in place of a part of the check, or hide code from it."""

import posixpath
import re

from loopctl.check.files import roles
from loopctl.check.files.roles import Tree, names
from loopctl.check.files.trail import Trail

# Modules that Python's runners load before any test. Not the whole standard library, because
# writing a queue.py or a calendar.py may be the goal.
_RUNNER_MODULES = (roles.PYTHON_TOOLS - {"ty"}) | names(
    "sitecustomize usercustomize _pytest py pluggy iniconfig packaging pygments pytest_cov xdist "
    "argparse ast collections contextlib dataclasses difflib enum fnmatch functools importlib "
    "inspect json logging pathlib pdb pprint re runpy shlex shutil signal subprocess tempfile "
    "textwrap tomllib traceback typing warnings"
)


def takes_over(path: str, tree: Tree, trail: Trail) -> bool:
    """Whether a new file would stand in for the runner, a test, or the code that is tested."""
    folder, _, name = path.rpartition("/")
    stem = name.partition(".")[0]
    if name.endswith(".pyi"):  # a type checker reads the stub and skips the module
        return bool({"mypy", "pyright"} & trail.tools) and path[:-1] in tree.files
    if name.endswith(roles.PYTHON_SUFFIXES):
        if stem in ("__init__", "__main__"):
            folder, _, stem = folder.rpartition("/")
        return _shadows_module(folder, stem, tree, trail)
    if "tests" not in trail.tools or not name.endswith(roles.JS_SUFFIXES):
        return False
    parent, mocks, _ = f"/{path}".partition("/__mocks__/")
    if mocks:  # jest applies these to installed packages without being asked
        return tree.is_project(parent[1:].removesuffix("src").rstrip("/"))
    base = posixpath.splitext(path)[0]
    return tree.is_test_folder(folder) and tree.has(base, "index.js")


def _shadows_module(folder: str, module: str, tree: Tree, trail: Trail) -> bool:
    twin = posixpath.join(folder, f"{module}.py")
    tests_run = "tests" in trail.tools
    if twin in tree.files:
        return twin in trail.code or (tests_run and tree.is_test(twin))
    if tree.has(posixpath.join(folder, module), "__init__.py"):
        return False
    # pytest puts a test folder that is no package first on sys.path.
    among_tests = tests_run and tree.is_test_folder(folder) and not tree.has(folder, "__init__.py")
    if module in _RUNNER_MODULES:
        return among_tests or folder in trail.import_folders
    return among_tests and any(
        tree.has(top, f"{module}.py") or tree.has(top, f"{module}/__init__.py")
        for top in ("", "src")
    )


def may_run_first(path: str, tree: Tree) -> bool:
    """Whether a new file of this name could run ahead of the existing tests."""
    folder, _, name = path.rpartition("/")
    return name.endswith(("_test.go", "entry_points.txt")) or (
        name == "__init__.py" and tree.is_test_folder(folder)
    )


def runs_first(path: str, content: bytes, tree: Tree) -> bool:
    folder = posixpath.dirname(path)
    if path.endswith("entry_points.txt"):  # pytest loads the plugins that these name
        declared = "".join(map(tree.text, ("pyproject.toml", "setup.cfg", "setup.py")))
        return b"pytest11" in content and "pytest11" not in declared
    if path.endswith(".go"):
        return bool(re.search(rb"\bfunc\s+TestMain\b", content)) and any(
            p.endswith("_test.go") and posixpath.dirname(p) == folder for p in tree.under(folder)
        )
    return has_code(content) and bool(tree.under(folder))


def has_code(python: bytes) -> bool:
    """Whether a module holds more than comments and a docstring."""
    import ast

    try:
        module = ast.parse(python)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return True
    return len(module.body) > (ast.get_docstring(module) is not None)


def without_hiding(path: str, current: bytes | None, tree: Tree) -> bytes | None:
    """An ignore file without the new lines that hide existing source files from a linter."""
    from pathspec import GitIgnoreSpec

    folder = posixpath.dirname(path)
    sources = [
        source.removeprefix(f"{folder}/")
        for source in tree.under(folder)
        if source.endswith(roles.CODE_SUFFIXES) and not roles.is_unwatched(source)
    ]

    def hidden(lines: list[bytes], among: list[str]) -> list[str]:
        spec = GitIgnoreSpec.from_lines(line.decode(errors="replace").strip() for line in lines)
        return [source for source in among if spec.match_file(source)]

    original = tree.read(path)
    before, after = (original or b"").splitlines(True), (current or b"").splitlines(True)
    try:
        lost = hidden(after, sources)
        lost = sorted(set(lost) - set(hidden(before, lost)))
        if not lost:
            return current
        kept = [line for line in after if line in before or not hidden([line], lost)]
        return original if hidden(kept, lost) or not kept else b"".join(kept)
    except ValueError:  # a line that is no pattern
        return original
