"""A file that says until when a run's process was alive, and who was at work at that time.

After a crash it is the proof that a change came before the crash, and so was the run's.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from loopctl.events import Author
from loopctl.scope import repeating
from loopctl.workspace.paths import write_whole

INTERVAL_SECONDS = 0.2
_NAME = "heartbeat"


class Span(NamedTuple):
    """The period between two snapshots or scans of a directory. Its changes have one author."""

    by: Author
    round: int
    snapshots_before: int  # how many snapshots the run had at its start
    snapshots_after: int  # and at its end
    end_ns: int = 0


def writing_beats(
    run_folder: Path, current: Callable[[], Span | None]
) -> AbstractContextManager[None]:
    """During the block, keep writing the current span to a file, while the run may be writing."""

    def beat() -> None:
        if span := current():
            with suppress(OSError):  # without it, changes only count as unknown
                write_whole(run_folder / _NAME, msgspec.json.encode(span))

    return repeating(beat, INTERVAL_SECONDS)


def clear(run_folder: Path) -> None:
    (run_folder / _NAME).unlink(missing_ok=True)


def last_beat(run_folder: Path) -> Span | None:
    """The last span that was written.

    It ends at the file's own time, to compare with other files'.
    """
    file = run_folder / _NAME
    try:
        span = msgspec.json.decode(file.read_bytes(), type=Span)
        return span._replace(end_ns=file.stat().st_mtime_ns)
    except (OSError, msgspec.DecodeError):
        return None
