"""The files as they would be without the agents' work, and what the agents have changed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from typing import Literal

from loopctl import events as e
from loopctl.check.files import CheckFiles, ProtectSettings, Role
from loopctl.check.files.tree import BulkAccess
from loopctl.loop.checks import CheckRun
from loopctl.loop.start import StartState
from loopctl.workspace.archive import Archive, Blob, Change

Files = Mapping[str, Blob | None]  # what paths hold; None stands for no file


@dataclass(frozen=True)
class Edit:
    """A file that differs from its original."""

    path: str
    before: Blob | None
    after: Blob | None
    old: bytes | None
    new: bytes | None
    role: Role
    restored: Blob | None  # with the changes to the check taken out, and the rest left in
    is_agents: bool  # False if someone else may have changed it too

    @property
    def change(self) -> Change:
        return Change(self.before, self.after)

    @cached_property
    def texts(self) -> tuple[str, str]:
        """The old content and the new one. A missing file is empty."""
        old, new = ((each or b"").decode(errors="surrogateescape") for each in (self.old, self.new))
        return old, new

    @property
    def changes_the_check(self) -> bool:
        return self.restored != self.after

    def with_check_restored(self) -> "Edit":
        return replace(self, after=self.restored)

    @property
    def only_adds(self) -> bool:
        """Whether all of the original's lines are still there, in order."""
        if self.before is None:
            return True
        if self.after is None or self.after.mode != self.before.mode:
            return False
        remaining = iter((self.new or b"").splitlines())
        return all(line in remaining for line in (self.old or b"").splitlines())


@dataclass
class _ChangesByAuthor:
    """The changes since the loop began, sorted by who made them."""

    changes: dict[str, Change] = field(default_factory=dict)
    users: dict[str, Blob | None] = field(default_factory=dict)  # these are originals too
    formatted: dict[str, Change] = field(default_factory=dict)  # by the baseline check
    by_checks: set[str] = field(default_factory=set)  # changes that no agent made itself
    unsure: set[str] = field(default_factory=set)


