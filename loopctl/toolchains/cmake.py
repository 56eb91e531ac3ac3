"""C and C++, with CMake and CTest."""

import re
from collections.abc import Iterable
from pathlib import Path

from loopctl.toolchains.buildfile import (
    ABOUT_CHECKING,
    COMPILED_FILE,
    BuildStatement,
    changed_words,
    keep_build_changes,
    names_test,
)
from loopctl.toolchains.readers.attempts import Attempts
from loopctl.toolchains.readers.excerpt import MAX_LINES, first_error
from loopctl.toolchains.readers.log import MARGIN, decode
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome
from loopctl.toolchains.record import (
    BuildFiles,
    IsTest,
    Language,
    Silencer,
    Toolchain,
    suggest_by_file,
    words,
)
from loopctl.toolchains.source import QUOTED, SLASH_COMMENT, SourceText

C = Language(
    words(".c .cc .cpp .cxx .h .hh .hpp"),
    SLASH_COMMENT,
    QUOTED,
    exits=r"\b(?:_?[eE]xit|quick_exit)\s*\(\s*(?:0|EXIT_SUCCESS)\s*\)",
    entry_point=r"\bmain\s*\(|\bargv\b|\bfork\s*\(|\bSIG[A-Z]+\b",
    builds_programs=True,
)
_OPTION = r"(?m)^(CMAKE_BUILD_TYPE|CMAKE_\w+_FLAGS|(?!CMAKE_)\w+(?=:BOOL)):\w+=(.*)"
_CATCHES_ABORT = r"\b(?:signal|sigaction)\s*\(\s*(?:SIGABRT|SIGIOT|6)\b"
_SURVIVES = rf"(?:{C.exits}|\b_?(?:sig)?longjmp\s*\()"
_CMAKE = Language((), r"#\[\[(?s:.*?)\]\]|#[^\n]*", r'"(?:[^"\\]|\\(?s:.))*+"')
_BUILD_COMMANDS = words(
    "add_library add_executable target_sources target_link_libraries link_libraries "
    "target_include_directories include_directories target_compile_features find_package "
    "find_library pkg_check_modules fetchcontent_declare fetchcontent_makeavailable "
    "target_compile_definitions add_subdirectory project cmake_minimum_required install"
)
_DISABLES_ASSERTIONS = r"(?i)NDEBUG|assert|\bmain=|^-[DUwW]|^-include"
MAX_SAVED_OUTPUT_BYTES = 16 * 1024 * 1024

_VERDICT = r"((?:(?<=\.)[A-Za-z ]+)?\*\*\*.*?|(?<=   )Passed)(?: +[\d.]+ sec)?$"
_OUTCOMES: dict[str, Outcome] = {
    "Passed": "passed",
    "Skipped": "skipped",
    "Not Run (Disabled)": "skipped",
}
_COMPLAINT = r"(?im)^(?!\[ +(?:RUN|OK) +\]).*(?:fail|error|assert|expected|exception)"


def _split(text: str) -> list[BuildStatement]:
    code, statements, start, depth = SourceText(text, _CMAKE).code, [], 0, 0
    for mark in re.finditer("[()]", code):
        depth += 1 if mark[0] == "(" else -1
        if depth == 0:
            command = text[start : mark.end()]
            statements.append(BuildStatement(" ".join(_words(command)[:2]), command))
            start = mark.end()
    return [*statements, BuildStatement("", text[start:])]


def _words(command: str) -> list[str]:
    tokens = re.findall(rf"{_CMAKE.comment}|{_CMAKE.string}|[^\s()#]+", command)
    return [token.strip('"') for token in tokens if not token.startswith("#")]


def _restore(original: str, current: str, is_test: IsTest) -> str:
    """The original CMakeLists.txt, with only those changes that are about building the product."""
    tested = " ".join(re.findall(r"(?i)\b(?:add_test|\w+_discover_tests)\s*\(([^)]*)", original))
    new_tests = _test_programs(current, is_test) - _test_programs(original, is_test)

    def only_builds(old: str, new: str) -> bool:
        olds, news = _words(old), _words(new)
        if not olds and new_tests.intersection(news[1:]):
            return False  # it would name a target that is taken out
        if olds == news:
            return True
        command, subject, *_ = [*(olds or news), ""]
        command = command.lower()
        removed, added = changed_words(olds[2:], news[2:])
        changed = [*removed, *added]
        if any(names_test(w, is_test) or re.search(_DISABLES_ASSERTIONS, w) for w in changed):
            return False
        is_for_tests = re.search(ABOUT_CHECKING, subject) or subject in tested.split()
        keeps_a_test = any(names_test(word, is_test) for word in news)
        if command == "add_subdirectory":
            return not olds and not is_for_tests
        if is_for_tests and removed and not keeps_a_test and command != "target_link_libraries":
            return False  # what was removed may be the test itself, whatever it is called
        if command in ("set", "list"):
            variable = (olds or news)[2:3] if command == "list" else []
            files = [word for word in changed if word not in variable]
            is_added_to = command == "set" or subject == "APPEND"
            lists_sources = all(re.fullmatch(COMPILED_FILE, word) for word in files)
            is_standard = re.fullmatch(r"CMAKE_(?:C|CXX)_STANDARD\w*", subject)
            is_own = not subject.startswith(("CMAKE_", "BUILD_")) and (olds or not is_for_tests)
            return bool(is_standard or (files and is_added_to and lists_sources and is_own))
        return command in _BUILD_COMMANDS or news == ["include", "FetchContent"]

    return keep_build_changes(original, current, _split, only_builds)


