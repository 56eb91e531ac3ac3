"""The remote that a checkout pushes to, and the branches there."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loopctl.workspace.git import user_git
from loopctl.workspace.repository import lfs
from loopctl.workspace.repository.clones import UNATTENDED


class Branches(NamedTuple):
    tips: dict[str, str]
    default: str | None


def current_branch(directory: Path) -> str:
    """The branch that is checked out. Empty if HEAD is detached."""
    return user_git(directory, "branch", "--show-current", check=False)


def remote_of(directory: Path) -> str | None:
    """The remote that `git push` would use, or else the only one."""
    names = user_git(directory, "remote", check=False).split()
    here = current_branch(directory)
    keys = (f"branch.{here}.pushRemote", "remote.pushDefault", f"branch.{here}.remote")
    chosen = [user_git(directory, "config", key, check=False) for key in keys]
    only = names if len(names) == 1 else []
    return next((name for name in (*chosen, "origin", *only) if name in names), None)


def address_of(directory: Path, remote: str) -> str:
    """A remote's URL, without any login that it holds."""
    url = user_git(directory, "config", f"remote.{remote}.url", check=False)
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def host_of(address: str) -> str:
    """The host in a remote's address. Empty for a local path."""
    found = re.match(r"[\w+]+://(?:[^/]*@)?([^/:]+)|(?:[^/@]*@)?([^/:]+):(?!//)", address)
    return (found[1] or found[2]).lower() if found else ""


@dataclass(frozen=True)
class Remote:
    checkout: Path
    name: str
    login_helper: str = ""  # a git credential helper, asked after the user's own

    def branches(self) -> Branches:
        listed = self._git("ls-remote", "--symref", "--", self._url(), "HEAD", "refs/heads/*")
        tips = re.findall(r"(?m)^(\w+)\trefs/heads/(.+)$", listed)
        default = re.search(r"(?m)^ref: refs/heads/(.+)\tHEAD$", listed)
        return Branches({name: tip for tip, name in tips}, default[1] if default else None)

    def fetch(self, *branches: str) -> None:
        """Fetch the commits of these branches, without changing any ref."""
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        self._git("fetch", *options, "--", self._url(), *(f"refs/heads/{x}" for x in branches))

    def push(self, commit: str, branch: str, replaces: str, dry_run: bool = False) -> None:
        """Set a branch, if it still is at `replaces`. An empty one stands for no branch."""
        if not dry_run and lfs.is_used(self.checkout, commit):  # as its hook would, if hooks ran
            self._git("lfs", "push", self.name, commit)
        ref = f"refs/heads/{branch}"
        options = ["-q", "--no-follow-tags", "--no-recurse-submodules", *["--dry-run"] * dry_run]
        lease = f"--force-with-lease={ref}:{replaces}"
        self._git("push", *options, lease, "--", self.name, f"{commit}:{ref}")

    def _url(self) -> str:
        return user_git(self.checkout, "remote", "get-url", "--push", "--", self.name)

    def _git(self, *args: str) -> str:
        helper = ("-c", f"credential.helper={self.login_helper}") if self.login_helper else ()
        return user_git(self.checkout, *helper, *args, stdin=b"", check=True, **UNATTENDED)
