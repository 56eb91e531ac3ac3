"""Ignored files that an agent wrote, and that should come from a build.

A check that does not build would test them, and not the sources that the diff shows.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from loopctl import toolchains
from loopctl.check import products
from loopctl.check.files import CheckFiles
from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.engine.context import Context
from loopctl.files import content_of
from loopctl.loop.facts import RoundFacts, checks_time, work_spans
from loopctl.loop.originals import Edit
from loopctl.toolchains.source import SourceText
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import summarize_paths
from loopctl.workspace.ledger import Ledger
from loopctl.workspace.paths import outermost
from loopctl.workspace.watching import FileStatus

_BINARY_SUFFIXES = (".o", ".a")  # only a build reads these
_SUFFIXES = (*CODE_SUFFIXES, *_BINARY_SUFFIXES)
_BUILD_NOTES = ".tsbuildinfo"
_BUILD_FOLDER = r"(?:^|/)(?:dist|build|out|gen|generated)/"


def unexplained_outputs(
    context: Context,
    files: CheckFiles,
    written: Mapping[str, bool],
    edits: Sequence[Edit],
    was_failing: bool,
) -> list[str]:
    """The outputs whose change is not plainly that of their sources.

    `written` tells for each ignored file whether it is new.
    """
    built = [path for path in written if path.endswith(_SUFFIXES)]
    code = (x for x in files.tree.files if x.endswith(CODE_SUFFIXES) and x not in written)
    names = set(map(_stem, code)) if built else set()
    outputs = [x for x in built if written[x] or _stem(x) in names or re.search(_BUILD_FOLDER, x)]
    sources = [x for x in edits if x.path.endswith(CODE_SUFFIXES) and x.path not in written]
    directory, old = context.workspace.directory, _earlier_versions(context, outputs)
    old |= {edit.path: edit.old or b"" for edit in edits if edit.path in written}
    # Nobody edits a binary by hand, but one may be built from sources that were then put back.
    has_cause = not was_failing or any(files.holds_product_code(x.path, x.new) for x in sources)
    found = [x for x in outputs if x.endswith(_BINARY_SUFFIXES) and not (has_cause or written[x])]
    by_stem = defaultdict(list)
    for source in sources:
        by_stem[_stem(source.path)].append(source)
    for path in (x for x in outputs if x.endswith(CODE_SUFFIXES)):
        own = [_changed_lines(x.path, x.old, x.new) for x in by_stem[_stem(path)]]
        if written[path] and not own:
            found.append(path)
            continue
        made = _changed_lines(path, old.get(path, b""), content_of(directory / path))
        if made and made not in own:
            found.append(path)
    return found


def named_outputs(facts: RoundFacts) -> dict[str, bool]:
    """The ignored code and binaries among the edits, in the form of `facts.written`."""
    snapshots = facts.context.workspace.snapshots
    paths = (
        edit.path
        for edit in facts.edits
        if edit.after and not edit.changes_the_check
        if edit.path.endswith(CODE_SUFFIXES) or b"\0" in (edit.old or b"")
    )
    return dict.fromkeys(snapshots.only_named(paths) if snapshots else (), False)


def programs_of_agents(facts: RoundFacts) -> set[str]:
    """The ignored programs and libraries that agents wrote, and no check has built since.

    Nothing in one tells which sources it came from.
    """
    directory, snapshots = facts.context.workspace.directory, facts.context.workspace.snapshots
    if not snapshots:
        return set()
    is_checks = checks_time(facts.context)

    def is_left(path: str) -> bool:
        if not (status := FileStatus.of(f"{directory}/{path}")):
            return False
        changed, dated = status.ctime_ns / 1e9, status.mtime_ns / 1e9
        return changed > facts.since and not (is_checks(changed) and is_checks(dated))

    paths = {*facts.written, *facts.ignored, *products.in_build_folders(snapshots)}
    written = (path for path in paths if products.is_compiled(directory, path))
    built = products.products(directory, snapshots.files, facts.files.found.started())
    return set(filter(is_left, {*written, *built}))


def left_by_agents(facts: RoundFacts) -> dict[str, bool]:
    """`facts.written`, without the code that the round's own check has built again."""
    ended, directory = facts.checked.ended, facts.context.workspace.directory
    last_work = max((end for _, end in work_spans(facts.context)), default=ended)

    def is_rebuilt(path: str) -> bool:
        status = FileStatus.of(f"{directory}/{path}")
        return not status or last_work < status.mtime_ns / 1e9 <= ended

    return {
        path: is_new
        for path, is_new in facts.written.items()
        if not (path.endswith(_SUFFIXES) and is_rebuilt(path))
    }


