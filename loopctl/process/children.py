"""Finding and ending what a command left behind, however it detached itself."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

MARK = "LOOPCTL_PROCESS"  # "RUN/COMMAND", inherited by all that a command starts
GRACE_SECONDS = 0.4  # between TERM and KILL

live_marks: set[str] = set()  # of the commands that are running


@cache
def adopt_orphans() -> bool:
    """On Linux, have orphans become our children, so that even one with no mark is found."""
    if sys.platform != "linux":
        return False
    import ctypes

    set_child_subreaper = 36
    return bool(ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0) == 0)


def end_command(mark: str, session: int) -> None:
    """End every process that one command started."""

    def belongs(process: "Process") -> bool:
        its_session = os.getsid(process.pid)
        if its_session == session or mark_of(process) == mark:
            return True
        # An unmarked orphan could be any running command's, so the last one to end takes it.
        return adopt_orphans() and its_session != os.getsid(0) and not live_marks - {mark}

    if adopt_orphans():
        if _has_children():
            _end(lambda me: me.children(), belongs)
    else:
        _end(_all_but_us_and_our_parents, belongs)


def end_run(run: str) -> None:
    """End what an earlier driver of this run left running."""
    sessions = set()

    def belongs(process: "Process") -> bool:
        session = os.getsid(process.pid)
        if mark_of(process).startswith(run + "/") and session != os.getsid(0):
            sessions.add(session)
        return session in sessions

    _end(_all_but_us_and_our_parents, belongs)


def end_with(name: str, value: str) -> None:
    """End every process whose environment has this variable."""
    _end(_all_but_us_and_our_parents, lambda process: process.environ().get(name) == value)


def end_all() -> None:
    """End this process's descendants, such as those that a graph's own Python started."""
    if _has_children():
        _end(lambda me: me.children(), lambda _: True)


def _has_children() -> bool:
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def _all_but_us_and_our_parents(me: "Process") -> Iterable["Process"]:
    import psutil

    spared = {me.pid, *(parent.pid for parent in me.parents())}
    return (
        process
        for process in psutil.process_iter(["status"])
        if process.pid not in spared and process.info["status"] != psutil.STATUS_ZOMBIE
    )


def mark_of(process: "Process") -> str:
    """The run and command that started a process, or ""."""
    import psutil

    try:
        return process.environ().get(MARK, "")
    except psutil.Error:
        return ""


def _end(
    candidates: Callable[["Process"], Iterable["Process"]], belongs: Callable[["Process"], bool]
) -> None:
    import psutil

    # Look again after each sweep: a dying process may have forked.
    for sweep in range(8):
        targets = set()
        for process in candidates(psutil.Process()):
            with suppress(psutil.Error, OSError):
                if belongs(process):
                    targets |= {process, *process.children(recursive=True)}
        if not targets:
            return
        for process in targets:
            with suppress(psutil.Error):
                process.kill() if sweep else process.terminate()
        psutil.wait_procs(targets, timeout=GRACE_SECONDS)
