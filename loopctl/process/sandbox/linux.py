"""Turns a policy into orders for the launcher.

Landlock only grants, and a grant covers all that lies below it. An exception inside a grant is a
mount in a private namespace. Where those are not permitted, the grant goes around the exception.
"""

import marshal
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

from loopctl.errors import UsageError
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox.masked_files import replacements
from loopctl.process.sandbox.overlay import overlays_on
from loopctl.process.sandbox.policy import TURN_OFF, Access, Policy, inside, parents

_compiled_files: dict[str, IO[bytes]] = {}  # by their source


def has_landlock() -> bool:
    from loopctl.process.sandbox import launcher

    return launcher.landlock_version() > 0


@cache
def has_namespaces(network: bool) -> bool:
    """Whether private mounts work. Ubuntu, for one, grants a namespace but not its mounts."""
    orders = ["isolate=" + ("" if network else "network"), "lock=/dev/null", "hide=/dev/pts"]
    return _can_follow([*orders, "hide-terminals="], "/")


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
def hearing_refusal(refused: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Variables that have the launcher say why it ran nothing, where no command can write."""
    if sys.platform != "linux":
        yield {}
        return
    with open(os.memfd_create("refusal"), "rb") as file:
        yield {"LOOPCTL_REFUSAL": path_for_children(file.fileno())}
        if message := file.read():
            refused(message.decode(errors="replace").strip())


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
    """Compiling would be a fifth of each command's start. No confined command can open this."""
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


class Landlock:
    def __init__(self, policy: Policy, network: bool) -> None:
        self._policy = policy
        self._network = network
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

    def locks(self, path: str) -> bool:
        """Whether the kernel keeps commands from changing this locked path."""
        # Git makes lock files beside its config, so a grant cannot go around that. A linked
        # worktree has a folder of its own for them.
        return self._isolated or os.path.dirname(path) == self._policy.shared_git_folder

    def wrap(
        self, argv: list[str], env: dict[str, str], program: ProgramNeeds | None
    ) -> tuple[list[str], dict[str, str]]:
        rules = self._existing_rules()
        temporary = os.path.realpath(env.get("TMPDIR") or "/tmp")
        usable = self._policy.access(temporary) is Access.WRITE
        covers = replacements(self._policy, program.variables) if program else {}
        if self._isolated:
            orders = ["isolate=" + ("" if self._network else "network"), *self._mounts(rules)]
            orders += [f"enter={namespace}" for namespace in self._policy.namespaces]
            orders += [order for overlay in self._policy.overlays for order in overlay.orders()]
            orders += [*(f"hide-socket={path}" for path in self._policy.sockets), "hide-terminals="]
            for file, masked in covers.items():
                orders += [f"cover={file}", f"with={masked}"]
            if program and program.has_own_sandbox:  # Landlock would refuse its mounts
                return launch([*orders, "mounts-only="], argv), env
        else:
            exceptions = self._exceptions(rules)
            orders = [f"except-{rules[path].name.lower()}={path}" for path in exceptions]
            orders += [f"except-socket={path}" for path in self._sockets(rules)]
            # Nothing new can be made in a folder that a grant goes around.
            usable = usable and not any(inside(path, temporary) for path in exceptions)
        if not usable:
            env = {**env, "TMPDIR": self._policy.scratch}
        orders += [f"{access.name.lower()}={path}" for path, access in rules.items() if access]
        argv = launch(orders, argv)
        if covers and not self._isolated:
            paths = [path for pair in covers.items() for path in pair]
            argv = [*_python_running(_sources()["interceptor"]), *paths, "--", *argv]
        return argv, env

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
            and (path not in policy.locked or self.locks(path))
        ]
