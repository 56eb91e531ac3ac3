"""Code that the agents wrote where no snapshot reaches, and that their change now refers to."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from glob import escape, glob
from pathlib import Path
from typing import NamedTuple

from loopctl import toolchains
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.engine.context import Context
from loopctl.files import content_of, project_top
from loopctl.loop.facts import RoundFacts, agents_time
from loopctl.loop.originals import Edit
from loopctl.toolchains.source import SourceText

MAX_NAMES = 200  # of each kind, in one file
MAX_PARTS = 4  # from which one path is put together

_IMPORTED = (
    r"""\b(?:import|from|require\w*|include\w*|use|source|load)[ (<'"]+([\w@./-]{1,200})"""
    r"(?: +import +(\w+))?"  # which may be a module in that package
)
_PATH = r"""(?:["'\s=]|^)([\w@~.-]{0,200}/[\w@./-]{0,200}|(?<=["'])[\w.-]{1,200}(?=["']))"""


class _NewNames(NamedTuple):
    """What a source file names that it did not before."""

    imports: list[str]
    paths: list[str]  # or words in quotes, which may be parts of a path
    starts: list[str]  # folders outside the project, from which it may compute a path


def code_outside(context: Context, edits: Sequence[Edit], since: float) -> list[str]:
    """Such files that lie beyond the repository."""
    directory, is_agents = context.workspace.directory, agents_time(context, since)
    top = project_top(directory).resolve()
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
    declarations = cache(_declarations)
    for edit in edits:
        file = directory / edit.path
        if edit.after and edit.after.is_link:
            found.add(str(file))
        elif names := _new_names(file, edit):
            bases = {directory, file.parent}
            found.update(_files_named(bases, file.suffix, names))
            for base in bases if names.imports else ():
                found.update(_undeclared(base, file.suffix, names.imports, declarations))
    return {Path(file).resolve() for file in found if os.path.exists(file)}


def _new_names(file: Path, edit: Edit) -> _NewNames | None:
    language = toolchains.language_of(edit.path)
    if not (edit.new and language and language.is_code):
        return None
    before, after = (SourceText(text, language).without_comments() for text in edit.texts)
    imports = _imports(after) - _imports(before)
    paths = set(re.findall(_PATH, after)) - set(re.findall(_PATH, before))
    # Tests compute paths for files of their own, which may be named like an agent's scratch files.
    added = set(after.splitlines()) - set(before.splitlines()) if edit.role == "product" else ()
    starts = _starts(file, "\n".join(added))
    return _NewNames(sorted(imports)[:MAX_NAMES], sorted(paths)[:MAX_NAMES], starts)


def _starts(file: Path, code: str) -> list[str]:
    """The folders that code may compute a path from, going by its words."""
    by_words = {
        "home|expanduser": [os.path.expanduser("~")],
        "te?mp_?dir": [tempfile.gettempdir()],
        "parent|dirname|__dir__": [*map(str, file.parents)],
    }
    variables = (os.environ.get(name, "") for name in set(re.findall(r"\b[A-Z_]{3,}\b", code)))
    named = (x for words, each in by_words.items() if re.search(words, code, re.I) for x in each)
    return [*filter(os.path.isabs, variables), *named]


def _imports(code: str) -> set[str]:
    found = re.findall(_IMPORTED, code)
    return {name for name, _ in found} | {f"{name}.{inner}" for name, inner in found if inner}


def _files_named(bases: set[Path], suffix: str, names: _NewNames) -> Iterator[str]:
    """The source files that these names may stand for."""

    def is_in_project(name: str) -> bool:
        places = (
            x for base in bases for x in (f"{base}/{name}", *_as_modules(base, [name], suffix))
        )
        return ".." not in name and any(map(os.path.isfile, places))

    modules = [x if "/" in x else x.lstrip(".").replace(".", "/") for x in names.imports]
    # What the project has is not looked for further, where a backup of it may lie.
    unmet = [name for name in modules if not is_in_project(name)]
    parts = [name for name in names.paths if names.starts and not is_in_project(name)]
    places = {os.path.join(base, os.path.expanduser(x)) for base in bases for x in names.paths}
    places |= _put_together(names.starts, parts, suffix)
    yield from (x for x in places if x.endswith(CODE_SUFFIXES))
    for base in bases:
        yield from _as_modules(base, modules, suffix)
    for folder in filter(os.path.isdir, places):  # it may have been added to a search path
        yield from _as_modules(folder, unmet, suffix)


def _put_together(starts: list[str], parts: list[str], suffix: str) -> set[str]:
    """The folders and files that exist, and that a start followed by some of the parts leads to."""
    found, folders = set(starts), set(starts)
    for _ in range(MAX_PARTS):
        paths = (f"{x}/{part}{end}" for x in folders for part in parts for end in ("", suffix))
        new = set(map(os.path.realpath, filter(os.path.exists, paths))) - found
        found |= new
        folders = set(filter(os.path.isdir, new))
    return found


def _as_modules(folder: Path | str, names: Iterable[str], suffix: str) -> Iterator[str]:
    for place in (os.path.join(folder, name) for name in names):
        yield from (f"{place}{end}{suffix}" for end in ("", "/index", "/__init__"))


def _undeclared(
    folder: Path, suffix: str, imports: list[str], read: Callable[[Path, tuple[str, ...]], bytes]
) -> Iterator[str]:
    """The installed packages that no manifest or lock file names, so no install would bring."""
    roots = {name: "/".join(name.split("/")[: 1 + name.startswith("@")]) for name in imports}
    for kind in (kind for tool in toolchains.known() for kind in tool.installs):
        if kind.declared_in and os.path.isdir(folder / kind.folder):
            declared = read(folder, kind.declared_in)
            names = (name for name, root in roots.items() if os.fsencode(root) not in declared)
            yield from _as_modules(folder / kind.folder, names, suffix)


def _declarations(folder: Path, globs: tuple[str, ...]) -> bytes:
    return b"".join(content_of(x) for name in globs for x in glob(f"{escape(str(folder))}/{name}"))