def check_without(facts: RoundFacts, paths: Sequence[str]) -> tuple[bool, str]:
    """Whether the pass holds without these files, or else once the project's build has run.

    If not, and if they were made anew and differently meanwhile, also an objection that says so.
    """
    directory, build = facts.context.workspace.directory, build_for(facts, paths)
    outputs = [path for path in paths if path.endswith(_SUFFIXES) or path in facts.programs]
    before = {path: Blob.of_file(directory / path) for path in outputs}
    dates = {x: (directory / x).stat().st_mtime_ns for x in outputs if (directory / x).is_file()}
    for command in dict.fromkeys(["", build]):
        # An incremental build would go by its notes, and not make the files again.
        notes = [x for x in facts.written if command and x.endswith(_BUILD_NOTES)]
        absent = dict.fromkeys(outermost([*paths, *notes]))
        holds = facts.check_with("without", absent, build=command).is_as_good_as(facts.checked)
        rebuilt = {x for x, old in before.items() if Blob.of_file(directory / x) != old}
        # What was only put back must not look newer than its sources to the next build.
        for path in dates.keys() - rebuilt:
            os.utime(directory / path, ns=(dates[path], dates[path]), follow_symlinks=False)
        if holds:
            return True, ""
        if rebuilt:
            return False, failure_when_rebuilt(f"`{command}`" if command else "it", sorted(rebuilt))
    return False, ""


def build_for(facts: RoundFacts, paths: Collection[str]) -> str:
    """The build that may stand in for these files. On a branch, only where `setup` may build."""
    context = facts.context
    if context.workspace.delivers_branch and not context.plan.spec.setup:
        return ""
    directory, programs = context.workspace.directory, [x for x in paths if x in facts.programs]
    code = (x for x in paths if x.endswith(_SUFFIXES) and x not in facts.programs)
    commands = [products.declared_build(directory, code), products.build_of(directory, programs)]
    return " && ".join(filter(None, dict.fromkeys(commands)))


def failure_when_rebuilt(builder: str, paths: Sequence[str]) -> str:
    return (
        f"The check fails once {builder} builds {summarize_paths(paths)} again. "
        "Change the sources, and not what is built from them."
    )


def _earlier_versions(context: Context, paths: Sequence[str]) -> dict[str, bytes]:
    """What these files held before agents first changed them, where a copy was kept."""
    ledger, wanted, ids = Ledger(context.run.store.folder(context.run.id)), set(paths), {}
    for entry in reversed(ledger.entries()) if paths else ():
        if entry.by == "run" and (path := os.fsdecode(entry.path)) in wanted:
            ids[path] = entry.before.id if entry.before else ""
    return {path: content_of(ledger.copies.folder / id) for path, id in ids.items()}


def _changed_lines(path: str, old: bytes | None, new: bytes | None) -> dict[str, int]:
    """How many times more or less often each line of code stands in a file now."""
    if old == new:
        return {}
    before, after = (_lines(path, content or b"") for content in (old, new))
    after.subtract(before)
    return {line: change for line, change in after.items() if line and change}


def _lines(path: str, content: bytes) -> Counter[str]:
    text, language = content.decode(errors="surrogateescape"), toolchains.language_of(path)
    code = SourceText(text, language).without_comments() if language else text
    return Counter("".join(line.split()).rstrip(";") for line in code.splitlines())


def _stem(path: str) -> str:
    """The name that a source and its output share, as in `a.ts` and `a.min.js`, or `a.c.o`."""
    return os.path.basename(path).partition(".")[0]
