"""Asks loopctl before a command opens, renames or removes certain files.

    python -c THIS NAMES PATHS QUESTIONS ANSWERS ARGV...

The kernel stops the command at each such call, and tells this process. Nearly all are let through
at once. Those for a file whose name matches the pattern NAMES, and changes to a path that matches
PATHS, are put to file_guard.py through two pipes.
This runs by itself, so it imports nothing of loopctl.
"""

import ctypes
import errno
import fcntl
import marshal
import os
import re
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from typing import BinaryIO, NamedTuple, NoReturn


class SystemCall(NamedTuple):
    """Which arguments hold what. A path may have an open folder before it, to start from."""

    paths: tuple[tuple[int | None, int], ...]
    flags: int | None = None  # None if it opens nothing
    link_flags: int | None = None


OPEN, OPEN_AT = SystemCall(((None, 0),), flags=1), SystemCall(((0, 1),), flags=2)
UNLINK, UNLINK_AT = SystemCall(((None, 0),)), SystemCall(((0, 1),))
RENAME, RENAME_AT = SystemCall(((None, 0), (None, 1))), SystemCall(((0, 1), (2, 3)))
LINK_AT, AT_SYMLINK_FOLLOW = RENAME_AT._replace(link_flags=4), 0x400
OPEN_AT_2 = 437  # as openat, but its flags lie in memory
IO_URING_SETUP = 425


class Processor(NamedTuple):
    audit_id: int
    seccomp: int
    prctl: int
    calls: dict[int, SystemCall]


PROCESSORS = {
    "x86_64": Processor(
        0xC000003E,
        317,
        157,
        {2: OPEN, 257: OPEN_AT, OPEN_AT_2: OPEN_AT, 87: UNLINK, 263: UNLINK_AT}
        | {82: RENAME, 264: RENAME_AT, 316: RENAME_AT}
        | {86: RENAME, 265: LINK_AT, 85: UNLINK, 76: UNLINK},  # link, linkat, creat, truncate
    ),
    "aarch64": Processor(
        0xC00000B7,
        277,
        167,
        {56: OPEN_AT, OPEN_AT_2: OPEN_AT, 35: UNLINK_AT, 38: RENAME_AT, 276: RENAME_AT}
        | {37: LINK_AT, 45: UNLINK},  # the last is truncate
    ),
}
# From <linux/seccomp.h>, <linux/filter.h> and <linux/prctl.h>.
RECEIVE, SEND, ADD_FILE, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
NOTIFICATION = struct.Struct("QIIiIQ6Q")
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
RETURN_ERROR = 0x50000
SET_FILTER, NEW_LISTENER, CONTINUE, WAKE_ON_SAME_CPU = 1, 8, 1, 1
SET_DUMPABLE, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVILEGES = 4, 36, 38
CURRENT_FOLDER, MAX_PATH_BYTES = -100, 4096


