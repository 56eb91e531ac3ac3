"""Turns a policy into orders for the launcher.

Landlock only grants, and a grant covers all that lies below it. An exception inside a grant is a
mount in a private namespace. Where those are not permitted, the grant goes around the exception.
"""

import errno
import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import IO

from loopctl.errors import Halt, UsageError
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox.file_guard import Answer, FileGuard, answering, can_guard
from loopctl.process.sandbox.masked_files import MaskedCopies
from loopctl.process.sandbox.overlay import overlays_on
from loopctl.process.sandbox.policy import TURN_OFF, Access, Policy, inside, parents
from loopctl.process.sandbox.remounts import Mount, keeping_mounts

_compiled_files: dict[str, IO[bytes]] = {}  # by their source


def has_landlock() -> bool:
    from loopctl.process.sandbox import launcher

    return launcher.landlock_version() > 0


@cache
def has_namespaces(network: bool) -> bool:
    """Whether private mounts work. Ubuntu, for one, grants a namespace but not its mounts."""
    orders = ["isolate=" + ("" if network else "network"), "lock=/dev/null", "hide=/dev/pts"]
    return _can_follow([*orders, "hide-terminals="], "/")


@cache
def can_intercept() -> bool:
    """Whether seccomp can ask us about files. It cannot where something else already listens."""
    trial = ["/bin/sh", "-c", "true < /dev/zero && ! true < /dev/null"]
    with _intercepting(trial, ("null", ""), lambda action, path: errno.EACCES) as argv:
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


@contextmanager
def _intercepting(
    argv: list[str], patterns: tuple[str, str], answer: Callable[[str, str], Answer]
) -> Iterator[list[str]]:
    with answering(answer) as pipes:
        interceptor = _python_running(_sources()["interceptor"])
        yield [*interceptor, *patterns, *map(path_for_children, pipes), *argv]


def overlays_work(folders: Sequence[str], directory: str, scratch: str) -> bool:
    """Whether these folders can be overlaid, which depends on their file systems and mounts."""
    if sys.platform != "linux" or not folders or not has_namespaces(True):
        return False
    with overlays_on(folders, scratch) as overlays:
        orders = [order for overlay in overlays for order in overlay.orders()]
        return _can_follow(["isolate=", *orders], directory)


def _can_follow(orders: list[str], directory: str) -> bool:
    trial = subprocess.run(
        launch(orders, []), cwd=directory, stdin=subprocess.DEVNULL, capture_output=True
    )
    return trial.returncode == 0


def launch(orders: Sequence[str], argv: Sequence[str]) -> list[str]:
    """The command line that follows the orders, and then becomes `argv`."""
    return [*_python_running(_sources()["launcher"]), *orders, "--", *argv]


def path_for_children(file: int) -> str:
    """A path by which a child of ours opens one of our open files, until it is confined."""
    return f"/proc/{os.readlink('/proc/self')}/fd/{file}"


@contextmanager
def _pipe_from_launcher() -> Iterator[tuple[str, Callable[[], bytes]]]:
    """A path that the launcher can write to and no command can, and a way to read what came."""
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    with open(ours, "rb", buffering=0) as pipe, open(theirs, "wb", buffering=0):
        yield path_for_children(theirs), lambda: pipe.read() or b""


@cache
def _sources() -> dict[str, str]:
    # loopctl may be installed inside the work directory, where a command could rewrite these
    # files or the virtualenv's link to Python. So each is read only once.
    folder = Path(__file__).parent
    return {x: (folder / f"{x}.py").read_text("utf-8") for x in ("launcher", "interceptor")}


def _python_running(source: str) -> list[str]:
    run = "import marshal, sys; exec(marshal.loads(open(sys.argv.pop(1), 'rb').read()))"
    return [_python(), "-I", "-S", "-c", run, path_for_children(_compiled(source).fileno())]


def _compiled(source: str) -> IO[bytes]:
    """The launcher's bytecode in a file that no confined command can open.

    Compiling it each time would take a fifth of each command's start.
    """
    if source not in _compiled_files:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        marshal.dump(compile(source, "<loopctl>", "exec"), file)
        # Not functools.cache, which gives each racing thread its own file, and keeps one open.
        if _compiled_files.setdefault(source, file) is not file:
            file.close()
    return _compiled_files[source]


@cache
def _python() -> str:
    return os.path.realpath(sys.executable)


def _cover(file: str, copy: str) -> list[str]:
    return [f"cover={file}", f"with={copy}"]


