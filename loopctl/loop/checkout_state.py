"""Whether a pass in a worktree or a clone needs a tag, a git setting, a commit or a permission.

No branch carries those. The user's checkout shares some with a worktree, so a person is asked.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from loopctl.engine.context import Context
from loopctl.loop.checker import Checker
from loopctl.loop.facts import RoundFacts, checkout_to_deliver
from loopctl.loop.rules import Doubt
from loopctl.text import summarize_names
from loopctl.workspace.base import Workspace
from loopctl.workspace.git import printable_path, summarize_paths
from loopctl.workspace.paths import write_whole
from loopctl.workspace.repository.checkout_state import GitState, unusual_modes, with_usual_modes

RECORD = "checkout-state"  # among a run's files, and never published: git's settings hold logins


class _Record(msgspec.Struct):
    git: GitState
    unusual_modes: set[bytes]  # which `setup` or the check gave


def record_checkout_state(context: Context) -> None:
    """Record how things stand before the first agent works in this checkout."""
    workspace, file = context.workspace, context.run.store.folder(context.run.id) / RECORD
    if (top := checkout_to_deliver(context)) and workspace.snapshots and not file.exists():
        modes = unusual_modes(workspace.directory, workspace.snapshots.files)
        record = _Record(GitState.of(top), {*map(os.fsencode, modes)})
        write_whole(file, msgspec.msgpack.encode(record))


def needs_checkout_state(facts: RoundFacts, checker: Checker) -> Iterator[Doubt]:
    """If any of those has changed since that record, run the check as things stood then."""
    context, workspace = facts.context, facts.context.workspace
    file = context.run.store.folder(context.run.id) / RECORD
    if not ((top := checkout_to_deliver(context)) and workspace.snapshots and file.exists()):
        return
    start = msgspec.msgpack.decode(file.read_bytes(), type=_Record)
    unusual = unusual_modes(workspace.directory, workspace.snapshots.files)
    modes = {x: mode for x, mode in unusual.items() if os.fsencode(x) not in start.unusual_modes}
    now = GitState.of(top)
    in_git = [*_changes(start.git, now, "\n".join(facts.files.found.texts))]
    if not (modes or in_git):
        return
    with ExitStack() as stack:
        stack.enter_context(with_usual_modes(workspace.directory, modes))
        if in_git and (top / ".git").is_file():
            stack.enter_context(_pointed_at_copy(workspace, top, start.git, now))
        elif in_git:
            stack.enter_context(start.git.applied(top, now))
        checked = checker.check_with(context.at("checkout"), facts.report.text, {}, facts.expected)
    if not checked.by_standard_of(facts.checked).is_as_good_as(facts.checked):
        names = [*in_git, *[f"the permissions of {summarize_paths(modes)}"] * bool(modes)]
        sentence = f"The check fails without what no branch carries: {summarize_names(names)}"
        yield Doubt("behaviour", sentence, [], False)


@contextmanager
def _pointed_at_copy(
    workspace: Workspace, top: Path, state: GitState, now: GitState
) -> Iterator[None]:
    """Have a worktree use a copy of its repository in that state, since the real one is shared."""
    workspace.scratch.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        link, pointer = (
            top / ".git",
            os.fsencode(f"gitdir: {state.rebuild(top, now, Path(folder))}\n"),
        )
        with workspace.temporarily({str(link): workspace.archive.write(pointer)}):
            link.write_bytes(pointer)  # git checks out no file of this name
            yield


def _changes(before: GitState, now: GitState, check: str) -> Iterator[str]:
    """The changes in git that may matter to a check with this text, in words."""
    for ref in sorted({os.fsdecode(name) for name, _ in before.refs.items() ^ now.refs.items()}):
        # The user and other runs move branches and the stash all the time.
        branch = re.sub(r"^refs/(?:heads/|(?=stash$))", "", ref)
        if branch == ref or re.search(rf"(?<![\w-]){re.escape(branch)}(?![\w-])", check):
            yield f"the change to {printable_path(ref)}"
    if before.settings != now.settings:
        yield "the change to git's settings or hooks"
    if before.head != now.head and re.search(r"\bgit\b", check):
        yield "the agents' own commits"
