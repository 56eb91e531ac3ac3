"""Gives a running command's mounts back. The kernel drops one when its file is replaced."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from loopctl.scope import TICK, repeating

MAX_ATTEMPTS = 5  # for one version of a file, which may be replaced just as it is mounted over


class Mount(NamedTuple):
    orders: list[str]  # for the launcher
    hides: bool  # it shows something else in the path's place. Otherwise it only locks it

    def is_missing(self, path: str, as_seen: str) -> bool:
        """`as_seen` leads to the path as the command sees it."""
        if self.hides:
            return os.path.samefile(path, as_seen)
        return not os.statvfs(as_seen).f_flag & os.ST_RDONLY


def keeping_mounts(
    read_pid: Callable[[], bytes],
    wanted: Callable[[], dict[str, Mount]],
    follow: Callable[[list[str]], object],
) -> AbstractContextManager[None]:
    """`read_pid` gives the command's process id once, when its launcher has mounted all."""
    pid = b""
    attempts: Counter[tuple[str, int, int]] = Counter()

    def mend() -> None:
        nonlocal pid
        with suppress(OSError, ValueError):  # the command has yet to start, or has ended
            pid = pid or read_pid()
            process = f"/proc/{int(pid)}"
            missing = (
                mount for path, mount in wanted().items() if is_due(path, mount, f"{process}/root")
            )
            if orders := [order for mount in missing for order in mount.orders]:
                follow([*_orders_to_enter(process), *orders, "mounts-only="])

    def is_due(path: str, mount: Mount, root: str) -> bool:
        if not os.access(root + path, os.F_OK) or not mount.is_missing(path, root + path):
            return False
        status = os.stat(path)
        attempts[version := (path, status.st_ino, status.st_ctime_ns)] += 1
        return attempts[version] <= MAX_ATTEMPTS

    return repeating(mend, TICK)


def _orders_to_enter(process: str) -> list[str]:
    return [
        f"enter={process}/ns/{kind}"
        for kind in ("user", "mnt")
        if os.readlink(f"{process}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    ]
