"""Which files define the check, and what they hold without an agent's changes. It only reads."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from loopctl.check.files import judges, roles, sections, shadows, trace
from loopctl.check.files.findings import CommandTrace
from loopctl.check.files.settings import ALWAYS_WATCHED, IGNORE_FILES, ToolSettings
from loopctl.check.files.tree import BulkAccess, OriginalTree
from loopctl.errors import UsageError
from loopctl.toolchains import is_folder_hook
from loopctl.toolchains.cmake import C
from loopctl.toolchains.make import restore_makefile
from loopctl.toolchains.record import BuildFiles, InlineTests

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

    from loopctl.check.files.delegates import Delegates
    from loopctl.check.files.measuring import MeasuringFiles

__all__ = ["ALWAYS_WATCHED", "CheckFiles", "ProtectSettings", "Role"]

Role = Literal["locked", "test", "setting", "product"]
ReadFile = Callable[[str], bytes | None]  # from a path to its content; None stands for no file

_HEADERS = (".h", ".hh", ".hpp", ".inc")
MAX_DOC_TESTS_READ = 10  # test files named like "test_docs", which may load the doctests


class _Rule(NamedTuple):
    role: Role
    restore: Callable[[bytes | None], bytes | None]
    is_shared: bool = False  # only a part of the file belongs to the check


class ProtectSettings(msgspec.Struct):
    """The parts of a loop that decide which files are the check's."""

    commands: list[str]
    patterns: list[str]
    spec: str | None
    loop_dir: str | None
    metric: str = ""  # the command that measures, if the loop has one

    def check_files(
        self,
        root: Path,
        files: Collection[str],
        read: ReadFile,
        links: Collection[str] = (),
        bulk: BulkAccess | None = None,
        ran_tests: bool = False,
    ) -> "CheckFiles":
        loop_dir = Path(self.loop_dir) if self.loop_dir else None
        rest = (self.spec, loop_dir, links, self.metric, bulk, ran_tests)
        return CheckFiles(root, self.commands, self.patterns, files, read, *rest)