class Originals:
    """Works out the originals and the agents' changes from a run's snapshots.

    Each snapshot says who changed the directory since the one before. What the user or the baseline
    check changed counts as original.
    """

    def __init__(
        self,
        archive: Archive,
        directory: Path,
        setting: ProtectSettings,
        start: StartState,
        snapshots: Sequence[e.Snapshot],
    ) -> None:
        assert start.tree
        self._archive, self._directory, self._setting = archive, directory, setting
        self._start, self._tree = start, start.tree
        self._snapshots = snapshots
        self.baseline: CheckRun | None = None  # once it has run; what it writes is original too
        self._difference = cache(archive.changes)
        self._contents: dict[str, bytes] = {}  # of originals, by their ids
        self._blobs = cache(lambda: archive.blobs(self._tree))
        self._check_files = cache(self._find_check_files)
        # The originals change only with a new snapshot, or once the baseline has run.
        self._files_after = lru_cache(1)(lambda *_: self._current_check_files())

    @property
    def files(self) -> CheckFiles:
        """Which files define the check."""
        return self._files_after(len(self._snapshots), self.baseline is not None)

    def paths(self) -> Iterable[str]:
        """The files that were there when the loop began."""
        return self._blobs()

    def basis(self) -> str:
        """A digest of the original tests.

        It is empty while they are those that the baseline ran.
        """
        paths = set(self._trace(("user",)).users)
        if self.baseline and self.baseline.after and self.baseline.before != self._tree:
            paths.update(self._difference(self.baseline.after, self._tree))  # in a fork
        overlay = self._changed_originals()
        paths = {*filter(self.files.covers, paths), *_inherited(self._start)}
        changed = [(os.fsencode(path), overlay.get(path)) for path in sorted(paths)]
        return e.digest(changed) if changed else ""

    def changes(self, tree: str) -> dict[str, Change]:
        """From the originals to `tree`, without the reports that checks leave behind."""
        return self._without_reports(self._trace(tree=tree))

    def changes_with_reports(self, tree: str) -> dict[str, Change]:
        return self._trace(tree=tree).changes

    def edits(self, tree: str, paths: Iterable[str] | None = None) -> list[Edit]:
        """The same changes, or those among `paths`, with their contents and roles."""
        trace = self._trace(tree=tree)
        changes = self._without_reports(trace)
        if paths is not None:
            changes = {path: changes[path] for path in paths if path in changes}
        ids = [blob.id for change in changes.values() for blob in change if blob]
        contents = dict(self._archive.read_many(ids))
        self._contents.update((old.id, contents[old.id]) for old, _ in changes.values() if old)
        return [
            self._edit(path, change, contents, path not in trace.unsure)
            for path, change in sorted(changes.items())
        ]

    def before_earlier_checks(self, latest: CheckRun) -> dict[str, Blob | None]:
        """The files that a check before `latest` changed last, each with its version until then."""
        assert latest.before and latest.after
        found: dict[str, Blob | None] = {}
        for author, before, after in self._spans(latest.before):
            by_check = author in ("check", "baseline")
            changes = self._difference(before, after) if by_check or found else {}
            for path, change in changes.items():
                if by_check and found.get(path, change.before) != change.after:
                    found.setdefault(path, change.before)
                else:
                    found.pop(path, None)
        rewritten = self._difference(latest.before, latest.after) if found else {}
        return {path: blob for path, blob in found.items() if path not in rewritten}

    def _edit(self, path: str, change: Change, contents: dict[str, bytes], is_agents: bool) -> Edit:
        before, after = change
        old, new = (contents[blob.id] if blob else None for blob in change)
        role, restored = self.files.role(path, new), after
        # Only the text of a plain file can be judged harmless.
        is_link = any(blob and blob.is_link for blob in change)
        if (is_link and self.files.covers(path)) or (role != "product" and old == new):
            role, restored = "setting" if role == "product" else role, before
        elif (original := self.files.original(path, new)) != new:
            mode = (after or before or Blob("100644", "")).mode
            is_whole = original is None or original == old
            restored = before if is_whole else self._archive.write(original or b"", mode)
        return Edit(path, before, after, old, new, role, restored, is_agents)

    def _without_reports(self, trace: _ChangesByAuthor) -> dict[str, Change]:
        """The changes without files that only checks wrote.

        Tests and settings stay among them, since the agents' code may have written them.
        """
        return {
            path: change
            for path, change in trace.changes.items()
            if path not in trace.by_checks
            or (self.files.covers(path) and not self._is_report(path, trace))
        }

    def is_report(self, path: str) -> bool:
        """Whether a file is data that the baseline check created, such as a coverage report."""
        return self._is_report(path, self._trace(("baseline",)))

    def _is_report(self, path: str, trace: _ChangesByAuthor) -> bool:
        was_made = path in trace.formatted and trace.formatted[path].before is None
        return was_made and not self.files.is_code(path)

    def _changed_originals(self) -> dict[str, Blob | None]:
        """The originals that differ from the first tree."""
        trace = self._trace(("baseline", "user"))
        formatted = {path: change.after for path, change in trace.formatted.items()}
        inherited = {path: change.before for path, change in _inherited(self._start).items()}
        return formatted | trace.users | inherited

    def _current_check_files(self) -> CheckFiles:
        changed = frozenset(self._changed_originals().items())
        files = self._check_files(changed, False)
        ran_tests = self.baseline and any(result.reading.ran for result in self.baseline.results)
        return (
            self._check_files(changed, True) if ran_tests and not files.found.runs_code else files
        )

    def _find_check_files(
        self, items: frozenset[tuple[str, Blob | None]], ran_tests: bool
    ) -> CheckFiles:
        blobs = {path: blob for path, blob in {**self._blobs(), **dict(items)}.items() if blob}
        links = [path for path, blob in blobs.items() if blob.is_link]

        def read(path: str) -> bytes | None:
            if (blob := blobs.get(path)) and blob.id not in self._contents:
                self._contents[blob.id] = self._archive.read(blob.id)
            return self._contents[blob.id] if blob else None

        def search(word: str) -> set[str]:
            return {*self._archive.search(self._tree, word), *dict(items)} & blobs.keys()

        def read_ahead(paths: Iterable[str]) -> None:
            ids = {blobs[path].id for path in paths if path in blobs} - self._contents.keys()
            self._contents.update(self._archive.read_many(ids))

        bulk = BulkAccess(cache(search), read_ahead)
        return self._setting.check_files(
            self._directory, blobs.keys(), read, links, bulk, ran_tests
        )

    def _trace(self, until_last: Sequence[str] = (), tree: str | None = None) -> _ChangesByAuthor:
        """Add up the changes up to `tree`, or up to the last one by an author in `until_last`."""
        spans = list(self._spans(tree))
        while tree is None and spans and spans[-1][0] not in until_last:
            spans.pop()
        trace = _ChangesByAuthor(_inherited(self._start))
        trace.unsure = _of_unknown_author(self._start)
        for author, before, after in spans:
            for path, change in self._difference(before, after).items():
                _add_change(trace, author, path, change)
        return trace

    def _spans(self, tree: str | None) -> Iterator[tuple[str, str, str]]:
        """Each stretch of snapshots with one author: the author, and the trees before and after."""
        points = [
            (self._tree, ""),
            *((s.tree, s.by) for s in self._snapshots[self._start.position :]),
        ]
        trees = [known for known, _ in points]
        if tree in trees:
            del points[len(trees) - trees[::-1].index(tree) :]
        elif tree:
            points.append((tree, "run"))  # an agent's own copy
        first = self.baseline and (self.baseline.before, self.baseline.after)
        hops = [
            ("baseline" if (before, after) == first else by, before, after)
            for (before, _), (after, by) in pairwise(points)
        ]
        for author, row in groupby(hops, lambda hop: hop[0]):
            together = list(row)
            yield author, together[0][1], together[-1][2]


def _add_change(trace: _ChangesByAuthor, author: str, path: str, change: Change) -> None:
    """Add one file's change to the trace, according to who made it."""
    if known := trace.changes.pop(path, None):
        change = Change(known.before, change.after)
    elif author == "baseline":
        trace.formatted[path] = change
        return
    elif author == "user":
        trace.users[path] = change.after
        return
    elif author == "check":
        trace.by_checks.add(path)
    if author not in ("check", "baseline"):
        trace.by_checks.discard(path)
    if author not in ("run", "check", "baseline"):
        trace.unsure.add(path)
    if change.before != change.after:
        trace.changes[path] = change
    else:
        trace.by_checks.discard(path)
        trace.unsure.discard(path)


def _inherited(start: StartState) -> dict[str, Change]:
    return {
        path: Change(*(blob and Blob(*blob) for blob in (change.before, change.after)))
        for path, change in start.inherited.items()
    }


def _of_unknown_author(start: StartState) -> set[str]:
    return {path for path, change in start.inherited.items() if not change.is_agents}


def restoring(
    edits: Iterable[Edit], what: Literal["check", "all"] = "check"
) -> dict[str, Blob | None]:
    """The files to write to take back the changes to the check's files, or all changes."""
    if what == "all":
        return {edit.path: edit.before for edit in edits}
    return {edit.path: edit.restored for edit in edits if edit.changes_the_check}
