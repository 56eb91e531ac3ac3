"""A run's changes as commits: one for each milestone, and one for whatever follows them.

The same journal always gives the same commits, so a delivery can be repeated after a crash.
"""

import os
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from loopctl.engine.state import State
from loopctl.run.delivery.message import Message, compose
from loopctl.run.delivery.record import Worktree
from loopctl.run.history.changes import work_of
from loopctl.spec.inputs import fill
from loopctl.store import Store
from loopctl.workspace.archive import Archive, Change
from loopctl.workspace.git import summarize_paths, user_git
from loopctl.workspace.repository import branch

SUBJECTS_READ = 20  # of the project's latest commits, for its convention


class Commits(NamedTuple):
    tip: str  # the worktree's base, if nothing changed
    by_milestone: dict[str, str]
    notes: list[str]


def commit_work(store: Store, state: State, record: Worktree) -> Commits:
    """Commit the run's work on the worktree's base, without what setup and the checks wrote."""
    return commit_rest(store, state, record, commit_milestones(store, state, record))


def commit_milestones(store: Store, state: State, record: Worktree) -> Commits:
    by_milestone = _committed_before(state, record)
    tip = next(reversed(by_milestone.values()), record.base)
    if to_commit := state.milestones[len(by_milestone) :]:
        store.fetch_snapshots(state.run)
        committer = _Committer(store, state, record)
        with branch.index_of(committer.checkout, tip) as index:
            for each in to_commit:
                committer.stage(index, committer.archive.changes(each.before, each.tree))
                if (new := committer.commit(index, tip, each.words, each.title, each.at)) != tip:
                    tip = by_milestone[each.key] = new
    return Commits(tip, by_milestone, [])


def commit_rest(store: Store, state: State, record: Worktree, earlier: Commits) -> Commits:
    """Add one commit with whatever of the run's work the earlier ones lack."""
    committer, top, notes = _Committer(store, state, record), store.worktree_folder(state.run), []
    with branch.index_of(committer.checkout, record.base) as index:
        if record.folder != "." and (top / ".git").exists():
            # Snapshots do not reach there, but the check may have needed these changes.
            branch.stage_all(top, index, ".", f":(exclude,literal){record.folder}", home=store.home)
            if outside := branch.staged_paths(committer.checkout, index, record.base):
                names = summarize_paths(outside)
                notes.append(f"The branch also has the changes outside {record.folder}: {names}.")
        if left_out := committer.stage(index, work_of(store, state).changes):
            names = summarize_paths(left_out)
            notes.append(f"Changes in submodules are not on the branch: {names}.")
        edited_at = (snapshot.at for snapshot in state.snapshots if snapshot.by == "run")
        at = max(edited_at, default=state.created.at)
        tip = committer.commit(index, earlier.tip, reply_of(state), purpose_of(state), at)
    return Commits(tip, earlier.by_milestone, notes)


class _Committer:
    """Puts a run's changes in an index of the repository, and commits that under a message."""

    def __init__(self, store: Store, state: State, record: Worktree) -> None:
        self.checkout, self.archive = Path(record.repository), Archive(store.home)
        self._state, self._folder, self._subjects = state, record.folder, earlier_subjects(record)

    def stage(self, index: str, changes: Mapping[str, Change]) -> list[str]:
        """Return the paths that are left out, since they lie in submodules."""
        changes = {os.path.normpath(f"{self._folder}/{p}"): c for p, c in changes.items()}
        files = {path: change.after for path, change in changes.items()}
        left_out = branch.stage_blobs(self.archive, self.checkout, index, files)
        modes = {
            path: after.mode
            for path, (before, after) in changes.items()
            if after and after.mode != (before.mode if before else "100644")
        }
        if modes and self._state.is_in_worktree:  # the user's own disk may have no true modes
            branch.stage_modes(self.checkout, index, modes)
        return left_out

    def commit(self, index: str, parent: str, words: str, purpose: str, at: float) -> str:
        message = compose(words.replace(f"{self._state.directory}/", ""), purpose, self._subjects)
        return branch.commit_index(self.checkout, index, parent, _text(self._state, message), at)


def _committed_before(state: State, record: Worktree) -> dict[str, str]:
    """The first milestones' commits, if an earlier stop made them and the repository has them."""
    if record.uncommitted:  # those were made anew, without the user's work
        return {}
    keys = takewhile(state.commits.__contains__, (milestone.key for milestone in state.milestones))
    commits = {key: state.commits[key] for key in keys}
    last = next(reversed(commits.values()), None)
    return commits if last and branch.exists(Path(record.repository), last) else {}


def earlier_subjects(record: Worktree) -> list[str]:
    options = ("--no-merges", "--no-show-signature", f"-{SUBJECTS_READ}", "--format=%s")
    start = record.head or record.base
    return user_git(Path(record.repository), "log", *options, start, "--").splitlines()


def reply_of(state: State) -> str:
    return state.result if isinstance(state.result, str) else ""


def purpose_of(state: State) -> str:
    """What the run is for, in a line."""
    spec, source = state.plan.spec, state.definition.source
    if source:
        return source.title
    texts = (fill(text, state.plan.inputs).strip() for text in (spec.goal, spec.title))
    plan = f"Work through {spec.tasks.file}" if spec.tasks else spec.name
    return " ".join(next(filter(None, texts), plan).partition("\n\n")[0].split())


def _text(state: State, message: Message) -> str:
    source = state.definition.source
    trailers = [f"Refs: {source.url}"] if source and source.closes else []
    trailers.append(f"{branch.RUN_TRAILER}: {state.run}")
    return "\n\n".join(filter(None, [*message, "\n".join(trailers)]))
