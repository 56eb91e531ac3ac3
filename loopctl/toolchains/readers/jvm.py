"""What Maven and Gradle have in common: modules, JUnit reports and the compiler's errors."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.junit import read_junit
from loopctl.toolchains.readers.reader import Reader

MAX_MODULE_DEPTH = 6

_NOT_MODULES = ("src", "target", "build", "node_modules")
_REPORT_FOLDERS = ("target", "surefire-reports", "build", "test-results", "test")
# A parameter's text can hold an address or a random value, which differs from run to run.
_UNSTABLE = r"(?<=\d\]) .*|@[0-9a-f]{4,}\b"


def module_folders(directory: Path, *build_files: str) -> Iterator[Path]:
    """Folders that may be modules of a build whose top is `directory` or a folder in it."""
    for top in [directory, *_subfolders(directory)]:
        if any(os.path.exists(f"{top}/{name}") for name in build_files):
            level = [top]
            for _ in range(MAX_MODULE_DEPTH):
                yield from level
                level = [folder for parent in level for folder in _subfolders(parent)]
            if top == directory:
                return


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
    return [folder / name for name in names if name[0] != "." and name not in _NOT_MODULES]


class JvmReader(Reader):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.compile_errors: set[tuple[str, str]] = set()

    def read_report(self, path: Path) -> None:
        if report := read_junit(path):
            # Two modules may have classes of one name.
            parts = path.parent.relative_to(self.directory).parts
            report.scope = "/".join(part for part in parts if part not in _REPORT_FOLDERS)
            report.tests = [(re.sub(_UNSTABLE, "", name), result) for name, result in report.tests]
            self.runs.append(report)

    def add_compile_error(self, path: str, line: int, text: str, detail: str) -> None:
        """Count a compiler error once, although Maven and Gradle both print it twice."""
        error = (f"{path}:{line}: {text}", first_error(detail))
        if error not in self.compile_errors:
            self.compile_errors.add(error)
            self.tally.add_errors(1)
            self.tally.complete = False
            self.tally.add_finding(path, line, text)
            self.tally.add_failure(error[0], error[1].strip)
