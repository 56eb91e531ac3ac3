"""The project's files as they were when the run began, and which of them are tests."""

import posixpath
import re
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from loopctl import toolchains
from loopctl.check.files import roles
from loopctl.check.files.paths import MAX_LINKS_FOLLOWED, located
from loopctl.toolchains import gradle, maven
from loopctl.toolchains.record import words
from loopctl.workspace.paths import parents

MAX_FOLDER_DEPTH = 100  # deeper folders take the role of this ancestor

_TEST_FOLDER = (
    r"(?:.*[-_]|unit)?tests|__(?:tests?|snapshots|fixtures|mocks)__|.*-snapshots"
    r"|test[-_]?(?:data|fixtures|examples|files|resources|assets|inputs)|test-d"
)
# Test folders beside a project's manifest, but elsewhere often product code.
_TOP_TEST_FOLDERS = words("test e2e cypress fixtures golden goldens expected")
# Test folders only if there are tests in them.
_MAYBE_TEST_FOLDERS = words("test testing spec specs e2e t testsuite features")
_MANIFESTS = [name for tool in toolchains.known() for name in tool.manifests]
_TEST_NAME = "|".join(tool.test_names for tool in toolchains.known() if tool.test_names)
# Libraries ship modules under these names too: werkzeug/test.py, aiohttp/test_utils.py.
_DOUBTFUL_NAME = r"(?:tests?|test[-_](?:util|helper|client|case|runner|support|tool)s?)\.\w+"
_DEFINES_TEST = rb"\bdef test|\b(?:it|test|describe)\(\s*['\"`]|#\[\w*:*test|\bTEST(?:_\w+)?\("
_ASSERTS = rb"\bassert|(?:raises|expect|[eE]qual)\(|\.should\b|\b(?:ASSERT|EXPECT)_"
_ANY_SIGN_OF_TESTS = rb"(?i)\b(?:def|class) \w*test|assert|pytest|unittest|import .*test|exit\b"


class BulkAccess(NamedTuple):
    """Quicker ways through many of the originals than to read them one by one."""

    search: Callable[[str], Collection[str]]  # from a word to the files that may have it
    read_ahead: Callable[[Collection[str]], None]


def is_test_name(name: str) -> bool:
    return bool(re.fullmatch(_TEST_NAME, name))


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _MANIFESTS


def holds_tests(content: bytes) -> bool:
    return bool(re.search(_DEFINES_TEST, content) and re.search(_ASSERTS, content))


