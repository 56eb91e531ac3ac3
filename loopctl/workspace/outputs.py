"""Keeping what checks write out of the snapshots, where it would pile up run after run."""

import os
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from loopctl import toolchains
from loopctl.workspace.git import user_git_fields
from loopctl.workspace.paths import write_whole

MAX_OUTPUT_BYTES = 256 << 10  # that one snapshot stores of what a check wrote

Files = dict[str, os.stat_result]
Stamps = dict[bytes, tuple[int, int]]  # sizes and times, by paths that need not be text


class Outputs:
    """The files that a check wrote and that snapshots leave out, until anyone else changes them."""

    def __init__(self, directory: Path, file: Path) -> None:
        self.file = file
        self._directory = directory
        self._left_out = _StampFile(file)
        self._written_once = _StampFile(file.with_suffix(".tracked"))
        self._needed: set[str] = set()
        self._of_other_runs: _StampFile | None = None

    def __iter__(self) -> Iterator[str]:
        return map(os.fsdecode, self._left_out.stamps)

    def __contains__(self, path: str) -> bool:
        return path in self._left_out

    def written_after(self, moment: float) -> set[str]:
        stamps = self._left_out.stamps
        return {os.fsdecode(path) for path, (_, time) in stamps.items() if time > moment * 1e9}

    def keep(self, paths: Collection[str]) -> None:
        """Never leave these out, whoever writes them."""
        self._needed.update(paths)

    def share(self, file: Path) -> None:
        """Learn from the loop's runs in other worktrees, and tell later ones, through this file."""
        file.parent.mkdir(exist_ok=True)
        self._of_other_runs = _StampFile(file)

    def unchanged(self, files: Files) -> set[str]:
        return self._left_out.unchanged(files) - self._needed

    def choose(self, written: Files, recorded: Collection[str], watched: Sequence[str]) -> set[str]:
        """Which of the files that a check just wrote to leave out: the largest, if any.

        `watched` names always stay, as the verdict needs them.
        """
        total, chosen = 0, set()
        for path in sorted(written, key=lambda path: written[path].st_size):
            size = written[path].st_size
            total += 0 if path in recorded else size
            if (size if path in recorded else total) > MAX_OUTPUT_BYTES:
                name = os.path.basename(path)
                is_watched = any(fnmatchcase(x, glob) for glob in watched for x in (path, name))
                if not (is_watched or path in self._needed):
                    chosen.add(path)
        return chosen - self._first_rewrites({path: written[path] for path in chosen})

    def note_edits(self, files: Files) -> None:
        """Note that something other than a check may have written these."""
        self._written_once.forget(files.keys() - self._written_once.unchanged(files))

    def remember(self, files: Files) -> None:
        self._left_out.save(_stamps(files))
        if files and self._of_other_runs:
            self._of_other_runs.save(self._left_out.stamps)

    def _first_rewrites(self, files: Files) -> set[str]:
        """Those that are code or that git tracks, unless a check wrote their last version too.

        A lock file or formatted code settles after one rewrite, and a report never does.
        """
        others = self._of_other_runs or ()
        if not (new := [x for x in files if x not in self._left_out and x not in others]):
            return set()
        tracked = set(user_git_fields(self._directory, "ls-files", "-z", check=False))
        lasting = (x for x in new if x in tracked or _is_code(x))
        first = {x: files[x] for x in lasting if x not in self._written_once}
        self._written_once.save(self._written_once.stamps | _stamps(first))
        return set(first)


class _StampFile:
    """Some files' sizes and times, kept from run to run."""

    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            self.stamps = msgspec.msgpack.decode(file.read_bytes(), type=Stamps)
        except (OSError, msgspec.DecodeError):
            self.stamps = {}

    def __contains__(self, path: str) -> bool:
        return os.fsencode(path) in self.stamps

    def unchanged(self, files: Files) -> set[str]:
        if not self.stamps:
            return set()
        return {x for x in files if self.stamps.get(os.fsencode(x)) == _stamp(files[x])}

    def forget(self, paths: Collection[str]) -> None:
        self.save({x: stamp for x, stamp in self.stamps.items() if os.fsdecode(x) not in paths})

    def save(self, stamps: Stamps) -> None:
        if stamps != self.stamps:
            self.stamps = stamps
            write_whole(self._file, msgspec.msgpack.encode(stamps))


def _is_code(path: str) -> bool:
    language = toolchains.language_of(path)
    return bool(language and language.is_code)


def _stamps(files: Files) -> Stamps:
    return {os.fsencode(path): _stamp(status) for path, status in files.items()}


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
