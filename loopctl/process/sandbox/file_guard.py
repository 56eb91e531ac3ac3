"""Answers the interceptor: may an agent program open, replace or remove this file just now?

A mount goes with its file when someone replaces that. These answers go by the path.
"""

import errno
import marshal
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from loopctl.process.sandbox.masked_files import MaskedCopies
from loopctl.process.sandbox.policy import Policy, inside
from loopctl.process.secrets import envfiles
from loopctl.process.secrets.known import known

Answer = str | int | None  # a file to open in its place, an error's number, or None to allow it


class FileGuard:
    def __init__(self, policy: Policy, copies: MaskedCopies) -> None:
        self._copies = copies
        self._locked = {path for path in policy.locked if can_guard(path)}
        self._locked_folders = [path for path in policy.locked if os.path.isdir(path)]
        locked = (*self._locked, *self._locked_folders)
        self._pinned = {folder for path in locked for folder in policy.movable_parents(path)}

    @property
    def patterns(self) -> tuple[str, str]:
        """For the names of files that need an answer, and the paths whose change needs one."""
        paths = {*self._locked, *self._pinned, *self._copies.candidates()}
        names = {"config", "attributes", *map(os.path.basename, paths)}  # the first two are git's
        folders = (f"{re.escape(folder)}(/.*)?" for folder in self._locked_folders)
        return "|".join([envfiles.NAME, *map(re.escape, sorted(names))]), "|".join(folders)

    def answer(self, action: str, path: str) -> Answer:
        """`action` is "read", "write" or "move", which includes removing and linking."""
        copy = self._copies.current(everywhere=True).get(path)
        if action == "read":
            return copy
        is_locked = path in self._locked or any(inside(path, x) for x in self._locked_folders)
        if copy or is_locked or (action == "move" and path in self._pinned):
            return errno.EBUSY if action == "move" else errno.EROFS  # as for a mount
        known().note_program_write(path)
        return None


def can_guard(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


@contextmanager
def answering(answer: Callable[[str, str], Answer]) -> Iterator[tuple[int, int]]:
    """Answer in a thread. Gives the pipes to write questions to, and to read answers from."""
    (incoming, questions), (answers, outgoing) = os.pipe(), os.pipe()

    def serve() -> None:
        with (
            suppress(EOFError, OSError),
            open(incoming, "rb") as source,
            open(outgoing, "wb") as to,
        ):
            while True:
                action, path = marshal.load(source)
                try:
                    reply = answer(action, os.fsdecode(path))
                except OSError:  # such as a file that is replaced while it is read
                    reply = errno.EACCES
                to.write(marshal.dumps(os.fsencode(reply) if isinstance(reply, str) else reply))
                to.flush()

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield questions, answers
    finally:
        os.close(questions)
        os.close(answers)
