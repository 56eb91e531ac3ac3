"""Confines its own process, then becomes the command: `python -c THIS VERB=PATH... -- ARGV`.

Every command pays for this program's start, so it uses the C modules behind `os`, `signal` and
`ctypes`: importing those three takes longer than all the rest.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import posix
import sys

NEW_MOUNTS, NEW_USERS, NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
BIND, RECURSIVE, SLAVE = 0x1000, 0x4000, 0x80000
# These system calls have the same number on x86, ARM, RISC-V, POWER and s390.
MOUNT_SETATTR, CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 442, 444, 445, 446

EXECUTE, WRITE_FILE, READ_FILE, LIST, REFER, TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
READ = EXECUTE | READ_FILE
FILE_RIGHTS = READ | WRITE_FILE | TRUNCATE
ALL_RIGHTS = (1 << 15) - 1
CONNECT = 1 << 16  # to a Unix socket by its path; from version 9
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "dri", "kfd", "dxg")
# What root keeps: chown, dac_override, fowner, fsetid, kill, setgid, setuid, net_bind_service.
CAPABILITIES = 0b100_1111_1011


class Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library, and raise OSError if it fails."""
    address = _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]
    result: int = Function(address)(*arguments)
    if result < 0:
        number = _ctypes.get_errno()
        raise OSError(number, f"{name}: {posix.strerror(number)}")
    return result


def pack(size: int, *numbers: int) -> bytes:
    return b"".join(number.to_bytes(size, sys.byteorder) for number in numbers)


def encode(path: str) -> bytes:
    return path.encode(sys.getfilesystemencoding(), "surrogateescape")


def landlock_version() -> int:
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def open_without_links(path: str) -> int | None:
    """Open a path, refusing any link on the way, which an earlier command may have planted."""
    try:
        file = posix.open(path, posix.O_PATH)
    except OSError:
        return None
    if posix.readlink(f"/proc/self/fd/{file}") == path:
        return file
    posix.close(file)
    return None


def is_folder(file: int) -> bool:
    return posix.fstat(file).st_mode & 0o170000 == 0o040000


def enter(namespaces: list[str]) -> None:
    """Join namespaces that loopctl holds open."""
    here = posix.getcwd()
    # Open all first: from inside a user namespace, loopctl's files are out of reach.
    for file in [posix.open(namespace, posix.O_RDONLY) for namespace in namespaces]:
        call("setns", file, 0)
    posix.chdir(here)


def isolate(network: bool) -> None:
    """Enter a private mount namespace, and with `network` one that has only a loopback."""
    namespaces = NEW_MOUNTS | (NEW_NETWORK if network else 0)
    try:
        call("unshare", namespaces)
    except PermissionError:
        user, group = posix.geteuid(), posix.getegid()
        if user == 0:  # in a user namespace root would lose its access to other owners' files
            raise
        call("unshare", namespaces | NEW_USERS)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())
    call("mount", None, b"/", None, RECURSIVE | SLAVE, None)
    if network:
        socket = call("socket", 2, 2, 0)
        call("ioctl", socket, 0x8914, b"lo".ljust(16, b"\0") + pack(2, 1) + bytes(22))  # bring up
        posix.close(socket)


def make_read_only(path: str, recursive: bool) -> None:
    flags = 0x8000 if recursive else 0
    call("syscall", MOUNT_SETATTR, -1, encode(path), flags, pack(8, 1, 0, 0, 0), 32)


def make_mount_point(path: str, folder: bool) -> None:
    if not posix.access(path, posix.F_OK):
        make_mount_point(path.rpartition("/")[0], True)
        if folder:
            posix.mkdir(path)
        else:
            posix.mknod(path)


