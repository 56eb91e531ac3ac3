"""What a file or a program is for, as its name and place show."""

import posixpath
import re
from collections.abc import Callable, Collection
from functools import cached_property


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = names("sh bash dash zsh ksh source .")
TASK_RUNNERS = names("make gmake just npm pnpm yarn bun tox nox rake turbo lerna nx")
_PYTHON_LINTERS = names(
    "ruff mypy pyright basedpyright ty flake8 pylint black isort pycodestyle pyflakes bandit "
    "codespell pydocstyle compileall py_compile"
)
LINTERS = _PYTHON_LINTERS | names(
    "eslint tsc vue-tsc prettier biome oxlint stylelint standard xo shellcheck shfmt yamllint "
    "markdownlint rubocop golangci-lint gofmt staticcheck clippy rustfmt pre-commit"
)
PYTHON_TOOLS = _PYTHON_LINTERS | names("pytest unittest doctest coverage tox nox nose2 pre_commit")
TEST_RUNNERS = names("pytest unittest nose2 jest vitest mocha ava tap tape jasmine rspec bats")
# Programs that run none of the project's code.
UTILITIES = names(
    "[ [[ (( test true false : echo printf cd pushd popd export set unset exit return trap shift "
    "local read wait kill sleep cat tee head tail wc sort uniq cut tr sed awk grep egrep rg find "
    "ls mkdir rm cp mv touch diff cmp git jq which command type dirname basename pwd date "
    "compgen shopt break continue realpath readlink"
)

PYTHON_SUFFIXES = (".py", ".pyc", ".so")
JS_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
CODE_SUFFIXES = (
    *JS_SUFFIXES,
    *names(".py .pyi .go .rs .rb .java .kt .scala .sh .bash .bats .c .cc .cpp .h .php .pl .t"),
    *names(".cs .swift .ex .exs .lua .vue .svelte .coffee .feature"),
)

_MAX_FOLDER_DEPTH = 100  # deeper folders take the role of this ancestor
_UNWATCHED = (
    r"(?:^|/)(?:node_modules|\.?venv|site-packages|\.tox|\.nox|\.git|__pycache__|\.\w+_cache)/"
    r"|\.o$"
)
_TEST_FOLDER = (
    r"(?:.*[-_]|unit)?tests|__(?:tests?|snapshots|fixtures|mocks)__"
    r"|test[-_]?(?:data|fixtures|examples|files|resources|assets|inputs)|test-d"
)
# Test folders beside a project's manifest, but elsewhere often product code.
_TOP_TEST_FOLDERS = names("test e2e cypress fixtures golden goldens expected")
# Test folders only if there are tests in them.
_MAYBE_TEST_FOLDERS = names("test testing spec specs e2e t testsuite features")
_MANIFESTS = names("package.json pyproject.toml setup.py Cargo.toml go.mod Gemfile pom.xml")
_TEST_NAME = (
    r"(?:test_.*|.*_tests?|tests?)\.(?:py|rb|rs|sh|c|cc|cpp|lua|exs)|conftest\.py"
    r"|(?:test[-_].*|.*[-_.]tests?|.*[._](?:spec|cy|test-d|e2e-spec)|tests?)\.[cm]?[jt]sx?"
    r"|.*(?:_test\.go|_spec\.rb|Test\.php|\.bats|\.snap|\.ambr|\.golden|\.feature|\.t)"
)
# Libraries ship modules under these names too: werkzeug/test.py, aiohttp/test_utils.py.
_DOUBTFUL_NAME = r"(?:tests?|test[-_](?:util|helper|client|case|runner|support|tool)s?)\.\w+"
_DEFINES_TEST = rb"\bdef test|\b(?:it|test|describe)\(\s*['\"`]|#\[\w*:*test"
_ASSERTS = rb"\bassert|(?:raises|expect|[eE]qual)\(|\.should\b"

_CHECK_WORDS = names(
    "check checks verify test tests runtests runtest selftest e2e smoke acceptance typecheck"
)
# These name a judge as often as they name a program that someone is writing.
_WEAK_CHECK_WORDS = names("lint ci validate grade grader judge assert gate regression gradlew mvnw")
_CHECK_FOLDERS = names("ci .ci .github check checks")
TOOL_FOLDERS = names("scripts script tools hack")
_EXPECTATION_WORDS = names("expected expect golden want wanted baseline snapshot")


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_unwatched(path: str) -> bool:
    """Whether it lies among installed dependencies, caches or object files."""
    return bool(re.search(_UNWATCHED, path))


def is_check_script(path: str, surely: bool = False) -> bool:
    """Whether a file that a check runs is the judge, rather than the program being judged."""
    *folders, name = path.split("/")
    telling = _CHECK_WORDS if surely else _CHECK_WORDS | _WEAK_CHECK_WORDS
    return bool(_words(name) & telling or _CHECK_FOLDERS.intersection(folders))


def is_expectation(path: str) -> bool:
    return bool(_words(path) & _EXPECTATION_WORDS)


def is_test_name(name: str) -> bool:
    return bool(re.fullmatch(_TEST_NAME, name))


class Tree:
    """The files as they were when the run began. Everything is worked out on demand."""

    def __init__(self, files: Collection[str], original: Callable[[str], bytes | None]) -> None:
        self._files = files
        self._original = original
        self._test_folders: dict[str, bool] = {"": False}

    @cached_property
    def files(self) -> Collection[str]:
        return set(self._files) if isinstance(self._files, list | tuple) else self._files

    def read(self, path: str) -> bytes | None:
        return self._original(path) if path in self.files else None

    def text(self, path: str) -> str:
        return (self.read(path) or b"").decode(errors="replace")

    def has(self, folder: str, name: str) -> bool:
        return posixpath.join(folder, name) in self.files

    def under(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return [path for path in self.files if path.startswith(prefix)]

    def is_project(self, folder: str) -> bool:
        return not folder or any(self.has(folder, name) for name in _MANIFESTS)

    def is_test(self, path: str) -> bool:
        """Whether an existing file is a test, or a helper, fixture or snapshot of one."""
        folder, _, name = path.rpartition("/")
        if self.is_test_folder(folder):
            return True
        if not is_test_name(name):
            return False
        if self.is_project(folder) or not re.fullmatch(_DOUBTFUL_NAME, name):
            return True
        if name == "tests.py" and self.has(folder, "models.py"):  # a Django app
            return True
        content = self.read(path) or b""
        return bool(re.search(_DEFINES_TEST, content) and re.search(_ASSERTS, content))

    def is_test_folder(self, folder: str) -> bool:
        if folder not in self._test_folders:
            folder = "/".join(folder.split("/")[:_MAX_FOLDER_DEPTH])
            parent, _, name = folder.rpartition("/")
            self._test_folders[folder] = self.is_test_folder(parent) or self._starts_tests(
                parent, name.lower(), folder
            )
        return self._test_folders[folder]

    def _starts_tests(self, parent: str, name: str, folder: str) -> bool:
        if re.fullmatch(_TEST_FOLDER, name):
            return True
        if name in _TOP_TEST_FOLDERS and self.is_project(parent):
            return True
        if name not in _MAYBE_TEST_FOLDERS:
            return False
        if name == "test" and posixpath.basename(parent) == "src":  # Maven and Gradle
            return not self.has(folder, "__init__.py") or folder in self._with_tests
        if name != "test" and not self.is_project(parent):
            return False  # numpy/testing and src/features are product code with tests nearby
        return folder in self._with_tests

    @cached_property
    def _with_tests(self) -> set[str]:
        """Each folder of doubtful name that is the nearest such folder to some test."""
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
