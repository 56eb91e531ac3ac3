"""Shows a command other files in the place of some, where it cannot have mounts of its own.

    python -c THIS PATH REPLACEMENT... -- ARGV

The kernel stops the command at each call that opens, renames or removes a file, and asks this
process. Nearly all are let through. It runs by itself, so it imports nothing of loopctl.
"""

import ctypes
import errno
import fcntl
import os
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress
from typing import NamedTuple, NoReturn


class SystemCall(NamedTuple):
    """Which arguments hold what. A path may have an open folder before it, to start from."""

    paths: tuple[tuple[int | None, int], ...]
    flags: int | None = None  # None if it renames or removes


OPEN, OPEN_AT = SystemCall(((None, 0),), flags=1), SystemCall(((0, 1),), flags=2)
UNLINK, UNLINK_AT = SystemCall(((None, 0),)), SystemCall(((0, 1),))
RENAME, RENAME_AT = SystemCall(((None, 0), (None, 1))), SystemCall(((0, 1), (2, 3)))
OPEN_AT_2 = 437  # as openat, but its flags lie in memory


class Processor(NamedTuple):
    audit_id: int
    seccomp: int
    calls: dict[int, SystemCall]


PROCESSORS = {
    "x86_64": Processor(
        0xC000003E,
        317,
        {2: OPEN, 257: OPEN_AT, OPEN_AT_2: OPEN_AT, 87: UNLINK, 263: UNLINK_AT}
        | {82: RENAME, 264: RENAME_AT, 316: RENAME_AT},
    ),
    "aarch64": Processor(
        0xC00000B7,
        277,
        {56: OPEN_AT, OPEN_AT_2: OPEN_AT, 35: UNLINK_AT, 38: RENAME_AT, 276: RENAME_AT},
    ),
}
# From <linux/seccomp.h>, <linux/filter.h> and <linux/prctl.h>.
RECEIVE, SEND, ADD_FILE = 0xC0502100, 0xC0182101, 0x40182103
NOTIFICATION = struct.Struct("QIIiIQ6Q")
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
SET_FILTER, NEW_LISTENER, CONTINUE = 1, 8, 1
SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVILEGES = 36, 38
CURRENT_FOLDER, MAX_PATH_BYTES = -100, 4096


def install_filter(processor: Processor) -> int:
    """Have this process and its descendants stopped at those calls. Returns the listener."""
    count = len(processor.calls)
    steps = [
        (LOAD, 0, 0, 4),
        (JUMP_IF_EQUAL, 0, count + 1, processor.audit_id),
        (LOAD, 0, 0, 0),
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
    start = b"cwd" if folder == CURRENT_FOLDER else b"fd/%d" % folder
    return os.path.join(b"/proc/%d/%b" % (pid, start), path)


class Interceptor:
    def __init__(self, listener: int, processor: Processor, replacements: dict[str, str]) -> None:
        self._listener, self._calls, self._replacements = listener, processor.calls, replacements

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
        if call.flags is None:
            is_covered = self._replacement_for(pid, call, arguments, follows_links=False)
            return -errno.EBUSY if is_covered else None  # as for a mount point
        flags = arguments[call.flags]
        if number == OPEN_AT_2:
            with suppress(OSError, OverflowError):
                flags = int.from_bytes(read_memory(pid, flags, 8), sys.byteorder)
        if flags & (os.O_PATH | os.O_DIRECTORY):
            return None
        replacement = self._replacement_for(pid, call, arguments, not flags & os.O_NOFOLLOW)
        return self._open(id, replacement, flags) if replacement else None

    def _open(self, id: int, replacement: str, flags: int) -> int:
        """Put the replacement among the caller's open files, and return its number there."""
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
            return -errno.EROFS
        try:
            with open(replacement, "rb") as file:
                request = struct.pack("QIIII", id, 0, file.fileno(), 0, flags & os.O_CLOEXEC)
                return int(fcntl.ioctl(self._listener, ADD_FILE, bytearray(request)))
        except OSError:
            return -errno.EACCES

    def _replacement_for(
        self, pid: int, call: SystemCall, arguments: list[int], follows_links: bool
    ) -> str | None:
        for folder_at, path_at in call.paths:
            with suppress(OSError, OverflowError):  # the kernel gives the caller its own error
                given = CURRENT_FOLDER if folder_at is None else arguments[folder_at]
                path = path_in(pid, ctypes.c_int(given).value, arguments[path_at])
                named = os.stat(path, follow_symlinks=follows_links)
                for covered, replacement in self._replacements.items():
                    with suppress(OSError):
                        if os.path.samestat(named, os.stat(covered)):
                            return replacement
        return None


def become(argv: list[str], parent: socket.socket) -> NoReturn:
    try:
        with open("/proc/self/environ", "rb") as file:  # as given, without Python's LC_CTYPE
            env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        listener = install_filter(PROCESSORS[os.uname().machine])
        socket.send_fds(parent, [b"."], [listener])
        os.execve(argv[0], argv, env)
    except (OSError, KeyError) as error:
        sys.stderr.write(
            f"loopctl: not run, as the secrets in .env files cannot be hidden from it ({error}). "
            "To show them, name those files under `sandbox.write`.\n"
        )
    os._exit(126)


def main() -> None:
    end = sys.argv.index("--")
    replacements = dict(zip(sys.argv[1:end:2], sys.argv[2:end:2], strict=True))
    # Only an ancestor may read a process's memory, so orphans must stay descendants.
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ours, theirs = socket.socketpair()
    if (command := os.fork()) == 0:
        become(sys.argv[end + 1 :], theirs)
    theirs.close()
    for number in (signal.SIGINT, signal.SIGTERM):  # the command opens files until it has ended
        signal.signal(number, signal.SIG_IGN)
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        interceptor = Interceptor(listener, PROCESSORS[os.uname().machine], replacements)
        threading.Thread(target=interceptor.serve, daemon=True).start()
    while (ended := os.wait())[0] != command:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
