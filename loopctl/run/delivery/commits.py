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
from loopctl.run.delivery.record import Worktree, top_of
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


def commit_work(store: Store, state: State, record: Worktree, is_whole: bool = True) -> Commits:
    """On the worktree's base, without what setup and the checks wrote.

    Unless `is_whole`, they end with the last milestone.
    """
    checkout, top, archive = Path(record.repository), top_of(store, state.run), Archive(store.home)
    by_milestone, notes = _committed_before(state, record), list[str]()
    tip = next(reversed(by_milestone.values()), record.base)
    subjects = earlier_subjects(record)
    changes = work_of(store, state).changes  # which also fetches the archive of a shared store

    def stage(index: str, changes: Mapping[str, Change]) -> list[str]:
        files = {os.path.normpath(f"{record.folder}/{p}"): c.after for p, c in changes.items()}
        return branch.stage_blobs(archive, checkout, index, files)

    def commit(index: str, words: str, purpose: str, at: float) -> str:
        message = compose(words.replace(f"{state.directory}/", ""), purpose, subjects)
        return branch.commit_index(checkout, index, tip, _text(state, message), at)

    with branch.index_of(checkout, tip) as index:
        for milestone in state.milestones[len(by_milestone) :]:
            stage(index, archive.changes(milestone.before, milestone.tree))
            if (new := commit(index, milestone.words, milestone.title, milestone.at)) != tip:
                tip = by_milestone[milestone.key] = new
    if not is_whole:
        return Commits(tip, by_milestone, notes)
    with branch.index_of(checkout, record.base) as index:
        if record.folder != "." and (top / ".git").exists():
            # Snapshots do not reach there, but the check may have needed these changes.
            branch.stage_all(top, index, ".", f":(exclude,literal){record.folder}", home=store.home)
            if outside := branch.staged_paths(checkout, index, record.base):
                where = f"outside {record.folder}"
                notes.append(
                    f"The branch also has the changes {where}: {summarize_paths(outside)}."
                )
        if left_out := stage(index, changes):
            notes.append(
                f"Changes in submodules are not on the branch: {summarize_paths(left_out)}."
            )
        edited_at = (snapshot.at for snapshot in state.snapshots if snapshot.by == "run")
        at = max(edited_at, default=state.created.at)
        tip = commit(index, reply_of(state), purpose_of(state), at)
    return Commits(tip, by_milestone, notes)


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
