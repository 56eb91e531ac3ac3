"""Keeping what checks write out of the snapshots, where it would pile up run after run."""

import os
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from loopctl import toolchains
from loopctl.workspace.git import user_git_fields
from loopctl.workspace.paths import write_whole

MAX_OUTPUT_BYTES = 256 << 10  # that one snapshot stores of what a check wrote

Stamps = dict[bytes, tuple[int, int]]  # sizes and times, by paths that need not be text


class Outputs:
    """The files that a check wrote and that snapshots leave out, until anyone else changes them."""

    def __init__(self, directory: Path, file: Path) -> None:
        self.file = file
        self._directory = directory
        try:
            self._stamps = msgspec.msgpack.decode(file.read_bytes(), type=Stamps)
        except (OSError, msgspec.DecodeError):
            self._stamps = {}

    def __contains__(self, path: str) -> bool:
        return os.fsencode(path) in self._stamps

    def unchanged(self, files: dict[str, os.stat_result]) -> set[str]:
        if not self._stamps:
            return set()
        return {p for p in files if self._stamps.get(os.fsencode(p)) == _stamp(files[p])}

    def choose(
        self, written: dict[str, os.stat_result], recorded: Collection[str], watched: Sequence[str]
    ) -> set[str]:
        """Which of the files that a check just wrote to leave out: the largest, if any.

        Code, files that git tracks and `watched` names always stay, as the verdict needs them.
        """
        total, chosen = 0, set()
        for path in sorted(written, key=lambda path: written[path].st_size):
            size = written[path].st_size
            total += 0 if path in recorded else size
            if (size if path in recorded else total) > MAX_OUTPUT_BYTES:
                language, name = toolchains.language_of(path), os.path.basename(path)
                is_watched = any(fnmatchcase(x, glob) for glob in watched for x in (path, name))
                if not (is_watched or (language and language.is_code)):
                    chosen.add(path)
        if chosen:
            chosen -= set(user_git_fields(self._directory, "ls-files", "-z", check=False))
        return chosen

    def remember(self, files: dict[str, os.stat_result]) -> None:
        stamps = {os.fsencode(path): _stamp(status) for path, status in files.items()}
        if stamps != self._stamps:
            self._stamps = stamps
            write_whole(self.file, msgspec.msgpack.encode(stamps))


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