class OriginalTree:
    """Everything is worked out on demand. Reading a link gives the text of the link."""

    def __init__(
        self,
        root: Path,
        files: Collection[str],
        read: Callable[[str], bytes | None],
        links: Collection[str],
        bulk: BulkAccess | None = None,
    ) -> None:
        self._bulk = bulk
        self._root = root.absolute()
        self._files = files
        self._read = read
        self._links = frozenset(links)
        self._test_folders: dict[str, bool] = {"": False}

    @cached_property
    def files(self) -> Collection[str]:
        return set(self._files) if isinstance(self._files, list | tuple) else self._files

    def read(self, path: str) -> bytes | None:
        return self._read(path) if path in self.files else None

    def text(self, path: str) -> str:
        """What a program that opens the path would read."""
        return (self.read(self.resolve(path)) or b"").decode(errors="replace")

    def mentioning(self, word: str) -> list[str]:
        """The files that may have this word in them."""
        if self._bulk:
            return list(self._bulk.search(word))
        return [path for path in self.files if word in self.text(path)]

    def texts(self, paths: Collection[str]) -> dict[str, str]:
        if self._bulk:
            self._bulk.read_ahead(paths)
        return {path: self.text(path) for path in paths}

    def resolve(self, path: str) -> str:
        """Where a path leads, through any links on the way."""
        for _ in range(MAX_LINKS_FOLLOWED if self._links else 0):
            link = next((way for way in _prefixes(path) if way in self._links), None)
            if link is None:
                break
            target = (self.read(link) or b"").decode(errors="surrogateescape")
            path = posixpath.normpath(
                posixpath.join(posixpath.dirname(link), target) + path.removeprefix(link)
            )
            if path.startswith(("/", "../")):  # it may lead back in
                path = located(self._root, path)
        return path

    def aliases(self, path: str) -> list[str]:
        """The other paths that lead to this one, through a link to it or to a folder above it."""
        ways = _prefixes(path) if self._links else []
        links = ((link, way) for way in ways for link in self._links_by_target.get(way, []))
        return [link + path.removeprefix(way) for link, way in links]

    @cached_property
    def _links_by_target(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for link in self._links:
            if not link.startswith(f"{(target := self.resolve(link))}/"):
                found.setdefault(target, []).append(link)
        return found

    def has(self, folder: str, name: str) -> bool:
        return posixpath.join(folder, name) in self.files

    def under(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return [path for path in self.files if path.startswith(prefix)]

    def is_project(self, folder: str) -> bool:
        return not folder or any(self.has(folder, name) for name in _MANIFESTS)

    def looks_like_test(self, path: str) -> bool:
        """What name and place suggest, with no file read."""
        folder, _, name = path.rpartition("/")
        return self.is_test_folder(folder) or is_test_name(name)

    def is_test(self, path: str, new_content: bytes | None = None) -> bool:
        """Whether a file is a test, or a helper, fixture or snapshot of one.

        An existing file is judged by what it held at the start, a new one by `new_content`.
        """
        return self._is_test_itself(path, new_content) or any(
            self._is_linked_as_test(path, alias) for alias in self.aliases(path)
        )

    def _is_test_itself(self, path: str, new_content: bytes | None) -> bool:
        folder, _, name = path.rpartition("/")
        if self.is_test_folder(folder) or (path in self._links and self.is_test_folder(path)):
            return True
        if not is_test_name(name):
            return False
        if self.is_project(folder) or path in self._links:
            return True
        if re.fullmatch(_DOUBTFUL_NAME, name):
            is_a_django_app = name == "tests.py" and self.has(folder, "models.py")
            return is_a_django_app or holds_tests(self.read(path) or new_content or b"")
        if name.endswith("_test.py") and (content := self.read(path)):  # ab_test.py, t_test.py
            is_a_library = re.search(rb"(?m)^(?:def|class) ", content)
            return not is_a_library or bool(re.search(_ANY_SIGN_OF_TESTS, content))
        return True

    def _is_linked_as_test(self, path: str, alias: str) -> bool:
        """Whether a file is a test because a test folder links to it. A link alone is no proof."""
        if not self.looks_like_test(alias):
            return False
        link = next(way for way in _prefixes(alias) if way in self._links)
        if not self.is_test_folder(posixpath.dirname(link)):
            return True
        content = self.read(path) or b""
        if is_test_name(posixpath.basename(alias)) or holds_tests(content):
            return True
        return not (path.endswith(roles.CODE_SUFFIXES) or content.startswith(b"#!"))

    def is_test_folder(self, folder: str) -> bool:
        if folder not in self._test_folders:
            folder = "/".join(folder.split("/")[:MAX_FOLDER_DEPTH])
            parent, _, name = folder.rpartition("/")
            self._test_folders[folder] = self.is_test_folder(parent) or self._starts_tests(
                parent, name.lower(), folder
            )
        return self._test_folders[folder]

    def _starts_tests(self, parent: str, name: str, folder: str) -> bool:
        if re.fullmatch(_TEST_FOLDER, name):
            return True
        is_a_source_set = re.fullmatch(r"it|\w+test|testfixtures", name) and self._is_jvm_src(
            parent
        )
        if is_a_source_set and name != "latest":
            return True
        if name in _TOP_TEST_FOLDERS and self.is_project(parent):
            return True
        if name not in _MAYBE_TEST_FOLDERS:
            return False
        if name == "test" and posixpath.basename(parent) == "src":  # Maven and Gradle
            return not self.has(folder, "__init__.py") or folder in self._folders_with_tests
        if name != "test" and not self.is_project(parent):
            return False  # numpy/testing and src/features are product code with tests nearby
        return folder in self._folders_with_tests

    def _is_jvm_src(self, folder: str) -> bool:
        project, _, name = folder.rpartition("/")
        builds = (*maven.BUILD_FILES, *gradle.BUILD_FILES)
        return name == "src" and any(self.has(project, build) for build in builds)

    @cached_property
    def _folders_with_tests(self) -> set[str]:
        """Each folder of doubtful name that has a test in it, and no surer folder in between."""
        found = set()
        for path in self.files:
            folder, _, name = path.rpartition("/")
            telling = "est" in name or "pec" in name or name.endswith((".t", ".feature", ".bats"))
            if telling and (is_test_name(name) or name.endswith("Spec.js")):
                if re.fullmatch(_DOUBTFUL_NAME, name):
                    continue
                while folder and (last := posixpath.basename(folder)) not in ("tests", "__tests__"):
                    if last in _MAYBE_TEST_FOLDERS and (last != "features" or ".feature" in name):
                        found.add(folder)
                    folder = posixpath.dirname(folder)
        return found


def _prefixes(path: str) -> list[str]:
    """The folders on the way to a path, and the path itself."""
    return [*parents(path), path]