def mount(orders: list[tuple[str, str]]) -> None:
    """Make each path look empty (`hide`), read-only (`lock`) or as it really is (`open`)."""
    here = posix.getcwd()
    # Open all first: a mount covers the paths below it.
    sources = [(verb, path, open_without_links(path)) for verb, path in orders]
    hidden_folders = []
    for verb, path, source in sources:
        if source is None:
            if verb == "hide" and posix.access(path, posix.F_OK):
                raise OSError(f"{path} has become a link")
        elif verb != "hide":
            make_mount_point(path, is_folder(source))
            call("mount", b"/proc/self/fd/%d" % source, encode(path), None, BIND | RECURSIVE, None)
            if verb == "lock":
                make_read_only(path, True)
        elif is_folder(source):
            call("mount", b"tmpfs", encode(path), b"tmpfs", 0, b"mode=755")
            hidden_folders.append(path)
        else:
            call("mount", b"/dev/null", encode(path), None, BIND, None)
            make_read_only(path, False)
    for path in hidden_folders:
        make_read_only(path, False)
    posix.chdir(here)  # the old working directory lies beneath the new mounts


def hide_socket(path: str) -> None:
    if (file := open_without_links(path)) is None:
        return
    try:
        call("mount", b"/dev/null", b"/proc/self/fd/%d" % file, None, BIND, None)
    except (FileNotFoundError, NotADirectoryError):
        return  # its program has just removed it
    finally:
        posix.close(file)


def hide_terminals() -> None:
    """Start an empty set of terminals, in which the command can make its own."""
    call("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=666")
    call("mount", b"/dev/pts/ptmx", b"/dev/ptmx", None, BIND, None)


def overlay(folder: str, *layers: str) -> None:
    """Make a folder show a lower layer, and send all that is written in it to an upper one."""
    here = posix.getcwd()
    files = tuple(b"/proc/self/fd/%d" % posix.open(layer, posix.O_PATH) for layer in layers)
    # Unless it is volatile, its end waits for the whole file system to be written to disk.
    options = b"lowerdir=%b,upperdir=%b,workdir=%b,userxattr,index=off,volatile" % files
    call("mount", b"overlay", encode(folder), b"overlay", 0, options)
    posix.chdir(here)


def paths_of(orders: list[tuple[str, str]], verb: str) -> list[str]:
    return [path for its_verb, path in orders if its_verb == verb]


def groups(orders: list[tuple[str, str]], *verbs: str) -> list[tuple[str, ...]]:
    """The paths of orders that come together, such as `cover` and `with`."""
    return list(zip(*(paths_of(orders, verb) for verb in verbs), strict=True))


def cover(path: str, replacement: str) -> None:
    """Show another file, read-only, in a file's place."""
    if (source := open_without_links(replacement)) is None:
        raise OSError(f"{replacement} is gone")
    call("mount", b"/proc/self/fd/%d" % source, encode(path), None, BIND, None)
    make_read_only(path, False)


