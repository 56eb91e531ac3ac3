"""What is known of a round when it is judged. Rules and objections are functions of this."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from loopctl.agents.team import Report
from loopctl.check.files import CheckFiles
from loopctl.check.run import Waived
from loopctl.engine.context import Context
from loopctl.loop.checks import CheckRun
from loopctl.loop.expected import ExpectedTests
from loopctl.loop.originals import Edit, Files
from loopctl.toolchains import is_folder_hook
from loopctl.workspace.git import printable_paths
from loopctl.workspace.ledger import Ledger
from loopctl.workspace.paths import CLOCK_LAG_SECONDS, parents
from loopctl.workspace.scan import changed_at


class CheckWith(Protocol):
    def __call__(self, name: str, files: Files, waived: Waived = None, build: str = "") -> CheckRun:
        """Run the checks, as a step of this name, while some paths hold other contents.

        `build` is a command to run first.
        """


@dataclass
class RoundFacts:
    context: Context
    report: Report
    checked: CheckRun  # on the files as they would be delivered
    expected: ExpectedTests
    edits: list[Edit]  # all since the loop began, not only this round's
    files: CheckFiles
    since: float  # the time from which a changed file may be the agents' work
    check_with: CheckWith
    under_originals: CheckRun | None = None  # if the check's files were changed
    ignored: Sequence[str] = ()  # files of the agents' that git ignores, and no pass may need
    written: Mapping[str, bool] = field(default_factory=dict)  # see `written_though_ignored`
    programs: Collection[str] = ()  # see `programs_of_agents`


def checkout_to_deliver(context: Context) -> Path | None:
    """The top of the worktree or clone whose work becomes a branch, if the step works there.

    A racer's copy is none: its work is judged again once it is merged.
    """
    workspace = context.workspace
    top = workspace.moves[0].copy if workspace.moves else workspace.directory
    is_delivered = workspace.delivers_branch and context.is_in_work_directory
    # Without its `.git`, git would go by any repository around it.
    return top if is_delivered and os.path.exists(top / ".git") else None


def ignored_by_agents(context: Context, known: Collection[str]) -> list[str]:
    """The ignored files that agents wrote in a worktree or a clone, where nobody else works.

    Those that are `known` count whatever their times, which change when a file is swapped out.
    So do known folders, as long as no recorded file lies in them.
    """
    directory, snapshots = context.workspace.directory, context.workspace.snapshots
    if not snapshots:
        return []
    folders = {x for x in known if os.path.isdir(directory / x) and not x.startswith("../")}
    if folders:
        folders -= {folder for path in snapshots.files for folder in parents(path)}
    return sorted({*folders, *by_agents(context, snapshots.ignored(), known)})


def new_folders_of(context: Context, baseline: CheckRun, since: float) -> list[str]:
    """The folders that agents made, and that hold nothing or only ignored files of theirs."""
    directory, snapshots = context.workspace.directory, context.workspace.snapshots
    if not (context.workspace.delivers_branch and snapshots):
        return []
    found = [x for x in snapshots.unrecorded_folders() if changed_at(directory, x) > since * 1e9]
    new = {x for x in found if not any(names for _, _, names in os.walk(directory / x))}
    if (old := baseline.unrecorded_folders) is not None and (full := {*found} - {*old, *new}):
        # Installed dependencies and caches are not among the ignored files.
        new |= full.intersection(x for path in snapshots.ignored() for x in parents(path))
    return printable_paths(new)


def by_agents(context: Context, paths: Iterable[str], known: Collection[str]) -> list[str]:
    """Those of these paths that last changed while agents were at work, or that are `known`."""
    directory, spans = context.workspace.directory, work_spans(context)
    return [x for x in paths if x in known or _is_in((directory / x).lstat().st_ctime, spans)]


def ignored_hooks(written: Mapping[str, bool]) -> list[str]:
    """Hook files that agents wrote in the user's directory, too deep for a snapshot to find."""
    return sorted(path for path, is_new in written.items() if is_new and is_folder_hook(path))


def written_though_ignored(context: Context) -> dict[str, bool]:
    """The ignored files that agents wrote in the user's directory, and whether each is new."""
    workspace = context.workspace
    if not (workspace.inventory and workspace.snapshots):
        return {}
    written, new = set(), set()
    for entry in Ledger(context.run.store.folder(context.run.id)).entries():
        path = os.fsdecode(entry.path)
        if entry.by == "run" and not (path in workspace.snapshots.files or path.startswith("../")):
            written.add(path)
        if entry.by in ("run", "check") and not entry.before:
            new.add(path)
    return {path: path in new for path in written if os.path.lexists(workspace.directory / path)}


def work_spans(context: Context) -> list[tuple[float, float]]:
    """The periods in which agents were at work, as start and end times."""
    steps = list(context.state.steps.values())
    # What setup installed is not the agent's, however soon after it the agent began.
    set_up = [step.ended for step in steps if step.kind == "setup" and step.ended]
    spans = []
    for step in steps:
        if step.kind == "work":
            earlier = [ended for ended in set_up if ended <= step.started]
            spans.append(
                (max([step.started - CLOCK_LAG_SECONDS, *earlier]), step.ended or step.started)
            )
    return spans


def agents_time(context: Context, since: float) -> Callable[[float], bool]:
    """Tells whether agents were at work at a moment, or earlier runs' agents after `since`."""
    spans, breaks = work_spans(context), context.state.clock.breaks
    inherited = [(since, context.state.created.at)]
    return lambda moment: (
        _is_in(moment, inherited) or (_is_in(moment, spans) and not _is_in(moment, breaks))
    )


def checks_time(context: Context) -> Callable[[float], bool]:
    """Tells whether a baseline or a round's own check was running at a moment."""
    own = (x for x in context.state.steps.values() if x.key.endswith(("baseline", "verify")))
    spans = [(step.started, step.ended) for step in own if step.kind == "check" and step.ended]
    return lambda moment: _is_in(moment, spans)


def _is_in(moment: float, spans: list[tuple[float, float]]) -> bool:
    return any(began < moment <= ended for began, ended in spans)
