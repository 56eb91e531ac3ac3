"""File locks. The kernel drops them when their process dies, so none ever needs cleaning."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Locked(Exception):
    pass


@contextmanager
def lock(path: Path, *, shared: bool = False, timeout: float = 0.2) -> Iterator[None]:
    """Hold a lock. The default timeout only outlasts another process's `is_locked`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + timeout
    with path.open("ab") as file:
        while True:
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Locked(path) from None
                time.sleep(0.01)
        yield


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with lock(path, shared=True, timeout=0):
            return False
    except Locked:
        return True
