"""Code that the agents wrote where no snapshot reaches, and that their change now refers to."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from glob import escape, glob
from pathlib import Path

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.installed import content_of
from loopctl.engine.context import Context
from loopctl.loop.facts import RoundFacts, agents_time
from loopctl.loop.originals import Edit
from loopctl.process.secrets.envfiles import up_to_the_repository
from loopctl.toolchains.source import SourceText

MAX_NAMES = 200  # of each kind, in one file

_IMPORTED = (
    r"""\b(?:import|from|require\w*|include\w*|use|source|load)[ (<'"]+([\w@./-]{1,200})"""
    r"(?: +import +(\w+))?"  # which may be a module in that package
)
_PATH = r"""(?:["'\s=]|^)([\w@~.-]{0,200}/[\w@./-]{0,200}|(?<=["'])[\w.-]{1,200}(?=["']))"""
_DECLARING = ("package*.json", "npm-shrinkwrap.json", "*.lock", "*.lockb", "*-lock.yaml")


def code_outside(context: Context, edits: Sequence[Edit], since: float) -> list[str]:
    """Such files that lie beyond the repository."""
    directory, is_agents = context.workspace.directory, agents_time(context, since)
    top = up_to_the_repository(directory)[-1].resolve()
    outside = (x for x in _referred_to(directory, edits) if not x.is_relative_to(top))
    return sorted(str(file) for file in outside if is_agents(file.stat().st_ctime))


def code_among_caches(facts: RoundFacts, known: Collection[str]) -> list[str]:
    """Such files that lie in the directory, in a folder of caches or dependencies.

    Those that are `known` count whatever their times, which change when a file is swapped out.
    """
    workspace, is_agents = facts.context.workspace, agents_time(facts.context, facts.since)
    if not workspace.snapshots:
        return []
    top = workspace.directory.resolve()
    inside = (x for x in _referred_to(top, facts.edits) if x.is_relative_to(top) and x.is_file())
    unrecorded = {str(file.relative_to(top)) for file in inside} - workspace.snapshots.files
    return sorted(x for x in unrecorded if x in known or is_agents((top / x).stat().st_ctime))


def _referred_to(directory: Path, edits: Sequence[Edit]) -> set[Path]:
    """The real paths of the code that the edits newly name, and of what new links point to."""
    found: set[str] = set()
    for edit in edits:
        if edit.after and edit.after.is_link:
            found.add(str(directory / edit.path))
        else:
            found.update(_files_named(directory, edit.path, *_new_names(edit)))
    return {Path(file).resolve() for file in found if os.path.exists(file)}


def _new_names(edit: Edit) -> tuple[list[str], list[str]]:
    """What a file imports that it did not before, and what is new in it and may be a path."""
    language = toolchains.language_of(edit.path)
    if not (edit.new and language and language.is_code):
        return [], []
    before, after = (SourceText(text, language).without_comments() for text in edit.texts)
    imported = _imports(after) - _imports(before)
    paths = set(re.findall(_PATH, after)) - set(re.findall(_PATH, before))
    return sorted(imported)[:MAX_NAMES], sorted(paths)[:MAX_NAMES]


def _imports(code: str) -> set[str]:
    found = re.findall(_IMPORTED, code)
    return {name for name, _ in found} | {f"{name}.{inner}" for name, inner in found if inner}


def _files_named(
    directory: Path, path: str, imported: list[str], paths: list[str]
) -> Iterator[str]:
    """The source files that these names may stand for."""
    suffix = os.path.splitext(path)[1]
    modules = [name if "/" in name else name.lstrip(".").replace(".", "/") for name in imported]
    bases = {directory, (directory / path).parent}
    # One that the project has is not looked for further, where a backup of it may lie.
    unmet = [
        name
        for name in modules
        if not any(os.path.exists(x) for base in bases for x in _as_modules(base, [name], suffix))
    ]
    for base in bases:
        places = [os.path.join(base, os.path.expanduser(name)) for name in paths]
        yield from (x for x in places if x.endswith(CODE_SUFFIXES))
        yield from _as_modules(base, modules, suffix)
        for folder in filter(os.path.isdir, places):  # it may have been added to a search path
            yield from _as_modules(folder, unmet, suffix)
        if os.path.isdir(packages := base / "node_modules"):
            yield from _as_modules(packages, _undeclared(base, imported), suffix)


def _as_modules(folder: Path | str, names: Iterable[str], suffix: str) -> Iterator[str]:
    for place in (os.path.join(folder, name) for name in names):
        yield from (f"{place}{end}{suffix}" for end in ("", "/index", "/__init__"))


def _undeclared(folder: Path, packages: list[str]) -> list[str]:
    """Those that no manifest or lock file names, so that no install would bring them."""
    files = (x for name in _DECLARING for x in glob(f"{escape(str(folder))}/{name}"))
    declared = b"".join(map(content_of, files)) if packages else b""
    roots = {name: "/".join(name.split("/")[: 1 + name.startswith("@")]) for name in packages}
    return [name for name, root in roots.items() if os.fsencode(root) not in declared]