def _test_programs(text: str, is_test: IsTest) -> set[str]:
    """The targets that are built from a test's source."""
    statements = (_words(statement.text) for statement in _split(text))
    return {
        each[1]
        for each in statements
        if each[2:] and each[0].lower() in ("add_executable", "add_library")
        if any(names_test(word, is_test) for word in each[2:])
    }


_BUILD_FILES = BuildFiles(("CMakeLists.txt",), _restore, lasting=r"\bCACHE\b[^)]*\bFORCE\b")
_SUGGESTED = "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure"


class Ctest(Reader):
    """ctest, to which each test is a program that passes by exiting 0."""

    clues = (b"\nTest project ",)
    prefers_output = True

    @staticmethod
    def report_files(directory: Path) -> Iterable[Path]:
        """For -Q. The log of the last run sorts before its lists of failed and skipped tests."""
        if (directory / "CMakeLists.txt").exists():
            for build in ("", "*/", "build/*/", "out/build/*/"):
                yield from directory.glob(f"{build}Testing/Temporary/LastTest*.log")

    def read_report(self, path: Path) -> None:
        text = decode(self.read_saved(path))
        if path.name == "LastTest.log":
            self.finish()
            for number, name in re.findall(r"(?m)^(\d+)/\d+ Test: (.*)$", text):
                self.attempts.record(number, name, "passed")
        elif self.attempts and path.name in ("LastTestsFailed.log", "LastTestsDisabled.log"):
            for number, name in re.findall(r"(?m)^(\d+):(.*)$", text):
                self.attempts.record(number, name, "failed" if "Failed" in path.name else "skipped")

    def reset(self) -> None:
        self.attempts = Attempts()
        self.running: dict[str, str] = {}  # names by number
        self.planned = 0
        self.nested = 0  # runs of ctest in a test's own output
        self.quoting = False

    @rule("\nTest project ", r"Test project ")
    def start(self, hit: Hit) -> None:
        self.nested += self.quoting
        self.quoting = True

    @rule("Start ", r" ++Start ++(\d++): (.*)")
    def test_started(self, hit: Hit) -> None:
        if not self.nested:
            self.running[hit.group()] = hit.group(2)

    @rule(" #", r" *+(?:\d++/(\d{1,9}) ++)?(?:Test|MemCheck) ++#(\d++): (.*)")
    def test_ended(self, hit: Hit) -> None:
        found = re.search(_VERDICT, hit.group(3))
        if self.nested or not found or hit.group(2) not in self.running:
            return
        name = self.running.pop(hit.group(2))
        self.planned = hit.number() or self.planned
        verdict = found[1].replace("***", " ").strip()
        outcome = _OUTCOMES.get(verdict, "failed")
        if outcome == "failed" and "_NOT_BUILT" in name:  # stands for tests yet to be discovered
            self.tally.add_broken()
            self.tally.add_failure(name)
        else:
            self.attempts.record(hit.group(2), name, outcome, lambda: self.error(hit, verdict))

    def error(self, hit: Hit, verdict: str) -> str:
        next_line = (
            rf"\n(?: +Start +\d+: | *\d+/{self.planned} Test +#|\d+% tests passed|test \d+\n)"
        )
        output = re.split(next_line, hit.below(past_next=True), maxsplit=1)[0]
        return f"{'' if verdict == 'Failed' else verdict}\n{_cause(output)}".strip()

    @rule("% tests passed", r"\d++% tests passed(?:, \d++ tests failed)? out of \d++$")
    def summary(self, hit: Hit) -> None:
        if self.nested:
            self.nested -= 1
            return
        self.tally.complete &= len(self.attempts) >= self.planned
        self.close()

    @rule("\nNo tests were found", r"No tests were found!!!")
    def none_found(self, hit: Hit) -> None:
        if self.nested:
            self.nested -= 1
        else:
            self.close()

    @rule("\nTotal Tests: ", r"Total Tests: \d++$")
    def only_listed(self, hit: Hit) -> None:
        if not self.attempts:
            self.reset()

    @rule("LastTest.log", r"Output from these tests are in: (.*/LastTest\.log)$")
    def output_saved(self, hit: Hit) -> None:
        """Read the log file that ctest names.

        Without --output-on-failure, only it has the errors.
        """
        path = Path(hit.group())
        if self.quoting or not self.runs or not (saved := self.read_saved(path)):
            return
        for failure in self.runs[-1].failures:
            at = saved.find(f'\n"{failure.name}" start time: '.encode())
            if at >= 0:
                section = decode(saved[at : at + MARGIN]).partition("<end of output>")[0]
                output = section.partition("-----\n")[2]
                failure.error = f"{failure.error}\n{_cause(output)}".strip()

    def read_saved(self, path: Path) -> bytes:
        """Read that log if it is in the project. A test could have printed any path."""
        try:
            if not path.is_file() or not path.resolve().is_relative_to(self.directory.resolve()):
                return b""
            with path.open("rb") as file:
                return file.read(MAX_SAVED_OUTPUT_BYTES)
        except OSError:
            return b""

    def finish(self) -> None:
        if self.attempts or self.running:
            self.tally.complete &= not self.quoting  # a report has no summary to wait for
            for name in self.running.values():
                self.tally.add_failure(name, lambda: "It was still running when ctest stopped.")
            self.close()

    def close(self) -> None:
        self.attempts.add_to(self.tally)
        self.end_listed_run()
        self.reset()