def install_filter(processor: Processor) -> int:
    """Have this process and its descendants stopped at those calls. Returns the listener."""
    count = len(processor.calls)
    steps = [
        (LOAD, 0, 0, 4),
        (JUMP_IF_EQUAL, 1, 0, processor.audit_id),
        (RETURN, 0, 0, ALLOW),
        (LOAD, 0, 0, 0),
        # io_uring opens files unseen. Programs do without it, as on an older kernel.
        (JUMP_IF_EQUAL, 0, 1, IO_URING_SETUP),
        (RETURN, 0, 0, RETURN_ERROR | errno.ENOSYS),
        # The paths of a process that is not dumpable cannot be read, so that request does nothing.
        (JUMP_IF_EQUAL, 0, 4, processor.prctl),
        (LOAD, 0, 0, 16),
        (JUMP_IF_EQUAL, 0, 1, SET_DUMPABLE),
        (RETURN, 0, 0, RETURN_ERROR | 0),
        (RETURN, 0, 0, ALLOW),
        *((JUMP_IF_EQUAL, count - at, 0, number) for at, number in enumerate(processor.calls)),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    library = ctypes.CDLL(None, use_errno=True)
    library.prctl(SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    listener: int = library.syscall(processor.seccomp, SET_FILTER, NEW_LISTENER, program)
    if listener < 0:
        raise OSError(f"seccomp: {os.strerror(ctypes.get_errno())}")
    return listener


def read_memory(pid: int, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    finally:
        os.close(memory)


def path_in(pid: int, folder: int, address: int) -> bytes:
    """A path that another process names, in a form that leads to the same file from here."""
    path = read_memory(pid, address, MAX_PATH_BYTES).partition(b"\0")[0]
    if path.startswith(b"/"):
        return path
    start = b"cwd" if folder == CURRENT_FOLDER else b"fd/%d" % folder
    return b"/proc/%d/%b/%b" % (pid, start, path)


def real_folder(path: bytes) -> bytes:
    """As `realpath`, in a fraction of the time."""
    folder = os.open(path, os.O_PATH)
    try:
        return os.readlink(b"/proc/self/fd/%d" % folder)
    finally:
        os.close(folder)


class Interceptor:
    def __init__(
        self, listener: int, patterns: list[str], questions: BinaryIO, answers: BinaryIO
    ) -> None:
        self._listener, self._questions, self._answers = listener, questions, answers
        self._calls = PROCESSORS[os.uname().machine].calls
        self._names, self._paths = (re.compile(os.fsencode(x)) for x in patterns)
        self._masked_names: set[bytes] = set()  # of the files that .env links turn out to lead to
        with suppress(OSError):  # several times faster, from Linux 6.6
            fcntl.ioctl(listener, SET_FLAGS, WAKE_ON_SAME_CPU)

    def serve(self) -> None:
        while True:
            with suppress(OSError):  # the caller has been interrupted, or has ended
                notification = fcntl.ioctl(self._listener, RECEIVE, bytes(NOTIFICATION.size))
                id, pid, _, number, _, _, *arguments = NOTIFICATION.unpack(notification)
                result = self._result(id, pid, number, arguments)
                fields = (0, 0, CONTINUE) if result is None else (max(result, 0), min(result, 0), 0)
                fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", id, *fields))

    def _result(self, id: int, pid: int, number: int, arguments: list[int]) -> int | None:
        """What the call returns, with an error as a negative number. None lets it through."""
        call = self._calls[number]
        action, flags = "move", os.O_NOFOLLOW
        if call.link_flags is not None and arguments[call.link_flags] & AT_SYMLINK_FOLLOW:
            flags = 0
        if call.flags is not None:
            flags = arguments[call.flags]
            if number == OPEN_AT_2:
                with suppress(OSError, OverflowError):
                    flags = int.from_bytes(read_memory(pid, flags, 8), sys.byteorder)
            if flags & (os.O_PATH | os.O_DIRECTORY):
                return None
            action = "write" if flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC) else "read"
        for folder_at, path_at in call.paths:
            given = CURRENT_FOLDER if folder_at is None else arguments[folder_at]
            try:
                path = path_in(pid, ctypes.c_int(given).value, arguments[path_at])
                real = self._if_guarded(action, path, follows_links=not flags & os.O_NOFOLLOW)
            except (OSError, OverflowError):  # the kernel gives the caller its own error
                continue
            if answer := real and self._ask(action, real):
                return -answer if isinstance(answer, int) else self._open(id, answer, flags)
        return None

    def _if_guarded(self, action: str, path: bytes, follows_links: bool) -> bytes | None:
        """The real path, if loopctl must be asked about it."""
        folder, _, name = path.rstrip(b"/").rpartition(b"/")
        is_named = bool(self._names.fullmatch(name)) or name in self._masked_names
        if follows_links and os.path.islink(path):
            real = os.path.realpath(path)
            is_named = is_named or bool(self._names.fullmatch(os.path.basename(real)))
        elif is_named or action != "read":
            real = os.path.join(real_folder(folder or b"/"), name)
        else:
            return None
        return real if is_named or (action != "read" and self._paths.fullmatch(real)) else None

    def _ask(self, action: str, path: bytes) -> bytes | int | None:
        try:
            self._questions.write(marshal.dumps((action, path)))
            answer: bytes | int | None = marshal.load(self._answers)
        except (OSError, EOFError):  # loopctl has crashed
            return errno.EACCES
        if isinstance(answer, bytes):
            self._masked_names.add(os.path.basename(path))
        return answer

    def _open(self, id: int, replacement: bytes, flags: int) -> int:
        """Put the replacement among the caller's open files, and return its number there."""
        try:
            # A command may have put a link to a hidden file in its place.
            with open(os.open(replacement, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                request = struct.pack("QIIII", id, 0, file.fileno(), 0, flags & os.O_CLOEXEC)
                return int(fcntl.ioctl(self._listener, ADD_FILE, bytearray(request)))
        except OSError:
            return -errno.EACCES


def become(argv: list[str], parent: socket.socket) -> NoReturn:
    try:
        with open("/proc/self/environ", "rb") as file:  # as given, without Python's LC_CTYPE
            env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        listener = install_filter(PROCESSORS[os.uname().machine])
        socket.send_fds(parent, [b"."], [listener])
        os.execve(argv[0], argv, env)
    except (OSError, KeyError) as error:
        sys.stderr.write(f"loopctl: not run, as its files cannot be guarded: {error}\n")
    os._exit(126)


def main() -> None:
    names, paths, questions, answers, *argv = sys.argv[1:]
    pipes = open(questions, "wb", buffering=0), open(answers, "rb")  # noqa: SIM115
    # Only an ancestor may read a process's memory, so orphans must stay descendants.
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = socket.socketpair()
    if (command := os.fork()) == 0:
        become(argv, theirs)
    theirs.close()
    for number in (signal.SIGINT, signal.SIGTERM):  # the command opens files until it has ended
        signal.signal(number, signal.SIG_IGN)
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        interceptor = Interceptor(listener, [names, paths], *pipes)
        threading.Thread(target=interceptor.serve, daemon=True).start()
    while (ended := os.wait())[0] != command:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
