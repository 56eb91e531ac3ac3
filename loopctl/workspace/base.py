"""The place where steps do their work: a directory, and the rules that hold in it."""

import os
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from loopctl.process.command import create
from loopctl.process.secrets import without_secrets
from loopctl.workspace.git import REPOSITORY_VARIABLES
from loopctl.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from loopctl.check.files import Protection
    from loopctl.process.sandbox import Sandbox
    from loopctl.spec.model import Sandbox as SandboxSettings

# No command gets these. The store would let it forge a verdict, and so would a CI runner's files.
WITHHELD = REPOSITORY_VARIABLES | {
    "LOOPCTL_DATABASE_URL",
    "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY",
}  # fmt: skip


@dataclass(frozen=True)
class Workspace:
    directory: Path
    scratch: Path  # a temporary folder that confined commands can read, unlike the store
    home: Path
    confinement: "SandboxSettings"
    hidden: tuple[Path, ...] = ()  # files of hidden checks, which confined agents cannot read
    spec_file: str | None = None  # the loop's own file, if it lies in the directory
    variables: dict[str, str] = field(default_factory=dict)
    snapshots: Snapshots | None = None
    protection: "Protection | None" = None

    @cached_property
    def sandbox(self) -> "Sandbox | None":
        settings = self.confinement
        if not settings.enabled:
            return None
        from loopctl.process.sandbox import Sandbox

        return Sandbox(
            self.directory,
            state=self.home,
            scratch=self.scratch,
            write=settings.write,
            network=settings.network,
            hide=self.hidden,
        )

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if name not in WITHHELD and not name.startswith("LOOPCTL_INPUT_")
        }

    def environment(self, confined: bool) -> dict[str, str]:
        env = self._inherited
        if confined and self.confinement.enabled:
            env = without_secrets(env, keep=self.confinement.pass_env)
        return {**env, "PWD": str(self.directory), **self.variables}

    def share(self, name: str, content: str | Path) -> Path:
        """Put text, or a copy of a file, where commands and agents can read it."""
        self.scratch.mkdir(mode=0o700, exist_ok=True)
        with create(self.scratch / name) as file:
            if isinstance(content, str):
                file.write(content.encode(errors="replace"))
            else:
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
        return self.scratch / name
