"""Telling the run's changes from the user's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from loopctl.engine.context import Context
from loopctl.errors import Halt, UsageError
from loopctl.events import Author, Snapshot
from loopctl.workspace.archive import Change


class Authorship(NamedTuple):
    own: dict[str, Change]  # by agents, checks or loopctl alone
    unsure: dict[str, Change]  # made after a crash, or by both the run and the user
    users: dict[str, Change]


def authorship(context: Context, since: str) -> Authorship:
    """Who made each difference between the tree `since` and the run's latest snapshot.

    If no snapshot of the run is that tree, every change of the run is taken into account.
    """
    archive, snapshots = context.workspace.archive, list(context.state.snapshots)
    authors: dict[str, set[Author]] = {}
    for snapshot, changes in archive.changes_along(from_tree(snapshots, since)):
        for path in changes:
            authors.setdefault(path, set()).add(snapshot.by)
    result = Authorship({}, {}, {})
    for path, change in archive.changes(since, snapshots[-1].tree if snapshots else since).items():
        if (who := authors.get(path)) == {"user"}:
            result.users[path] = change
        elif who and who <= {"run", "check"}:
            result.own[path] = change
        else:
            result.unsure[path] = change
    return result


def from_tree(snapshots: Sequence[Snapshot], tree: str | None) -> Sequence[Snapshot]:
    """The last snapshot of this tree, and the later ones. All of them if none is of that tree."""
    first = max((n for n, snapshot in enumerate(snapshots) if snapshot.tree == tree), default=0)
    return snapshots[first:]


def take_back(context: Context, changes: Mapping[str, Change], by: Author = "run") -> None:
    """Revert these changes, and record that as the doing of `by`. What goes is set aside."""
    if changes:
        context.workspace.put_back({path: old for path, (old, _) in changes.items()}, context.key)
        context.snapshot(by)


@contextmanager
def only_tools_write(context: Context, has_servers: bool = False) -> Iterator[None]:
    """Wrap a built-in agent's work, so that changes between its tool calls count as the user's.

    `has_servers` says that processes of the agent's, such as MCP servers, live between the calls.
    """
    if not context.is_in_work_directory:
        yield
        return
    writers = context.run.writers
    if context.state.definition.graph and not writers.seen():
        context.snapshot("run")  # what the graph's own code has written
    with ExitStack() as stack:
        if has_servers or context.state.definition.graph:
            stack.enter_context(writers.active("unknown"))
        try:
            yield
        finally:
            with suppress(Halt, UsageError):  # whatever ended the work matters more
                context.snapshot()


@contextmanager
def tool_writes(context: Context, file: Path | None = None) -> Iterator[None]:
    """Wrap a tool call, so that its changes count as the run's.

    With `file`, it writes only that.
    """
    if not context.is_in_work_directory:
        yield
        return
    directory, only = context.workspace.directory, None
    if file and file.is_relative_to(directory):
        only = str(file.relative_to(directory))
    context.snapshot(only=only)
    try:
        with nullcontext() if only else context.run.writers.active("run"):
            yield
    finally:
        with suppress(Halt, UsageError):
            context.snapshot("run", only=only)
