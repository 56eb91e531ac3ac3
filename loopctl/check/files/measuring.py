"""Which files take a metric's measurement: its script, that script's helpers, and their data."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from loopctl.check.files import judges, roles
from loopctl.check.files.findings import CommandTrace
from loopctl.check.files.paths import MAX_SCRIPT_CHARACTERS
from loopctl.check.files.tree import OriginalTree, is_manifest
from loopctl.toolchains.record import words

_BENCHMARK_WORDS = words("bench benches benchmark benchmarks perf")
_HELPER_WORDS = _BENCHMARK_WORDS + words("measure timer timing profiler profiling workload")
_SCRIPT_WORDS = _HELPER_WORDS + words("metric score eval evaluate")
_DATA_WORDS = _BENCHMARK_WORDS + words(
    "data dataset input inputs corpus sample samples workload workloads fixture fixtures cases"
)
_TUNABLE_WORDS = words("config conf settings params parameters hyperparameters options prompt")
_ASSET_WORDS = words("templates locale locales i18n translations migrations")
_TABLES = words(".csv .tsv .jsonl .ndjson .parquet .arrow .log .fasta .fastq")
_DATA_SUFFIXES = _TABLES + words(
    ".txt .json .xml .dat .bin .npy .npz .db .sqlite .gz .bz2 .xz .zst .zip .png .jpg .wav"
)
_BUILD_WORDS = words("requirements constraints lists lock tsconfig")  # CMakeLists.txt is one
_MEASURES_SIZE = r"(?<![\w./-])(?:du|stat|wc -c)(?![\w./-])"
# With one of these in the command, the script beside it is what gets measured.
_MEASURING_PROGRAM = r"(?<![\w./-])(?:/usr/bin/)?(?:time|hyperfine|wc|du|stat|date)(?![\w./-])"
_COVERAGE = r"(?i)(?<![a-z])(?:l?cov|cover|coverage|coverprofile|c8|nyc|tarpaulin|mutmut|stryker)\b"


def _is_named(path: str, telling: tuple[str, ...]) -> bool:
    return any(word in telling for word in roles.name_words(path))


def _is_tuned(path: str) -> bool:
    """Whether it sets how the product is built or behaves."""
    name = posixpath.basename(path)
    return _is_named(path, _TUNABLE_WORDS) or _is_named(name, _BUILD_WORDS) or is_manifest(path)


class MeasuringFiles:
    """The files that take a measurement. `found` comes from following the metric's command."""

    def __init__(self, found: CommandTrace, tree: OriginalTree) -> None:
        self._found, self._tree = found, tree
        self._run = [path for path in found.scripts if path in tree.files]
        self._runs_tests = any(tool.kind in ("runner", "coverage") for tool in found.started())

    def __contains__(self, path: str) -> bool:
        if path in self.named or path.startswith(self._folders) or self._is_found(path):
            return True
        if not (self._runs_benchmarks and path.endswith(roles.CODE_SUFFIXES)):
            return False
        is_a_test = self._tree.looks_like_test(path)
        return _is_named(path if is_a_test else posixpath.dirname(path), _BENCHMARK_WORDS) or (
            is_a_test and "benchmark" in self._tree.text(path).lower()
        )

    def may_read(self, path: str) -> bool:
        """Whether it is data that the product does not own. It may search the whole project."""
        tree, (folder, name) = self._tree, posixpath.split(path)
        if not self._runs_the_product or _is_tuned(path):
            return False
        if not (path.endswith(_DATA_SUFFIXES) or self._lies_in_a_corpus(path)):
            return False
        if any(re.search(_MEASURES_SIZE, text) for text in self._found.texts):
            return False
        if path not in tree.files:  # it would be read along with its like
            alike = (x for x in tree.under(folder) if x.endswith(posixpath.splitext(name)[1]))
            return bool(folder) and self.may_read(min(alike, default=""))
        if path.endswith(_TABLES) or _is_named(path, _DATA_WORDS):
            return True
        if _is_named(folder, _ASSET_WORDS):
            return False
        stem = judges.stem_of(path)
        spelled = rf"""{re.escape(name)}|["']{re.escape(stem)}["']"""
        code = (x for x in tree.mentioning(stem) if x.endswith(roles.CODE_SUFFIXES))
        product = (x for x in code if x not in self and not tree.looks_like_test(x))
        return not any(re.search(spelled, tree.text(x)) for x in product)

    def _lies_in_a_corpus(self, path: str) -> bool:
        """Whether its folder is read by a pattern, and holds none of the code that is measured."""
        tree, (folder, _, rest) = self._tree, path.partition("/")
        if not (rest and self._program) or any(x.startswith(f"{folder}/") for x in self._program):
            return False
        # Code that the product finds by a pattern is its own plug-ins.
        readers = [*self._scripts, *([] if path.endswith(roles.CODE_SUFFIXES) else self._program)]
        return any(judges.finds_by_pattern(each, tree.text(each), path) for each in readers)

    def _is_found(self, path: str) -> bool:
        """Whether it is data that the measuring finds by a glob, a listing or a joined path."""
        if path.endswith(roles.CODE_SUFFIXES) or _is_tuned(path) or not self._runs_the_product:
            return False
        if not any(judges.finds_by_pattern(*each, path) for each in self._measuring_texts):
            return False
        folder = posixpath.dirname(path)
        if folder and any(code.startswith(f"{folder}/") for code in self._program):
            return path.endswith(_TABLES)
        if path in self._tree.files:
            return path not in self._program and self._tree.text(path)[:2] != "#!"
        return bool(folder and self._tree.under(folder))  # else it is something that gets built

    @cached_property
    def _measuring_texts(self) -> list[tuple[str, str]]:
        scripts = [(path, self._tree.text(path)) for path in self._scripts]
        return [("command.sh", self._found.texts[0]), *scripts]

    @cached_property
    def _runs_the_product(self) -> bool:
        """A script that runs none of it may be measuring the files that it reads."""
        found, texts = self._found, map(self._tree.text, self._scripts)
        if not found.runs_code or self.measures_tests:
            return False
        starts_more = any(re.search(judges.STARTS_PROGRAMS, text) for text in texts)
        runs_more = self._program or set(found.scripts) - set(self._scripts)
        return bool(runs_more or starts_more or self._runs_tests or not self._scripts)

    @cached_property
    def measures_tests(self) -> bool:
        """Whether the number is about the tests, as coverage is."""
        return any(re.search(_COVERAGE, text) for text in self._found.texts)

    @cached_property
    def named(self) -> list[str]:
        """The files, and then the folders."""
        return list(dict.fromkeys([*self._scripts, *self._data(), *sorted(self._folders)]))

    @cached_property
    def _runs_benchmarks(self) -> bool:
        """Whether the command finds its benchmarks by itself, as `cargo bench` does."""
        is_said = any(_is_named(text, _BENCHMARK_WORDS) for text in self._found.texts)
        return is_said and (self._runs_tests or not self._scripts)

    @cached_property
    def _scripts(self) -> list[str]:
        found, tree = self._found, self._tree
        is_timed_by_another = found.outside or re.search(_MEASURING_PROGRAM, found.texts[0])
        scripts = [path for path in self._run if _is_named(path, _SCRIPT_WORDS)]
        if not is_timed_by_another:  # so the first one prints the number, or passes it on
            first = self._run[:1]
            scripts += [path for path in first if not (self._runs_tests and tree.is_test(path))]
        for script in scripts:
            imported = judges.imports(script, tree.text(script), tree)
            helpers = (path for path in imported if _is_named(path, _HELPER_WORDS))
            scripts += [path for path in helpers if path not in scripts]
        return scripts

    @cached_property
    def _folders(self) -> tuple[str, ...]:
        """The folders that are locked whole, since a new file there would be read too."""
        folders = {path for path in self._mentioned if path not in self._tree.files}
        folders.update(map(posixpath.dirname, self._scripts))
        return tuple(
            f"{folder}/"
            for folder in folders
            if (
                _is_named(name := posixpath.basename(folder), _BENCHMARK_WORDS)
                and self._tree.under(folder)
            )
            or (_is_named(name, _DATA_WORDS) and self._holds_only_data(folder))
        )

    def _holds_only_data(self, folder: str) -> bool:
        files = self._tree.under(folder)
        return (
            bool(files)
            and not self._tree.has(folder, "__init__.py")
            and not any(path.startswith(f"{folder}/") for path in self._program)
        )

    @cached_property
    def _program(self) -> set[str]:
        """The project's code that the command is seen to run."""
        tree = self._tree
        imported = (judges.imports(path, tree.text(path), tree) for path in self._scripts)
        return {*self._run, *(path for paths in imported for path in paths)} - {*self._scripts}

    def _data(self) -> Iterator[str]:
        """A script that runs none of the project's code may be measuring the file that it reads."""
        of_measuring = self._mentioned_by(self._scripts)
        for path in self._mentioned:
            if path not in self._tree.files or path in self._program:
                continue
            if path.endswith(roles.CODE_SUFFIXES):
                is_data = _is_named(path, (*_BENCHMARK_WORDS, "sample", "workload", "fixture"))
            else:
                is_tuned = _is_named(path, _TUNABLE_WORDS) or self._tree.text(path)[:2] == "#!"
                is_input = bool(self._program) and path in of_measuring and not is_tuned
                is_data = is_input or _is_named(path, _DATA_WORDS)
            if is_data:
                yield path

    @cached_property
    def _mentioned(self) -> list[str]:
        return self._mentioned_by([*self._scripts, *self._run])

    def _mentioned_by(self, scripts: list[str]) -> list[str]:
        """Whatever the command and these scripts spell out that may be a path in the project."""
        if not self._found.runs_code or self.measures_tests:
            return []
        texts = [("", text) for text in self._found.texts]
        texts += [(posixpath.dirname(path), self._tree.text(path)) for path in scripts]
        paths: dict[str, None] = {}
        for folder, text in texts:
            # In a program only a string can be a path; any word of a command can.
            is_shell = text in self._found.texts
            pattern = r"[\w./-]+" if is_shell else r"""(?<=["'`}])[\w./-]+"""
            for word in re.findall(pattern, text[:MAX_SCRIPT_CHARACTERS]):
                for base in ("", folder):
                    paths[posixpath.normpath(posixpath.join(base, word.strip("/")))] = None
        return list(paths)
