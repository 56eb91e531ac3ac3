"""Setting files' times so that make, which goes by nothing else, builds from what is there."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from loopctl.check.files import CheckFiles
from loopctl.workspace.paths import CLOCK_LAG_SECONDS, is_direct

_LONG_AGO = 86_400


def touch(directory: Path, paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):  # the agents may have removed it
            os.utime(directory / path, follow_symlinks=False)


def outdate_programs(directory: Path, files: CheckFiles, since: float) -> None:
    """Have make link the check's programs again, if anything else wrote them after `since`."""
    found = files.found
    rules = "\n".join(map(files.tree.text, found.makefiles))
    for path in found.scripts if rules else ():
        if os.path.isabs(path) or (path in files.tree.files and path not in found.built):
            continue
        with suppress(OSError):
            file = directory / path
            if not (file.is_file() and is_direct(file)):
                continue
            is_target = re.search(rf"(?m)^(?:\./)?{re.escape(path)} *:", rules) or _is_binary(file)
            if is_target and file.stat().st_ctime > since - CLOCK_LAG_SECONDS:
                os.utime(file, (_LONG_AGO, _LONG_AGO))


def _is_binary(file: Path) -> bool:
    with file.open("rb") as content:
        return b"\0" in content.read(1024)
