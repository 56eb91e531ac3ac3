"""Whether a pass in a worktree or a clone needs something that its branch would lack.

For each such thing that the agents made, the check runs again without it.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from loopctl.files import project_top
from loopctl.loop.built_output import check_without
from loopctl.loop.facts import RoundFacts, by_agents, checkout_to_deliver, ignored_by_agents
from loopctl.loop.originals import Files
from loopctl.loop.references import code_among_caches
from loopctl.workspace.archive import MAX_FILE_BYTES
from loopctl.workspace.git import summarize_paths
from loopctl.workspace.paths import parents
from loopctl.workspace.repository import checked_out


def left_out_of_branch(facts: RoundFacts, known: Collection[str]) -> list[str]:
    """The agents' files and folders that no commit would hold, with those that are `known`."""
    context, workspace = facts.context, facts.context.workspace
    directory = workspace.directory
    others = [*workspace.snapshots.left_out] if workspace.snapshots else []
    if (top := checkout_to_deliver(context)) and top != directory:
        around = checked_out.uncommittable_around(top, directory, workspace.home)
        submodules = checked_out.Submodules(top, directory)
        others += (x for x in by_agents(context, around, known) if not submodules.is_as_pinned(x))
    present = (path for path in others if os.path.lexists(directory / path))
    found = {*ignored_by_agents(context, known), *by_agents(context, present, known)}
    return sorted(found.union(code_among_caches(facts, known)))


def undelivered_files(facts: RoundFacts) -> Iterator[str]:
    """The pass needs a file that git ignores, so the branch would fail its own check."""
    holds, objection = check_without(facts, facts.ignored)
    if not holds:
        named = set(facts.ignored).difference(*map(parents, facts.ignored))
        yield objection or (
            f"The check fails without files that git ignores, which would not be delivered "
            f"({summarize_paths(named)}). Move them, or change .gitignore. "
            "A folder needs a file in it that is delivered, a package must be declared, "
            f"a pipe must be made by the code, and a file may have {MAX_FILE_BYTES >> 20} MB."
        )


def changed_by_checkout(facts: RoundFacts) -> Iterator[str]:
    """The pass needs a recorded file that a checkout of the branch would make differently."""
    workspace = facts.context.workspace
    if not ((top := checkout_to_deliver(facts.context)) and facts.edits):
        return
    directory, edits = workspace.directory, {edit.path: edit for edit in facts.edits}
    submodules = checked_out.Submodules(top, directory)
    edited = {path for path in edits if not submodules.hold(path)}
    changed = (path for path in edits.keys() - edited if not submodules.is_as_pinned(path))
    in_submodules = {path: edits[path].before for path in changed}
    linked = {x: edits[x].after for x in edited if edits[x].after and _has_two_names(directory / x)}
    converted = checked_out.converted(workspace.archive, directory, edited)
    causes: dict[str, Files] = {
        "A branch holds no change inside a submodule": in_submodules,
        "git keeps no hard links": linked,
        "git changes line endings, as .gitattributes or core.autocrlf tells it": converted,
    }
    files = {path: blob for each in causes.values() for path, blob in each.items()}
    if not facts.check_with("checked-out", files).is_as_good_as(facts.checked):
        named = (f"{cause} ({summarize_paths(paths)})." for cause, paths in causes.items() if paths)
        yield " ".join(["The check would fail in a new checkout of this work.", *named])


def temporary_paths(facts: RoundFacts) -> Iterator[str]:
    """The pass needs the path of the worktree or clone, which no user of the branch has."""
    workspace = facts.context.workspace
    if not workspace.delivers_branch:
        return
    top = os.fsencode(project_top(workspace.directory))
    moved = {
        edit.path: workspace.archive.write(edit.new.replace(top, top + b"-gone"), edit.after.mode)
        for edit in facts.edits
        if edit.after and edit.new and top in edit.new
    }
    if not facts.check_with("moved", moved).is_as_good_as(facts.checked):
        yield (
            f"The path of this temporary checkout is in {summarize_paths(moved)}. "
            "Use a relative path."
        )


def _has_two_names(file: Path) -> bool:
    return os.path.isfile(file) and file.lstat().st_nlink > 1
