"""Issues and pull requests. One more forge is one new file, and one entry in FORGES."""

import os
import shutil
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.run.forge.base import Forge
from loopctl.run.forge.github import GitHub
from loopctl.run.forge.gitlab import GitLab
from loopctl.workspace.git import user_git
from loopctl.workspace.repository.remotes import address_of, host_of, remote_of

FORGES: dict[str, type[Forge]] = {"github": GitHub, "gitlab": GitLab}


def forge_of(directory: Path, link: str = "") -> Forge:
    """The forge that a link points at, or else the one that the directory's remote is on."""
    remote = remote_of(directory)
    address = address_of(directory, remote) if remote else ""
    kind = _kind_at(link if host_of(link) else address, directory)
    # Among several remotes, the program would prefer an upstream to the one that is pushed to.
    has_several = "\n" in user_git(directory, "remote", check=False)
    return kind(directory, address if has_several and host_of(address) else None)


def _kind_at(address: str, directory: Path) -> type[Forge]:
    host = host_of(address)
    kinds = [kind for word, kind in FORGES.items() if word in host] or list(FORGES.values())
    is_gitlab_project = os.environ.get("GITLAB_HOST") or (directory / ".gitlab-ci.yml").exists()
    if "/-/" in address or is_gitlab_project:  # a host of one's own has any name
        kinds.sort(key=lambda kind: kind is not GitLab)
    if found := next((kind for kind in kinds if shutil.which(kind.program)), None):
        return found
    programs = " or ".join(kind.program for kind in kinds)
    raise UsageError(f"Issues and pull requests need {programs}, which is not on PATH.")
