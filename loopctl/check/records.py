"""Having a check's test runners record their runs, whatever becomes of their output."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from loopctl.process.command import create
from loopctl.process.secrets import mask
from loopctl.toolchains import known_readers
from loopctl.toolchains.readers.record import Record, read_record
from loopctl.toolchains.readers.recorders import FOLDER_VARIABLE

MAX_RECORDS = 2000
MAX_RECORD_BYTES = 64 << 20
MAX_SCRIPT_BYTES = 256 << 10
_USUAL_SCRIPTS = ("Makefile", "makefile", "GNUmakefile", "justfile", "package.json", "tox.ini")


class Records:
    """A folder for the records of one run of a check, which lasts until the `with` block ends."""

    def __init__(self, scratch: Path, directory: Path, command: str) -> None:
        scratch.mkdir(mode=0o700, exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(prefix="records-", dir=scratch))
        self._directory = directory
        self._command = command

    def __enter__(self) -> "Records":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """What to set, over `environ`, for the check."""
        variables = {FOLDER_VARIABLE: str(self._folder)}
        for kind in known_readers():
            variables |= kind.recorder_env(self._folder, environ, self._mentions)
        return variables

    def read(self) -> list[Record]:
        records = []
        for path in sorted(self._folder.glob("*.record"))[:MAX_RECORDS]:
            output = path.with_suffix(".output")
            text = mask(_text(path, MAX_RECORD_BYTES)) if _is_plain_file(path) else ""
            if has_output := _is_plain_file(output):
                masked = mask(_text(output, MAX_RECORD_BYTES))
                with create(output) as file:
                    file.write(masked.encode())
            records.append(read_record(text, self._directory, output if has_output else None))
        return records

    def _mentions(self, name: str) -> bool:
        """Whether the check may act differently once this variable is set: `${NAME:-src}`, say."""
        named = dict.fromkeys([*re.findall(r"[\w./-]+", self._command)[:200], *_USUAL_SCRIPTS])
        scripts = [_text(self._directory / path, MAX_SCRIPT_BYTES) for path in named]
        reads = rf"\$[({{]?{name}\b|\b{name}\s*[?+]=|def {name}\b|--(?:experimental-)?permission\b"
        # Programs that load a .env file leave a variable that is already set as it is.
        return name in _text(self._directory / ".env", MAX_SCRIPT_BYTES) or any(
            re.search(reads, text) for text in (self._command, *scripts)
        )


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink()


def _text(path: Path, limit: int) -> str:
    """The start of a file, or nothing if it is no regular file that can be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with path.open("rb") as file:
        return file.read(min(limit, path.stat().st_size)).decode(errors="replace")