class CheckFiles:
    """The `protect` setting of a run, applied to the files as they were when it began.

    `links` are those of `files` that are symbolic links; `read` gives the text of such a link.
    `ran_tests` says that the check was seen to run tests, whatever its commands seem to do.
    """

    def __init__(
        self,
        root: Path,
        commands: Sequence[str],
        patterns: Sequence[str],
        files: Collection[str],
        read: ReadFile,
        spec: str | None = None,
        loop_dir: Path | None = None,
        links: Collection[str] = (),
        metric: str = "",
        bulk: BulkAccess | None = None,
        ran_tests: bool = False,
    ) -> None:
        self._ran_tests = ran_tests
        self.tree = OriginalTree(root, files, read, links, bulk)
        self.original_paths = files
        self._root = root.absolute()
        self._loop_dir = loop_dir
        self._commands = (*commands, metric) if metric else tuple(commands)
        self._metric = metric
        self.spec = spec if patterns else None
        self.globs = [glob for glob in patterns if glob != "auto"]
        # Exemptions alone can only mean "auto, except these".
        self.is_auto = "auto" in patterns or {glob[:1] for glob in patterns} == {"!"}
        self._matcher = _matcher(self.globs) if self.globs else None
        self._followed: dict[tuple[str, ...], CommandTrace] = {}
        self._delegated_role = cache(self._find_delegated_role)

    def role(self, path: str, content: bytes | None) -> Role:
        """What an existing or new path is to the check, now that it holds `content`.

        A file of which only a part is the check's is "product" while that part is unchanged.
        """
        rule = self._rule(path, content)
        if not rule or (rule.is_shared and rule.restore(content) == content):
            return "product"
        return rule.role

    def original(self, path: str, content: bytes | None) -> bytes | None:
        """What the path holds without the changes to the check: `content` itself if none."""
        rule = self._rule(path, content)
        restored = rule.restore(content) if rule else content
        return content if restored == content else restored

    def with_tests(self, path: str, code: bytes, tests_from: bytes) -> bytes:
        """One version of a source file, with the tests that another version has inside it."""
        text = _decode(code)
        for kind in self._inline_tests_of(path) if code != tests_from else []:
            text = kind.restore(_decode(tests_from), text)
        return _encode(text)

    def is_locked(self, path: str) -> bool:
        """Whether it is the spec, takes the measurement, or is named by the user's own globs."""
        if "__pycache__/" in path:
            return False
        listed = self._listed(path)
        if listed is not None:
            return listed
        measures = self.is_auto and self.measuring and path in self.measuring
        return path == self.spec or (bool(measures) and not roles.is_installed(path))

    def may_be_input(self, path: str) -> bool:
        """Whether it is data that the loop's metric may read, though it is not locked."""
        return bool(self.measuring and self.is_judged(path) and self.measuring.may_read(path))

    @property
    def measures_tests(self) -> bool:
        """Whether the loop's metric is about the tests, as coverage is."""
        return bool(self.measuring and self.measuring.measures_tests)

    def covers(self, path: str) -> bool:
        """Whether any content could give this path a role other than "product"."""
        is_new = path not in self.tree.files
        is_named_as_test = is_new and self.found.runs_code and self.tree.looks_like_test(path)
        return self._rule(path, None) is not None or (is_named_as_test and self.is_judged(path))

    def holds_product_code(self, path: str, content: bytes | None) -> bool:
        """Whether a file is product code, even if it has tests inside."""
        rule = self._rule(path, content)
        return (not rule or rule.is_shared) and not self.is_test(path, content)

    def may_be_product(self, path: str) -> bool:
        """Whether it counts as the check's only by how it is used, which leaves room for doubt."""
        is_known = self.is_test(path) or path in self.found.expectations or self._is_setting(path)
        if is_known or path not in self.tree.files or not self._delegated_role(path):
            return False
        return self._delegates.is_in_doubt(path)

    def is_test(self, path: str, content: bytes | None = None) -> bool:
        """Whether the whole file is a test, or a helper or fixture of one, whatever the check."""
        return self.tree.is_test(path, content)

    def words_of(self, command: str) -> set[str]:
        """The names and paths in a command, and in the scripts that it goes through."""
        return set(re.findall(r"[\w./-]+", " ".join(self._follow(command).texts)))

    def runs_tests(self, command: str) -> bool:
        """Whether a command may run the project's code, and does not only lint or search it."""
        return self._follow(command).runs_code

    def lints_after_tests(self, command: str) -> bool:
        """Whether a failing test may keep a command from getting to a linter."""
        return self._follow(command).lints_after_tests

    def lints(self, command: str) -> bool:
        return bool(self._follow(command).linter_calls)

    def lints_and_tests(self, command: str) -> bool:
        return self.lints(command) and self.runs_tests(command)

    def sources_to_rebuild(self, changed: Collection[str]) -> list[str]:
        """The sources whose objects make may keep, though they depend on these files.

        It does not notice new flags, nor a header that no rule names.
        """
        if not (makefiles := self.found.makefiles):
            return []
        headers = [posixpath.basename(path) for path in changed if path.endswith(_HEADERS)]
        includers = (path for name in headers for path in self.tree.mentioning(name))
        is_same_build = (makefiles | self.found.reserved).isdisjoint(changed)
        affected = includers if is_same_build else self.tree.files
        return [path for path in affected if path.endswith(C.suffixes)]

    def count_lasting_settings(self, path: str, content: bytes) -> int:
        """How many statements of a build file set something for good, in the build folder."""
        kind = self._build_files.get(posixpath.basename(path))
        return len(re.findall(kind.lasting, _decode(content))) if kind and kind.lasting else 0

    def may_be_quiet(self, command: str) -> bool:
        """Whether an honest pass may lack the report of some test runner."""
        found = self._follow(command)
        return found.hides_report or not found.shows_report

    @property
    def outside(self) -> list[Path]:
        """The check scripts that the commands name outside the root."""
        return self.found.outside if self.is_auto else []

    def settings_above(self) -> list[Path]:
        """Where the check's runners and linters look for settings in the rest of the repository."""
        folders = [self._root, *self._root.parents]
        top = next((i for i, folder in enumerate(folders) if (folder / ".git").exists()), 0)
        names = [name for tool in self.found.started() for name in tool.inherited_settings]
        linters = (tool for tool in self.found.started() if tool.kind == "linter")
        globs = [glob for tool in linters for glob in tool.settings]
        above = folders[1 : top + 1] if self.is_auto else []
        present = (path for folder in above for glob in globs for path in folder.glob(glob))
        return [*(folder / name for folder in above for name in names), *present]

    def is_code(self, path: str) -> bool:
        """Whether it is the check's code or settings, and not data that a test run may rewrite."""
        rule = self._rule(path, None) if path in self.tree.files else None
        if not rule or (rule.is_shared and rule.role == "test"):
            return False
        if path == self.spec or (self.is_auto and path in self.found.check_scripts):
            # CMake and configure write their Makefiles anew.
            return not re.search(r"(?i)generated (?:file|by|from)", self.tree.text(path)[:300])
        if re.search(r"(?:^|/)(?:_*(?:fixture|snapshot)s?_*|testdata|data|output|tmp)/", path):
            return False
        configures = self.is_auto and (self.settings.is_whole_file(path) or self.own_sections(path))
        return bool(configures) or path.endswith(roles.CODE_SUFFIXES)

    def _follow(self, *commands: str) -> CommandTrace:
        if commands not in self._followed:
            found = trace.follow(commands, self._root, self.tree, self._loop_dir)
            if self._ran_tests and not found.runs_code:
                found.runs_code = found.runs_unknown = True
            self._followed[commands] = found
        return self._followed[commands]

    @cached_property
    def found(self) -> CommandTrace:
        """What following all of the commands has found."""
        return self._follow(*self._commands)

    @cached_property
    def measuring(self) -> "MeasuringFiles | None":
        if not self._metric:
            return None
        from loopctl.check.files.measuring import MeasuringFiles

        return MeasuringFiles(self._follow(self._metric), self.tree)

    @cached_property
    def settings(self) -> ToolSettings:
        return ToolSettings(self.found.with_settings())

    @cached_property
    def _build_files(self) -> dict[str, BuildFiles]:
        kinds = [tool.build_files for tool in self.found.likely() if tool.build_files]
        return {name: kind for kind in kinds for name in kind.names}

    @cached_property
    def _inline_tests(self) -> list[InlineTests]:
        """The kinds of tests inside source files that the check runs."""
        found = self.found
        likely = found.likely()
        kinds = [
            kind
            for tool in found.with_settings()
            for kind in tool.inline_tests
            if tool in likely or kind.enabled_by or kind.named_only
        ]
        return [kind for kind in kinds if not kind.enabled_by or self._says(kind.enabled_by)]

    def _says(self, pattern: str) -> bool:
        """Whether the check's commands, its scripts or its runners' settings have this pattern."""
        found, tree = self.found, self.tree
        runners = [tool for tool in found.with_settings() if tool.kind == "runner"]
        names = {name for tool in runners for name in (*tool.inherited_settings, *tool.sections)}
        paths = [posixpath.join(folder, name) for folder in found.import_folders for name in names]
        loaders = (
            p for p in tree.files if "doc" in p.rpartition("/")[2] and tree.looks_like_test(p)
        )
        paths += [*found.scripts, *sorted(loaders)[:MAX_DOC_TESTS_READ]]
        return any(re.search(pattern, text) for text in (*found.texts, *map(tree.text, paths)))

    def own_sections(self, path: str) -> list[sections.Key]:
        """The parts of a shared file, such as pyproject.toml, that are the check's."""
        return self.found.package_scripts.get(path, []) + self.settings.sections(path)

    def _listed(self, path: str) -> bool | None:
        """Whether the user's globs lock this path or exempt it. None if no glob matches."""
        return self._matcher.check_file(path).include if self._matcher else None

    def is_judged(self, path: str) -> bool:
        """Whether `protect: auto` applies to this path."""
        is_built = roles.is_installed(path) or path in self.found.built
        return self.is_auto and self._listed(path) is None and not is_built

    def _rule(self, path: str, content: bytes | None) -> _Rule | None:
        def as_it_was(_: bytes | None) -> bytes | None:
            return self.tree.read(path)

        if self.is_locked(path):
            return _Rule("locked", as_it_was)
        if not self.is_auto or not self.is_judged(path):
            return None
        tree, found, name = self.tree, self.found, posixpath.basename(path)
        exists, is_test = path in tree.files, found.runs_code and tree.is_test(path, content)
        role: Role = "test" if is_test else "setting"
        paths = [path, *tree.aliases(path)]
        if exists and (path in found.makefiles or name in self._build_files):
            return _Rule(role, lambda new: self._with_build_changes(path, new))
        if any(map(self._is_setting, paths)):
            return _Rule("setting", as_it_was)
        if not exists and shadows.takes_over(path, tree, found):
            return _Rule("setting", as_it_was)
        if is_test and not exists and (name == "__init__.py" or is_folder_hook(path)):
            # An empty one only marks a package, or the root of imports.
            return _Rule("test", lambda new: None if new and shadows.has_code(new) else new)
        if is_test or any(alias in found.expectations for alias in paths):
            return _Rule("test", as_it_was)
        if exists and not self.own_sections(path) and (delegated := self._delegated_role(path)):
            return _Rule(delegated, as_it_was)
        return self._shared_rule(path)

    def _find_delegated_role(self, path: str) -> Role | None:
        """The role of a file to which the check's scripts or tests leave some of the judging."""
        is_open = self.found.runs_code and judges.may_serve_the_check(path, self.tree, self.found)
        return self._delegates.role(path) if is_open else None

    @cached_property
    def _delegates(self) -> "Delegates":
        from loopctl.check.files.delegates import Delegates

        return Delegates(self.found, self.tree)

    def _is_setting(self, path: str) -> bool:
        found = self.found
        if path in found.check_scripts:
            return not (found.runs_code and self.tree.is_test(path))
        return path in found.reserved or self.settings.is_whole_file(path)

    def _shared_rule(self, path: str) -> _Rule | None:
        """The rule for a file of which only a part, or only some content, is the check's."""
        tree, found, name = self.tree, self.found, posixpath.basename(path)
        if keys := self.own_sections(path):
            return _Rule(
                "setting", lambda new: sections.restore(name, tree.read(path), new, keys), True
            )
        if name in IGNORE_FILES and any(tool.obeys_ignore_files for tool in found.started()):
            return _Rule("setting", lambda new: shadows.without_hiding(path, new, tree), True)
        if path not in tree.files:
            if sign := shadows.plugin_sign(path, tree, found):
                return _Rule("setting", lambda new: None if sign in (new or b"") else new, True)
            return None
        if self._inline_tests_of(path):
            return _Rule("test", lambda new: self._with_original_tests(path, new), True)
        return None

    def _inline_tests_of(self, path: str) -> list[InlineTests]:
        is_named = path in self.found.scripts
        kinds = (kind for kind in self._inline_tests if is_named or not kind.named_only)
        return [kind for kind in kinds if path.endswith(kind.suffixes)]

    def _with_build_changes(self, path: str, content: bytes | None) -> bytes | None:
        original = self.tree.read(path)
        if content is None or original is None or content == original:
            return original
        kind = self._build_files.get(posixpath.basename(path))
        restore = kind.restore if kind else restore_makefile

        def is_test(named: str) -> bool:
            relative = posixpath.normpath(posixpath.join(posixpath.dirname(path), named))
            return self.tree.looks_like_test(relative)

        return _encode(restore(_decode(original), _decode(content), is_test))

    def _with_original_tests(self, path: str, content: bytes | None) -> bytes | None:
        original = self.tree.read(path) or b""
        if content is None:  # the tests of a deleted file cannot run without the rest of it
            return original if self.with_tests(path, b"", original) else None
        return self.with_tests(path, content, original)


def _decode(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _matcher(globs: Sequence[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", glob) for glob in globs)
    except ValueError as error:
        raise UsageError(f"protect: {error}") from error
