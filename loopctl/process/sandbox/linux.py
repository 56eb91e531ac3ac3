"""Turns a policy into orders for the launcher.

Landlock only grants, and a grant covers all that lies below it. An exception inside a grant is a
mount in a private namespace. Where those are not permitted, the grant goes around the exception.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.process.needs import ProgramNeeds
from loopctl.process.sandbox.masked_files import masked_env_files
from loopctl.process.sandbox.overlay import overlays_on
from loopctl.process.sandbox.policy import TURN_OFF, Access, Policy, inside, parents


def has_landlock() -> bool:
    from loopctl.process.sandbox import launcher

    return launcher.landlock_version() > 0


@cache
def has_namespaces(network: bool) -> bool:
    """Whether private mounts work. Ubuntu, for one, grants a namespace but not its mounts."""
    orders = ["isolate=" + ("" if network else "network"), "lock=/dev/null", "hide=/dev/pts"]
    return _can_follow(orders, "/")


def overlays_work(folders: Sequence[str], directory: str, scratch: str) -> bool:
    """Whether these folders can be overlaid, which depends on their file systems and mounts."""
    if sys.platform != "linux" or not folders or not has_namespaces(True):
        return False
    with overlays_on(folders, scratch) as overlays:
        orders = [order for overlay in overlays for order in overlay.orders()]
        return _can_follow(["isolate=", *orders], directory)


def _can_follow(orders: list[str], directory: str) -> bool:
    trial = subprocess.run(
        [*_launcher(), *orders, "--"], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True
    )
    return trial.returncode == 0


@cache
def _launcher() -> list[str]:
    # loopctl may be installed inside the work directory, where a command could rewrite the
    # launcher's file or the virtualenv's link to Python. So each is read only once.
    source = Path(__file__).with_name("launcher.py").read_text(encoding="utf-8")
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", source]


class Landlock:
    def __init__(self, policy: Policy, network: bool) -> None:
        self._policy = policy
        self._network = network
        self._isolated = has_namespaces(network)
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
        if self._isolated:
            orders = ["isolate=" + ("" if self._network else "network"), *self._mounts(rules)]
            orders += [order for overlay in self._policy.overlays for order in overlay.orders()]
            for file, masked in (
                masked_env_files(self._policy, program.variables) if program else ()
            ):
                orders += [f"cover={file}", f"with={masked}"]
            if program and program.has_own_sandbox:  # Landlock would refuse its mounts
                return [*_launcher(), *orders, "mounts-only=", "--", *argv], env
        elif program and program.has_own_sandbox:
            return argv, env
        else:
            exceptions = self._exceptions(rules)
            orders = [f"except-{rules[path].name.lower()}={path}" for path in exceptions]
            # Nothing new can be made in a folder that a grant goes around.
            usable = usable and not any(inside(path, temporary) for path in exceptions)
        if not usable:
            env = {**env, "TMPDIR": self._policy.scratch}
        orders += [f"{access.name.lower()}={path}" for path, access in rules.items() if access]
        return [*_launcher(), *orders, "--", *argv], env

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