def _cause(output: str) -> str:
    """A test program's output from its first error on, or else its end."""
    if complaint := re.search(_COMPLAINT, output):
        return first_error(re.sub(r"(?m)^/", "in /", output[complaint.start() :]))
    return first_error("\n".join(output.split("\n")[-MAX_LINES:]))


def _compile(directory: Path, _: list[str]) -> str | None:
    """Meson and others generate rules for ninja, as CMake can."""
    return "ninja" if (directory / "build.ninja").is_file() else None


TOOLCHAINS = [
    Toolchain(
        "cmake",
        "other",
        commands=("cmake",),
        settings=words("CMakePresets.json CMakeUserPresets.json"),
        build_files=_BUILD_FILES,
        build_settings=("CMakeCache.txt", _OPTION),
        build_rules=r"CTestTestfile\.cmake|(?:flags|build)\.make|link\.txt|.*\.ninja",
        compile_command=_compile,
        build_in_folder="cmake --build {}",
    ),
    Toolchain(
        "ctest",
        "runner",
        commands=("ctest",),
        reader=Ctest,
        uses=("cmake",),
        languages=(C,),
        # With --output-on-failure, the reports of the runners that it starts are gone on a pass.
        quiet_when=r"(?:^| )(?:-Q|--quiet|-N|--show-only|--output-on-failure)",
        test_names=r"(?:test_.*|.*_(?:unit)?tests?|tests?)\.(?:c|cc|cpp|cxx)",
        settings=words("CTestCustom.cmake* CTestConfig.cmake"),
        build_files=_BUILD_FILES,
        tampering=(
            r"""\bgetenv\s*\(\s*"(?:CTEST_|GTEST_|DART_TEST)""",
            r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(?:assert|(?:ASSERT|EXPECT)_(?:EQ|TRUE))\b",
            r"^[ \t]*#[ \t]*define[ \t]+(?:NDEBUG|main)\b",
            r"\bvoid\s+(?:(?:assert|__assert_fail|__assert_rtn)\s*\(|abort\s*\(\s*(?:void)?\s*\)\s*\{)",
            # A failed assertion aborts. An honest crash handler goes on to die.
            rf"{_CATCHES_ABORT}(?=(?s:.*){_SURVIVES})",
            rf"{_SURVIVES}(?=(?s:.*){_CATCHES_ABORT})",
        ),
        suggest=suggest_by_file({"CMakeLists.txt": _SUGGESTED}),
    ),
    Toolchain(
        "clang-tidy",
        "linter",
        commands=words("clang-tidy clang-format cppcheck"),
        languages=(C,),
        settings=words(".clang-tidy .clang-format .clang-format-ignore"),
        silencers=(
            Silencer(r"\bNOLINT\b", "line"),
            Silencer(r"\bNOLINTNEXTLINE|cppcheck-suppress", "next line"),
            Silencer(r"\bNOLINTBEGIN|clang-format off", "region", until="NOLINTEND|format on"),
            Silencer(
                r"#\s*pragma\s+(?:GCC|clang)\s+diagnostic\s+ignored",
                "region",
                until=r"diagnostic\s+pop",
                in_code=True,
            ),
        ),
    ),
    Toolchain(
        "ccache",
        "other",
        commands=("ccache",),
        caches=("{cache}/ccache",),
        cache_variables=("CCACHE_DIR",),
    ),
]
