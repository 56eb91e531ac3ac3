"""Having a check's test runners record their runs, whatever becomes of their output."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from loopctl.check.files import trace
from loopctl.check.files.findings import CommandTrace
from loopctl.check.files.tree import OriginalTree
from loopctl.process.command import create
from loopctl.process.secrets import follow_env_files, mask
from loopctl.toolchains import known_readers
from loopctl.toolchains.readers.record import Record, read_record
from loopctl.toolchains.readers.recorders import FOLDER_VARIABLE

MAX_RECORDS = 2000
MAX_RECORD_BYTES = 64 << 20
MAX_SCRIPT_BYTES = 256 << 10
_USUAL_SCRIPTS = ("Makefile", "makefile", "GNUmakefile", "justfile", "package.json", "tox.ini")


class RecordFolder:
    """A folder for the records of one run of a check, which lasts until the `with` block ends."""

    def __init__(
        self, scratch: Path, directory: Path, command: str, loop_dir: str | None = None
    ) -> None:
        scratch.mkdir(mode=0o700, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="records-", dir=scratch))
        self._directory = directory
        self._command = command
        self._loop_dir = Path(loop_dir) if loop_dir else None
        self._texts: dict[str, str] = {}

    def __enter__(self) -> "RecordFolder":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables to add to `environ` so that the check's runners record their runs."""
        variables = {FOLDER_VARIABLE: str(self.folder)}
        for kind in known_readers():
            variables |= kind.recorder_env(self.folder, environ, self)
        return variables

    def read(self) -> list[Record]:
        records = []
        if paths := sorted(self.folder.glob("*.record"))[:MAX_RECORDS]:
            follow_env_files(everywhere=True)  # a check that printed nothing has not done so
        for path in paths:
            output = path.with_suffix(".output")
            text = _text(path, MAX_RECORD_BYTES) if _is_plain_file(path) else ""
            text = mask(text, for_verdict=True)
            if has_output := _is_plain_file(output):
                masked = mask(_text(output, MAX_RECORD_BYTES), for_verdict=True)
                with create(output) as file:
                    file.write(masked.encode())
            records.append(read_record(text, self._directory, output if has_output else None))
        return records

    def text_of(self, path: str) -> str:
        """The start of a file in the work directory, or nothing."""
        if path not in self._texts:
            self._texts[path] = _text(os.path.join(self._directory, path), MAX_SCRIPT_BYTES)
        return self._texts[path]

    def starts(self, toolchain: str) -> bool:
        return toolchain in self.trace.tools

    def runs_unknown_tests(self) -> bool:
        return self.trace.runs_unknown and all(t.kind != "runner" for t in self.trace.started())

    def shows_output_of(self, toolchain: str) -> bool:
        """Whether the check starts this runner, and sends what it prints straight to the log."""
        return self.starts(toolchain) and not self.trace.hides_report

    def looks_beside(self, program: str) -> bool:
        texts = [*self._scripts, *self.trace.texts]
        locates = rf"(?i)\b(?:which|command -v|type -p) \W*{program}\b"
        goes_on = r"\b(?:dirname|readlink|realpath)\b|\$\(dir |%/|\)fmt\b"
        return any(re.search(locates, text) and re.search(goes_on, text) for text in texts)

    def mentions(self, name: str) -> bool:
        """Whether the check may act differently once this variable is set: `${NAME:-src}`, say."""
        scripts = [text for text in self._scripts if name in text or "permission" in text]
        reads = rf"\$[({{]?{name}\b|\b{name}\s*[?+]=|def {name}\b|--(?:experimental-)?permission\b"
        # Programs that load a .env file leave a variable that is already set as it is.
        return name in self.text_of(".env") or any(re.search(reads, text) for text in scripts)

    @cached_property
    def trace(self) -> CommandTrace:
        root = self._directory
        tree = OriginalTree(root, _FilesOnDisk(root), lambda path: self.text_of(path).encode(), ())
        return trace.follow([self._command], root, tree, self._loop_dir)

    @cached_property
    def _scripts(self) -> list[str]:
        """The command, and the files that it names or probably goes through."""
        named = dict.fromkeys([*re.findall(r"[\w./-]+", self._command)[:200], *_USUAL_SCRIPTS])
        return [self._command, *map(self.text_of, named)]


class _FilesOnDisk(Collection[str]):
    """A set of files that looks each path up on disk. It lists none, as that would be too slow."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def __contains__(self, path: object) -> bool:
        return os.path.isfile(f"{self._root}/{path}")

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink()


def _text(path: str | Path, limit: int) -> str:
    """The start of a file, or nothing if it is no regular file that can be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return file.read(min(limit, os.path.getsize(path))).decode(errors="replace")