def restrict(orders: list[tuple[str, str]]) -> None:
    """Have Landlock allow only the `read` and `write` orders, less the `except-` ones."""
    version = landlock_version()
    known = ALL_RIGHTS & ~(TRUNCATE if version < 3 else 0) & ~(REFER if version < 2 else 0)
    sockets = paths_of(orders, "except-socket") if version >= 9 else []
    known |= CONNECT if sockets else 0
    scopes = 0b11 if version >= 6 else 0  # signals and abstract sockets stay inside
    ruleset = call("syscall", CREATE_RULESET, pack(8, known, 0, scopes), 24, 0)

    def allow(file: int, rights: int) -> None:
        rights &= known if is_folder(file) else known & (FILE_RIGHTS | CONNECT)
        call("syscall", ADD_RULE, ruleset, 1, pack(8, rights) + pack(4, file), 0)

    def grant(path: str, rights: int, exceptions: list[str]) -> None:
        if path in exceptions:
            return
        prefix = path.rstrip("/") + "/"
        if below := [exception for exception in exceptions if exception.startswith(prefix)]:
            for name in posix.listdir(path) if posix.access(path, posix.R_OK) else ():
                grant(prefix + name, rights, below)
        elif (file := open_without_links(path)) is not None:
            allow(file, rights)
            posix.close(file)

    # Through a disk's device, root could read any file.
    hidden = ["/dev", *paths_of(orders, "except-hidden")]
    unwritable = hidden + paths_of(orders, "except-read")
    grant("/", LIST, [])
    for verb, path in orders:
        if verb in ("read", "write"):
            grant(path, READ, hidden)
        if verb in ("read", "write") and sockets:
            grant(path, CONNECT, sockets)
        if verb == "write":
            grant(path, ALL_RIGHTS, unwritable)
    for name in posix.listdir("/dev"):
        if name in DEVICES or name.startswith("nvidia"):
            grant(f"/dev/{name}", FILE_RIGHTS, [])
    # /dev/stderr opens the stream's file anew, wherever that lies.
    for stream, rights in enumerate((READ_FILE, WRITE_FILE | TRUNCATE, WRITE_FILE | TRUNCATE)):
        if posix.fstat(stream).st_nlink and posix.readlink(f"/proc/self/fd/{stream}")[0] == "/":
            allow(stream, rights)
    call("prctl", 38, 1, 0, 0, 0)  # no new privileges, so no exec brings capabilities back
    call("syscall", RESTRICT_SELF, ruleset, 0)


def drop_capabilities() -> None:
    header, held = pack(4, 0x20080522, 0), bytes(24)
    call("capget", header, held)
    kept = int.from_bytes(held[4:8], sys.byteorder) & CAPABILITIES if posix.geteuid() == 0 else 0
    call("capset", header, pack(4, kept, kept, 0, 0, 0, 0))


def execute(argv: list[str], env: dict[bytes, bytes]) -> None:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these
        _signal.signal(number, _signal.SIG_DFL)
    program = encode(argv[0])
    folders = [b""] if b"/" in program else env.get(b"PATH", b"/bin:/usr/bin").split(b":")
    status, problem = 127, "command not found"
    for folder in folders:
        try:
            posix.execve(folder + b"/" + program if folder else program, argv, env)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            status, problem = 126, str(error.strerror)
    print(f"{argv[0]}: {problem}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    end = sys.argv.index("--")
    orders = [order.partition("=")[::2] for order in sys.argv[1:end]]
    outputs = [2]
    try:
        with open("/proc/self/environ", "rb") as file:  # as given, without Python's LC_CTYPE
            env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        if refusal := env.pop(b"LOOPCTL_REFUSAL", None):  # it is closed when the command starts
            outputs.append(posix.open(refusal, posix.O_WRONLY))
        reports = [posix.open(path, posix.O_WRONLY) for path in paths_of(orders, "report")]
        if namespaces := paths_of(orders, "enter"):
            enter(namespaces)
        for what in paths_of(orders, "isolate"):
            isolate(what == "network")
            for layers in groups(orders, "overlay", "lower", "upper", "work"):
                overlay(*layers)
        mount([order for order in orders if order[0] in ("hide", "lock", "open")])
        for path, replacement in groups(orders, "cover", "with"):
            if posix.access(path, posix.F_OK):
                cover(path, replacement)
        for report in reports:
            posix.write(report, encode(posix.readlink("/proc/self")))
        for path in paths_of(orders, "hide-socket"):
            hide_socket(path)
        if paths_of(orders, "hide-terminals"):
            hide_terminals()
        if orders[-1][0] != "mounts-only":
            restrict(orders)
            drop_capabilities()
    except OSError as error:
        advice = "To run commands unconfined, pass --no-sandbox or set `sandbox: off`."
        message = f"loopctl: not run, as it could not be confined: {error}\n{advice}\n"
        for output in outputs:
            posix.write(output, encode(message))
        sys.exit(126)
    if argv := sys.argv[end + 1 :]:
        execute(argv, env)


if __name__ == "__main__":
    main()
