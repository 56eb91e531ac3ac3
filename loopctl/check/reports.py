"""The report files that one run of a check wrote."""

import os
from pathlib import Path

from loopctl.toolchains import known_readers
from loopctl.toolchains.readers.reader import Reader


class ReportFiles:
    """Finds the reports that a check writes. Make it before the check, so old ones are known."""

    def __init__(self, directory: Path, junit: str | None) -> None:
        self._directory = directory
        self._junit = directory / junit if junit else None
        paths = [path for _, path in self._find()] + ([self._junit] if self._junit else [])
        self._before = {path: _stamp(path) for path in paths}

    def fresh(self) -> list[tuple[type[Reader], Path]]:
        return [(kind, path) for kind, path in self._find() if self._is_fresh(path)]

    def fresh_junit(self) -> Path | None:
        return self._junit if self._junit and self._is_fresh(self._junit) else None

    def _find(self) -> list[tuple[type[Reader], Path]]:
        return [
            (kind, p)
            for kind in known_readers()
            for p in sorted(kind.report_files(self._directory))
        ]

    def _is_fresh(self, path: Path) -> bool:
        return _stamp(path) not in (None, self._before.get(path))


def _stamp(path: Path) -> tuple[int, int] | None:
    if not os.path.isfile(path):
        return None
    status = path.stat()
    return status.st_ino, status.st_ctime_ns
