"""Taking a round's changes out of the directory, for good or until a stopped run goes on."""

from loopctl import events as e
from loopctl.engine.authorship import from_tree
from loopctl.engine.context import Context
from loopctl.loop.best import take_back
from loopctl.loop.checker import Checker
from loopctl.loop.metric import unrecorded
from loopctl.loop.originals import Files
from loopctl.text import summarize_names
from loopctl.workspace.archive import Blob
from loopctl.workspace.scan import changed_at


def files_to_revert(context: Context, checker: Checker, since: str | None) -> Files:
    """What to write to take back the agents' work since that tree. The user's edits stay."""
    workspace, snapshots, started = context.workspace, context.snapshots, context.state.started
    assert checker.originals and started
    edited = checker.originals.changes(snapshots[-1].tree)

    def is_agents_work(by: e.Author, path: str) -> bool:
        if by == "unknown":  # after a crash, it counts if it was written since the run went on
            return changed_at(workspace.directory, path) > started.at * 1e9
        return by == "run" or (by == "check" and path in edited)

    files: dict[str, Blob | None] = {}
    for later, changes in workspace.archive.changes_along(from_tree(snapshots, since)):
        for path, change in changes.items():
            if later.by == "user":
                files.pop(path, None)
            elif is_agents_work(later.by, path):
                files.setdefault(path, change.before)
    return {
        path: old for path, old in files.items() if Blob.of_file(workspace.directory / path) != old
    }


def revert(context: Context, checker: Checker, since: str | None) -> str | None:
    """Undo that work outside any round's diff, and return the tree."""
    take_back_unrecorded(context, checker)
    return take_back(context, files_to_revert(context, checker, since))


def take_back_unrecorded(context: Context, checker: Checker) -> list[str]:
    """Undo the agents' changes to the files that snapshots leave out, and return their paths."""
    context.snapshot()
    if paths := unrecorded.take_back(context, checker):
        context.snapshot("run", round=0)
        context.notice_once(
            f"A round's changes to files that git ignores do not count, and were set aside: "
            f"{summarize_names(paths)}."
        )
    return paths


def shelve(context: Context, checker: Checker, since: str | None) -> None:
    """Take an unfinished round's changes out of the directory, and keep them for `unshelve`."""
    unfinished = context.snapshot()
    left = revert(context.at("shelved"), checker, since)
    if unfinished and left and unfinished != left:
        context.run.journal.buffer(e.Shelved(context.key, (left, unfinished)))


def unshelve(context: Context) -> None:
    """Bring back the round that was under way, except in files that have been edited since."""
    if trees := context.state.shelved.get(context.key):
        workspace = context.workspace
        files = {
            path: change.after
            for path, change in workspace.archive.changes(*trees).items()
            if Blob.of_file(workspace.directory / path) == change.before
        }
        workspace.put_back(files, context.at("unshelved").key)
        context.snapshot("run", round=0)
        context.run.journal.commit(e.Shelved(context.key, None))


def mark_milestone(context: Context, undone: Files, title: str, words: str) -> None:
    """Make a kept round a commit of its own, if the run delivers a branch."""
    workspace = context.workspace
    if any(milestone.key == context.key for milestone in context.state.milestones):
        return  # a crash came between the event and the end of its step
    now = {path: Blob.of_file(workspace.directory / path) for path in undone}
    before, tree = (workspace.archive.tree_with(None, files) for files in (undone, now))
    context.keep(before, tree)
    context.run.journal.buffer(e.Milestone(context.key, before, tree, title, words))
