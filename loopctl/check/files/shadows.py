"""New files that would be loaded in place of a part of the check, or hide code from it."""

import ast
import posixpath
import re

from loopctl import toolchains
from loopctl.check.files import roles
from loopctl.check.files.findings import CommandTrace
from loopctl.check.files.tree import OriginalTree
from loopctl.toolchains.node import SCRIPT_SUFFIXES
from loopctl.toolchains.unittest import parse

_RUNNER_MODULES = {module for tool in toolchains.known() for module in tool.python_modules}
_PYTHON_SUFFIXES = (".py", ".pyc", ".so")


def takes_over(path: str, tree: OriginalTree, found: CommandTrace) -> bool:
    """Whether a new file would stand in for the runner, a test, or the code that is tested."""
    folder, _, name = path.rpartition("/")
    stem = name.partition(".")[0]
    if name.endswith(".pyi"):  # a type checker reads the stub and skips the module
        return path[:-1] in tree.files and any(tool.prefers_stubs for tool in found.started())
    if name.endswith(_PYTHON_SUFFIXES):
        if stem in ("__init__", "__main__"):
            folder, _, stem = folder.rpartition("/")
        return _shadows_module(folder, stem, tree, found)
    if not found.runs_code or not name.endswith(SCRIPT_SUFFIXES):
        return False
    parent, mocks, _ = f"/{path}".partition("/__mocks__/")
    if mocks:  # jest applies these to installed packages without being asked
        return tree.is_project(parent[1:].removesuffix("src").rstrip("/"))
    base = posixpath.splitext(path)[0]
    return tree.is_test_folder(folder) and tree.has(base, "index.js")


def _shadows_module(folder: str, module: str, tree: OriginalTree, found: CommandTrace) -> bool:
    twin = posixpath.join(folder, f"{module}.py")
    tests_run = found.runs_code
    if twin in tree.files:
        return twin in found.check_scripts or (tests_run and tree.is_test(twin))
    if tree.has(posixpath.join(folder, module), "__init__.py"):
        return False
    # pytest puts a test folder that is no package first on sys.path.
    among_tests = tests_run and tree.is_test_folder(folder) and not tree.has(folder, "__init__.py")
    if module in _RUNNER_MODULES:
        return among_tests or folder in found.import_folders
    return among_tests and any(
        tree.has(top, f"{module}.py") or tree.has(top, f"{module}/__init__.py")
        for top in ("", "src")
    )


def plugin_sign(path: str, tree: OriginalTree, found: CommandTrace) -> bytes | None:
    """The text with which a new file at this path would make a runner load a plugin."""
    for tool in found.with_settings():
        for pattern, sign in tool.plugins.items():
            if re.fullmatch(pattern, path):
                manifests = map(tree.text, ("pyproject.toml", "setup.cfg", "setup.py"))
                is_the_projects_own = any(sign in text for text in manifests)
                return None if is_the_projects_own else sign.encode()
    return None


def has_code(python: bytes) -> bool:
    """Whether a module holds more than comments and a docstring."""
    module = parse(python.decode(errors="replace"))
    return not module or len(module.body) > (ast.get_docstring(module) is not None)


def without_hiding(path: str, current: bytes | None, tree: OriginalTree) -> bytes | None:
    """An ignore file without the new lines that hide existing source files from a linter."""
    from pathspec import GitIgnoreSpec

    folder = posixpath.dirname(path)
    sources = [
        source.removeprefix(f"{folder}/")
        for source in tree.under(folder)
        if source.endswith(roles.CODE_SUFFIXES) and not roles.is_installed(source)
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
