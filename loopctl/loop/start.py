"""How things stood when a loop began, in its directory and beyond it."""

import os
import re
import shlex
from pathlib import Path

import msgspec

from loopctl import events as e
from loopctl.check.files import CheckFiles, ProtectSettings, outside
from loopctl.engine.context import Context
from loopctl.spec.model import Spec
from loopctl.workspace.archive import Blob
from loopctl.workspace.base import Workspace

LOOP_DIR = "$LOOPCTL_LOOP_DIR"  # a stored path may begin so, since that folder differs on workers


class StartState(msgspec.Struct):
    tree: str | None = None
    position: int = 0  # how many snapshots the run had by then
    setting: ProtectSettings | None = None  # for another run to judge by, if this one crashes
    outside: dict[str, bytes | None] = {}  # the check's files beyond the directory; None if absent
    unrecorded: dict[str, tuple[int, int]] = {}  # its files that are too large for a snapshot
    inherited: dict[str, e.StoredChange] = {}  # what earlier runs changed, and nobody accepted
    since: float = 0.0  # dependencies must not have been edited after this; 0 for the baseline
    build_settings: dict[str, str] = {}  # as they were before earlier runs changed them
    ignored: list[str] = []  # what earlier runs left that may steer the check

    @property
    def has_inherited(self) -> bool:
        """Whether earlier runs left anything that is still to be judged."""
        return bool(self.inherited or self.since or self.build_settings or self.ignored)

    def changed_outside(self, loop_dir: str | None) -> dict[Path, bytes | None]:
        """The files beyond the directory that differ now, with what they held."""
        originals = {_located(name, loop_dir): old for name, old in self.outside.items()}
        return {path: old for path, old in originals.items() if _content(path) != old}


def protect_settings(spec: Spec, workspace: Workspace) -> ProtectSettings:
    commands = [check.run for check in spec.verify]
    metric = _with_inputs(spec.metric.run, workspace) if spec.metric else ""
    return ProtectSettings(
        commands, _patterns(spec), workspace.spec_file, loop_dir_of(workspace), metric
    )


def _with_inputs(command: str, workspace: Workspace) -> str:
    """The command with its inputs assigned before it, so that files which they name are found."""
    names = dict.fromkeys(re.findall(r"LOOPCTL_INPUT_\w+", command))
    values = (f"{name}={shlex.quote(workspace.variables.get(name, ''))}\n" for name in names)
    return "".join(values) + command


def _patterns(spec: Spec) -> list[str]:
    """`protect`, with a plan of tasks among the locked files."""
    if not spec.tasks:
        return list(spec.protect)
    only_exempts = bool(spec.protect) and all(glob.startswith("!") for glob in spec.protect)
    plan = re.sub(r"[][*?\\]", r"\\\g<0>", spec.tasks.file)
    return [*["auto"] * only_exempts, *spec.protect, f"/{plan}"]


def loop_dir_of(workspace: Workspace) -> str | None:
    return workspace.variables.get("LOOPCTL_LOOP_DIR")


def read_outside(context: Context, files: CheckFiles) -> dict[str, bytes | None]:
    """The parts of the check that lie beyond the directory, where no snapshot reaches."""
    paths, loop_dir = list(files.outside), loop_dir_of(context.workspace)
    if "auto" in context.plan.spec.protect:
        paths += outside.code_in(named_outside(context, True) | named_outside(context, False))
        paths += files.settings_above()
    return {portable(path, loop_dir): _content(path) for path in paths}


def named_outside(context: Context, hidden: bool) -> set[Path]:
    """The files beyond the directory that the hidden checks name, or that the visible ones do."""
    spec = context.plan.spec
    commands = [check.run for check in spec.verify if check.hidden == hidden]
    commands += [spec.metric.run] if spec.metric and not hidden else []
    loop_dir = loop_dir_of(context.workspace)
    return outside.named(
        commands, context.workspace.directory, Path(loop_dir) if loop_dir else None
    )


def as_blob(workspace: Workspace, path: Path, content: bytes | None) -> Blob | None:
    """Store an outside file's original content. A deleted file is taken to be executable."""
    is_plain = path.is_file() and not os.access(path, os.X_OK)
    mode = "100644" if is_plain else "100755"
    return None if content is None else workspace.archive.write(content, mode)


def size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat() if os.path.isfile(path) else None
    return (status.st_size, status.st_mtime_ns) if status else (0, 0)


def portable(path: Path, loop_dir: str | None) -> str:
    """A path as it is stored: from $LOOPCTL_LOOP_DIR, if it lies in the loop's folder."""
    is_the_loops = loop_dir and path.is_relative_to(loop_dir)
    return f"{LOOP_DIR}/{path.relative_to(loop_dir or '')}" if is_the_loops else str(path)


def _located(name: str, loop_dir: str | None) -> Path:
    """The real path for one that `portable` gave."""
    first, _, rest = name.partition("/")
    return Path(loop_dir, rest) if first == LOOP_DIR and loop_dir else Path(name)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
