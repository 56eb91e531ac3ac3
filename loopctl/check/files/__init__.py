"""Which files define the check, and what they must hold when it runs. Nothing here writes."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from loopctl.check.files import config, roles, sections, shadows
from loopctl.check.files.config import ALWAYS_WATCHED
from loopctl.check.files.trail import Trail
from loopctl.errors import UsageError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

__all__ = ["ALWAYS_WATCHED", "Protection", "Setting"]

# From what a file holds now to what it must hold; None stands for no file.
Rule = Callable[[bytes | None], bytes | None]

_NAMED_ON_CARD = 6


class Setting(msgspec.Struct):
    """The parts of a loop that decide what is protected."""

    commands: list[str]
    patterns: list[str]
    spec: str | None
    loop_dir: str | None

    def applied(
        self, root: Path, files: Collection[str], original: Callable[[str], bytes | None]
    ) -> "Protection":
        loop_dir = Path(self.loop_dir) if self.loop_dir else None
        return Protection(root, self.commands, self.patterns, files, original, self.spec, loop_dir)


class Protection:
    """The `protect` setting of a run, applied to the files as they were when it began."""

    def __init__(
        self,
        root: Path,
        commands: Sequence[str],
        patterns: Sequence[str],
        files: Collection[str],
        original: Callable[[str], bytes | None],
        spec: str | None = None,
        loop_dir: Path | None = None,
    ) -> None:
        self._tree = roles.Tree(files, original)
        self._follow = partial(Trail, root.absolute(), self._tree, loop_dir=loop_dir)
        self._commands = commands
        self._spec = spec if patterns else None
        self._globs = [glob for glob in patterns if glob != "auto"]
        # Exemptions alone can only mean "auto, except these".
        self._auto = "auto" in patterns or (bool(patterns) and all(g[:1] == "!" for g in patterns))
        self._matcher = _matcher(self._globs) if self._globs else None

    @property
    def outside(self) -> list[Path]:
        """The check scripts that the commands name outside the root."""
        return self._trail.outside if self._auto else []

    def runs(self, tool: str) -> bool:
        """Whether the check is known to run this program."""
        return tool in self._trail.tools

    def always_reports(self, command: str) -> bool:
        """Whether a command plainly starts a runner that is never silent if it gets to its end."""
        trail = self._follow([command])
        return trail.is_plain and bool(trail.tools & {"pytest", "unittest", "tape"})

    def watches(self, path: str) -> bool:
        """Whether a change to this path, existing or new, might matter."""
        return self._rule(path) is not None

    def repair(self, path: str, current: bytes | None) -> bytes | None:
        """What the path must hold when the check runs: `current` itself if that is allowed."""
        rule = self._rule(path)
        required = rule(current) if rule else current
        return current if required == current else required

    def is_code(self, path: str) -> bool:
        """Whether it is protected code or configuration, not data that a test run may rewrite."""
        if path not in self._tree.files or not self.watches(path):
            return False
        if path == self._spec or (self._auto and path in self._trail.code):
            # CMake and configure write their Makefiles anew.
            return not re.search(r"(?i)generated (?:file|by|from)", self._tree.text(path)[:300])
        if re.search(r"(?:^|/)(?:_*(?:fixture|snapshot)s?_*|testdata|data|output|tmp)/", path):
            return False
        configures = self._auto and (self._is_config(path) or self._sections(path))
        return bool(configures) or path.endswith(roles.CODE_SUFFIXES)

    def describe(self) -> list[str]:
        """A few short phrases for the launch card."""
        phrases = self._describe_auto() if self._auto else []
        if self._spec and self.watches(self._spec):
            phrases.append(self._spec)
        return phrases + [f"not {g[1:]}" if g.startswith("!") else g for g in self._globs]

    def _describe_auto(self) -> list[str]:
        trail, tests = self._trail, 0
        named = [path for path in (*trail.code, *trail.data) if not self._tree.is_test(path)]
        for path in self._tree.files:
            if "tests" in trail.tools and self._tree.is_test(path):
                tests += self.watches(path)
            elif self._is_config(path) or self._sections(path):
                named.append(path)
        named = [path for path in dict.fromkeys(named) if self.watches(path)]
        named.sort(key=lambda path: (path not in trail.code, path.count("/"), path))
        phrases = [f"{tests:,} test file{'s' * (tests != 1)}"] if tests else []
        # A phrase may take a read, and a large repository has hundreds of manifests.
        shown = [phrase for path in named[: 3 * _NAMED_ON_CARD] if (phrase := self._phrase(path))]
        if len(shown) > _NAMED_ON_CARD:
            shown[_NAMED_ON_CARD:] = ["other scripts and configuration"]
        return [*phrases, *shown, *map(str, trail.outside), "any runner settings added later"]

    def _phrase(self, path: str) -> str:
        if path in self._trail.code or self._is_config(path) or not self._sections(path):
            return path
        keys = sections.present(path, self._tree.read(path) or b"", self._sections(path))
        parts = dict.fromkeys("scripts" if key[0] == "scripts" else ".".join(key) for key in keys)
        return f"{path} ({', '.join(parts)})" if parts else ""

    @cached_property
    def _trail(self) -> Trail:
        return self._follow(self._commands)

    @cached_property
    def _config_name(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, config.file_globs(self._trail.tools))))

    def _is_config(self, path: str) -> bool:
        if path.endswith(config.CARGO_CONFIG):
            return "cargo" in self._trail.tools
        return bool(self._config_name.match(path.rpartition("/")[2]))

    def _sections(self, path: str) -> list[config.Key]:
        if not path.endswith((".json", ".toml", ".cfg", ".ini")):
            return []
        by_name = config.sections(posixpath.basename(path), self._trail.tools)
        return self._trail.scripts.get(path, []) + by_name

    def _rule(self, path: str) -> Rule | None:
        def frozen(_: bytes | None) -> bytes | None:
            return self._tree.read(path)

        listed = self._matcher.check_file(path).include if self._matcher else None
        if listed is False or "__pycache__/" in path:
            return None
        if listed or path == self._spec:
            return frozen
        if not self._auto or roles.is_unwatched(path) or path in self._trail.built:
            return None
        tree, trail, name = self._tree, self._trail, posixpath.basename(path)
        exists, tests_run = path in tree.files, "tests" in trail.tools
        if name == "conftest.py" and not tests_run:
            return None
        if name == "conftest.py" and not exists:  # an empty one only marks the import root
            return lambda new: None if new and shadows.has_code(new) else new
        if path in trail.code or path in trail.data or path in trail.reserved:
            return frozen
        if self._is_config(path) or (exists and tests_run and tree.is_test(path)):
            return frozen
        if keys := self._sections(path):
            return lambda new: sections.restore(name, tree.read(path), new, keys)
        if name in config.IGNORE_FILES and config.OBEY_IGNORE_FILES & trail.tools:
            return lambda new: shadows.without_hiding(path, new, tree)
        if exists and tests_run and name in config.JVM_BUILD_FILES:
            return lambda new: new if _switches(new) == _switches(frozen(new)) else frozen(new)
        if not exists and shadows.takes_over(path, tree, trail):
            return frozen
        if not exists and tests_run and shadows.may_run_first(path, tree):
            return lambda new: None if new and shadows.runs_first(path, new, tree) else new
        return None


def _switches(build_file: bytes | None) -> list[bytes]:
    return [line.strip() for line in re.findall(config.JVM_TEST_SWITCHES, build_file or b"")]


def _matcher(globs: Sequence[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", glob) for glob in globs)
    except ValueError as error:
        raise UsageError(f"protect: {error}") from error
