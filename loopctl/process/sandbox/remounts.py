"""Gives a running command's mounts back. The kernel drops one when its file is replaced."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from loopctl.scope import TICK, repeating

Mounts = dict[str, list[str]]  # for each path that must be read-only, the launcher's orders


def keeping_mounts(
    read_pid: Callable[[], bytes],
    wanted: Callable[[], Mounts],
    follow: Callable[[list[str]], object],
) -> AbstractContextManager[None]:
    """`read_pid` gives the command's process id once, when its launcher has mounted all."""
    pid = b""
    tried: set[tuple[str, int]] = set()

    def mend() -> None:
        nonlocal pid
        with suppress(OSError, ValueError):  # the command has yet to start, or has ended
            pid = pid or read_pid()
            process = f"/proc/{int(pid)}"
            bare = (its for path, its in wanted().items() if is_newly_bare(f"{process}/root{path}"))
            if orders := [order for its in bare for order in its]:
                follow([*_orders_to_enter(process), *orders, "mounts-only="])

    def is_newly_bare(path: str) -> bool:
        if not os.access(path, os.F_OK) or os.statvfs(path).f_flag & os.ST_RDONLY:
            return False
        version = (path, os.stat(path).st_ctime_ns)
        is_new = version not in tried
        tried.add(version)
        return is_new

    return repeating(mend, TICK)


def _orders_to_enter(process: str) -> list[str]:
    return [
        f"enter={process}/ns/{kind}"
        for kind in ("user", "mnt")
        if os.readlink(f"{process}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    ]
