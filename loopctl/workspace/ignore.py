"""What snapshots leave out: git's ignore rules as they stood when the run began.

They are gathered into one list and frozen, so that an agent cannot hide a file by ignoring it.
"""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from pathlib import Path

from loopctl import toolchains
from loopctl.process.sandbox.caches_and_logins import credentials
from loopctl.workspace.git import as_lines, user_git, user_git_fields
from loopctl.workspace.paths import parents

TESTS = ("/tests/", "/test/", "test_*.py", "*.pyc")  # a stray .pyc can stand in for a module
# Lines of the rules that git takes for comments, and that are frozen with the rest.
_FORCED = "#keep "  # this file is recorded, though it is ignored
_HOOKS = "#"  # before a runner's name: so are its hook files in ignored folders


class IgnoreRules:
    """The exceptions and shortcuts that are stored with a run's frozen ignore patterns."""

    def __init__(self, text: bytes) -> None:
        lines = os.fsdecode(text).split("\n")
        self.text = text
        self.forced = {line.removeprefix(_FORCED) for line in lines if line.startswith(_FORCED)}
        self.watched = [line[1:].lstrip("/") for line in lines if line.startswith("!")]
        self.hooks = [x for name, x in toolchains.folder_hooks().items() if _HOOKS + name in lines]
        last = takewhile(lambda line: not line.startswith("!"), reversed(lines))
        self.ignored_names = {line for line in last if re.fullmatch(r"[\w.-]+/?", line)}


def gather(
    directory: Path,
    home: Path,
    files: Collection[str],
    watched: Iterable[str],
    named: Iterable[str],
) -> bytes:
    """A directory's ignore rules, with exceptions for `watched`, `named` and tracked files."""
    rules = [
        *in_force(directory, files),
        *(f"!{pattern}" for pattern in (*TESTS, *watched)),
        *always(directory, home),
    ]
    with tempfile.NamedTemporaryFile() as draft:
        draft.write(as_lines(rules))
        draft.flush()
        listing = ("ls-files", "-z", "--cached", "--ignored", f"--exclude-from={draft.name}")
        tracked = user_git_fields(directory, *listing, check=False)
    rules += sorted({_FORCED + path for path in (*tracked, *named) if "\n" not in path})
    hooks = toolchains.folder_hooks().items()
    rules += [_HOOKS + runner for runner, hook in hooks if any(map(hook.finds_test, files))]
    return as_lines(rules)


def in_force(directory: Path, files: Iterable[str]) -> list[str]:
    """git's own rules for a directory with these files, as they are now."""
    return [*around(directory), *inside(directory, filter(is_ignore_file, files))]


def is_ignore_file(path: str) -> bool:
    return path == ".gitignore" or path.endswith("/.gitignore")


@cache
def generated() -> tuple[str, ...]:
    """The patterns of the caches and dependencies that tools write into a project."""
    return (*(pattern for tool in toolchains.known() for pattern in tool.generated), ".DS_Store")


@cache
def _logins() -> list[Path]:
    return [Path(os.path.realpath(path)) for path in credentials()]


def never_recorded(home: Path) -> list[Path]:
    """loopctl's own state, and the places that hold the user's logins."""
    return [home, *_logins()]


def logins_among(directory: Path, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    logins = {os.path.relpath(path, directory) for path in _logins()}
    return {path for path in paths if not logins.isdisjoint((*parents(path), path))}


def always(directory: Path, home: Path) -> list[str]:
    """The rules that hold whatever a project says: for caches, dependencies, logins and state."""
    top, places = os.path.join(directory, ""), map(str, never_recorded(home))
    inner = {f"/{_escaped(place.removeprefix(top))}" for place in places if place.startswith(top)}
    return [*generated(), *sorted(inner)]


def _escaped(path: str) -> str:
    return re.sub(r"([][*?\\ ])", r"\\\1", path)


def inside(directory: Path, ignore_files: Iterable[str]) -> Iterator[str]:
    """The rules of .gitignore files in the directory, rewritten to apply from its root."""
    for name in sorted(ignore_files, key=lambda name: name.count("/")):
        folder = _escaped(name.removesuffix(".gitignore"))
        for negation, pattern, anchored in _rules(directory / name):
            if anchored or folder:
                pattern = f"/{folder}{pattern.lstrip('/') if anchored else '**/' + pattern}"
            yield negation + pattern


def around(directory: Path) -> Iterator[str]:
    """The rules that reach a directory from the rest of its repository and the user's settings."""

    asked = ("rev-parse", "--show-toplevel", "--git-path", "info/exclude")
    top, _, excludes = user_git(directory, *asked, check=False).partition("\n")
    if not excludes:
        return
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    users = user_git(directory, "config", "--path", "core.excludesFile", check=False) or default
    above = [parent for parent in reversed(directory.parents) if parent.is_relative_to(top)]
    files = [(Path(top), directory / file) for file in (users, excludes)]
    for base, file in [*files, *((parent, parent / ".gitignore") for parent in above)]:
        way = Path(os.path.relpath(directory, base)).parts
        for negation, pattern, anchored in _rules(file):
            patterns = _seen_from(way, pattern.lstrip("/")) if anchored else [pattern]
            # A rule for the whole directory would leave nothing to record.
            yield from (negation + each for each in patterns if each.strip("*/"))


def _seen_from(way: Sequence[str], pattern: str) -> Iterator[str]:
    """An anchored pattern, rewritten to apply from the folder that the names in `way` lead to."""
    first, _, rest = pattern.partition("/")
    if not way:
        yield f"/{pattern}"
    elif first == "**":
        yield from _seen_from(way[1:], pattern)
        yield from _seen_from(way, rest)
    elif fnmatchcase(way[0], first):
        yield from _seen_from(way[1:], rest)


def _rules(file: Path) -> Iterator[tuple[str, str, bool]]:
    """Each rule of an ignore file: its "!" or "", its pattern, and whether that is anchored."""
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return
    for line in re.split(r"\r?\n|\r\Z", file.read_bytes().decode("utf-8-sig", "surrogateescape")):
        pattern = re.sub(r"(?<!\\) +$", "", line).removeprefix("!")
        # macOS has files named "Icon\r". Written out plainly, that would end the line.
        pattern = re.sub(r"\r$", "[\r]", pattern)
        if pattern and not line.startswith("#"):
            yield "!" * line.startswith("!"), pattern, "/" in pattern.rstrip("/")
