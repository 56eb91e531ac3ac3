"""Masked copies of .env files for an agent program, which sends what it reads to its model."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from loopctl.process.command import create
from loopctl.process.sandbox.policy import Policy
from loopctl.process.secrets import MASK, envfiles, mask, unmask, variable_of
from loopctl.process.secrets.known import known


def masked_env_files(policy: Policy, keep: Collection[str]) -> Iterator[tuple[str, Path]]:
    """Each file that holds secrets, with a copy in which only the variables in `keep` have them."""
    files = [*known().env_files, *envfiles.survey(Path(policy.directory))[0]]
    for file in dict.fromkeys(map(os.path.realpath, files)):
        text = envfiles.read(Path(file)) if policy.may_read(file) else ""
        masked = _masked(text, keep)
        # Git would take the masks in a tracked file for a change, and could commit them.
        if masked != text and not _is_tracked(Path(file)):
            copy = Path(policy.scratch, f"env-{os.urandom(4).hex()}")
            with create(copy) as target:
                target.write(masked.encode())
            yield file, copy


def _masked(text: str, keep: Collection[str]) -> str:
    def unless_kept(found: re.Match[str]) -> str:
        return unmask(found[0]) if variable_of(found[1]) in keep else found[0]

    if (masked := mask(text)) == text:
        return text
    # In quotes, so that a shell can still source the file.
    return re.sub(rf"(?m)=({MASK})(?=\s|$)", r"='\1'", re.sub(MASK, unless_kept, masked))


def _is_tracked(file: Path) -> bool:
    options = ["-c", "safe.directory=*", "-c", "core.fsmonitor=false", "--literal-pathspecs"]
    listed = subprocess.run(
        ["git", *options, "ls-files", "--", file.name],
        cwd=file.parent,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return bool(listed.stdout)