class Landlock:
    def __init__(self, policy: Policy, network: bool) -> None:
        self._policy = policy
        self._network = network
        self._mounts_for: dict[tuple[str, ...], list[str]] = {}  # by the paths that exist
        self._isolated = self.lets_sandboxes_nest = has_namespaces(network)
        if self._isolated:
            return
        if not network:
            raise UsageError(
                "`network: false` needs a network namespace, which this machine does not permit. "
                f"Permit user namespaces, allow the network, or {TURN_OFF}."
            )
        for path in self._exceptions(self._existing_rules()):
            if inside(path, policy.directory):
                raise UsageError(
                    f"{path} must be hidden from commands but lies inside the work directory. That "
                    "needs a mount namespace, which this machine does not permit. Move it out "
                    f"(LOOPCTL_HOME places loopctl's state), or {TURN_OFF}."
                )

    def locks(self, path: str, program: ProgramNeeds | None) -> bool:
        """Whether a command is kept from changing this locked path."""
        return self._kernel_locks(path) or bool(program and can_guard(path) and can_intercept())

    def _kernel_locks(self, path: str) -> bool:
        # Git makes lock files beside its config, so a grant cannot go around that. A linked
        # worktree has a folder of its own for them.
        return self._isolated or os.path.dirname(path) == self._policy.shared_git_folder

    @contextmanager
    def confine(
        self,
        argv: list[str],
        env: dict[str, str],
        program: ProgramNeeds | None,
        refused: Callable[[str], None],
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        rules = self._existing_rules()
        copies = MaskedCopies(self._policy, program.variables) if program else None
        covers = copies.current(everywhere=True) if copies else {}
        if covers and not (self._isolated or can_intercept()):
            message = (
                "The secrets in .env files or git's config cannot be hidden from an agent program "
                "on this machine. To show them, name those .env files under `sandbox.write`, "
                "or set `sandbox: off`."
            )
            raise Halt("error", "sandbox", message)
        with ExitStack() as stack:
            to_us, read_refusal = stack.enter_context(_pipe_from_launcher())
            env = {**env, "LOOPCTL_REFUSAL": to_us}
            temporary = os.path.realpath(env.get("TMPDIR") or "/tmp")
            usable = self._policy.access(temporary) is Access.WRITE
            if self._isolated:
                orders = self._isolation(rules, covers)
                wanted = partial(self._lasting_mounts, rules, copies)
                to_us, read_pid = stack.enter_context(_pipe_from_launcher())
                stack.enter_context(keeping_mounts(read_pid, wanted, lambda x: _can_follow(x, "/")))
                orders.append(f"report={to_us}")
            else:
                exceptions = self._exceptions(rules)
                orders = [f"except-{rules[path].name.lower()}={path}" for path in exceptions]
                orders += [f"except-socket={path}" for path in self._sockets(rules)]
                # Nothing new can be made in a folder that a grant goes around.
                usable = usable and not any(inside(path, temporary) for path in exceptions)
            if self._isolated and program and program.has_own_sandbox:
                orders.append("mounts-only=")  # Landlock would refuse its mounts
            else:
                orders += [f"{rule.name.lower()}={path}" for path, rule in rules.items() if rule]
                env = env if usable else {**env, "TMPDIR": self._policy.scratch}
            argv = launch(orders, argv)
            if copies and can_intercept():
                guard = FileGuard(self._policy, copies)
                argv = stack.enter_context(_intercepting(argv, guard.patterns, guard.answer))
            yield argv, env
            if refusal := read_refusal():
                refused(refusal.decode(errors="replace").strip())

    def _isolation(self, rules: dict[str, Access], covers: dict[str, str]) -> list[str]:
        policy = self._policy
        if (paths := tuple(rules)) not in self._mounts_for:
            self._mounts_for[paths] = self._mounts(rules)
        orders = ["isolate=" + ("" if self._network else "network"), *self._mounts_for[paths]]
        orders += [f"enter={namespace}" for namespace in policy.namespaces]
        orders += [order for overlay in policy.overlays for order in overlay.orders()]
        orders += [*(f"hide-socket={path}" for path in policy.sockets), "hide-terminals="]
        return orders + [x for file, copy in covers.items() for x in _cover(file, copy)]

    def _lasting_mounts(
        self, rules: dict[str, Access], copies: MaskedCopies | None
    ) -> dict[str, Mount]:
        """The mounts that a running command must keep.

        A locked path that did not exist at its start is left out, as it may be the command's own.
        """
        locked = (path for path in self._policy.locked if path in rules)
        covers = copies.current() if copies else {}
        return {
            **{path: Mount([f"hide={path}"], hides=True) for path in self._hidden},
            **{path: Mount([f"lock={path}"], hides=False) for path in locked},
            **{path: Mount(_cover(path, copy), hides=True) for path, copy in covers.items()},
        }

    @cached_property
    def _hidden(self) -> list[str]:
        """The hidden paths that do not lie in a hidden folder."""
        policy = self._policy
        hidden = (path for path, access in policy.rules.items() if access is Access.HIDDEN)
        return [x for x in hidden if policy.access(os.path.dirname(x)) is not Access.HIDDEN]

    def _sockets(self, rules: dict[str, Access]) -> list[str]:
        hidden = [path for path, access in rules.items() if access is Access.HIDDEN]
        return [*self._policy.sockets, *hidden]

    def _existing_rules(self) -> dict[str, Access]:
        """The rules whose paths exist now, as a login may be made while a run goes on."""
        return {path: rule for path, rule in self._policy.rules.items() if os.access(path, os.F_OK)}

    def _mounts(self, rules: dict[str, Access]) -> list[str]:
        """An order to hide, lock or open each path whose rule differs from its folder's."""
        mounts: dict[str, str] = {}
        for path, access in rules.items():
            around = self._policy.access(os.path.dirname(path))
            if access is around:
                continue
            if access is not Access.WRITE:
                # A mount point cannot be renamed.
                mounts.update(dict.fromkeys(self._policy.movable_parents(path), "open"))
                mounts[path] = "hide" if access is Access.HIDDEN else "lock"
            elif any(folder in mounts for folder in parents(path)):
                mounts[path] = "open"
        return [f"{verb}={path}" for path, verb in sorted(mounts.items())]

    def _exceptions(self, rules: dict[str, Access]) -> list[str]:
        """The paths that are closed by granting their siblings in place of their folder.

        Nothing new can be made in such a folder, so the work directory is spared where it can be.
        """
        policy = self._policy
        return [
            path
            for path, access in rules.items()
            if access < policy.access(os.path.dirname(path))
            and (os.path.isdir(path) or os.path.isfile(path))  # a socket is never opened
            and (access is Access.HIDDEN or not inside(path, policy.directory))
            and (path not in policy.locked or self._kernel_locks(path))
        ]
