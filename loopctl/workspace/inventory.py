"""What a directory holds beyond its snapshots: ignored and large files, folders and modes.

Each directory has one copy of every such file, which is renewed when the file changes. The copy
that a run's change outdates goes to that run's ledger. Nothing else is kept.
"""

import os
import stat
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from loopctl.events import Author
from loopctl.workspace import heartbeat, siblings
from loopctl.workspace.archive import Blob, git_mode
from loopctl.workspace.copy_limits import MAX_RUN_FILE_BYTES, over_limits
from loopctl.workspace.git import GitError
from loopctl.workspace.heartbeat import Span
from loopctl.workspace.ledger import Copies, Ledger, LedgerEntry, PathState, stamp_id
from loopctl.workspace.manifest import KnownPath, folder_of, read_manifest, write_manifest
from loopctl.workspace.paths import is_direct
from loopctl.workspace.scan import Scan, Stamp, changed_at
from loopctl.workspace.watching import GitWatch

# A scan of many paths waits until it takes only a small share of the run's time.
_SMALL_SCAN_PATHS = 100
_TOOL_SCAN_PATHS = 50_000  # around a tool call, which follows a slow call to a model
_PAUSE_SECONDS_PER_PATH = 0.0002


class Inventory:
    """Tracks and backs up what snapshots leave out. Change it only under the directory's lock."""

    def __init__(self, home: Path, directory: Path) -> None:
        self.directory = directory
        self.folder = folder_of(home, directory)
        self.copies = Copies(self.folder / "copies")
        self.repositories: list[Path] = []  # the checkouts in the directory
        self.git_watch = GitWatch()
        self._home = home
        self._manifest = read_manifest(self.folder)
        self._known = {os.fsdecode(path): known for path, known in self._manifest.paths.items()}
        self._spans: list[Span] = []  # since the last scan
        self._all_spans: list[Span] = []  # since `open`
        self.is_open = False
        self._first_known: dict[str, KnownPath] = {}  # of the paths that changed since `open`
        self._edited: set[str] = set()  # by the run's agents
        self._scanned_paths = 0
        self._scanned_at = 0.0

    def files(self) -> set[str]:
        return {path for path, known in self._known.items() if known.id}

    def restore_mode(self, path: str) -> None:
        """Give a file or folder that was just made again the mode that it had at first."""
        known, file = self._first_known.get(path) or self._known.get(path), self.directory / path
        if (
            known
            and is_direct(file)
            and git_mode(known.stamp.mode) == git_mode(file.stat().st_mode)
        ):
            file.chmod(stat.S_IMODE(known.stamp.mode))

    def belongs_to(self, run_folder: Path) -> bool:
        return self._manifest.owner == os.fsencode(run_folder)

    def open(self, run_folder: Path, recorded: Collection[str], position: int) -> list[str]:
        """Scan the directory for a run, and return the files of which no copy could be kept.

        `recorded` has the files that its snapshot holds.
        """
        self.close_after_crash(recorded)
        heartbeat.clear(run_folder)
        self._manifest.head, uncommitted = siblings.around(self.directory)
        self._manifest.siblings = [*map(os.fsencode, uncommitted)]
        self._all_spans = []
        self._manifest.owner, self._manifest.position = os.fsencode(run_folder), position
        self.folder.mkdir(parents=True, exist_ok=True)
        stamps = self._scan(recorded)
        earlier, self._known = self._known, {}
        for path, stamp in stamps.items():
            known = earlier.get(path)
            self._known[path] = known if known and known.stamp == stamp else _unread(stamp)
        were_touched = changed_at(self.folder, "copies") >= changed_at(self.folder, "manifest")
        if were_touched or self._known != earlier:
            self._tidy_copies()
        unkept = self._copy([path for path, known in self._known.items() if known.lacks_copy])
        Ledger(run_folder).append([])
        self._save()
        self.is_open = True
        return unkept

    def record_changes(
        self, span: Span, recorded: Collection[str], is_tool_call: bool = False
    ) -> None:
        """Enter what changed in a span in the run's ledger, now or with a later span."""
        if not self.is_open:
            return
        self._spans.append(span)
        self._all_spans.append(span)
        self.git_watch.credit(span.by)
        always = _TOOL_SCAN_PATHS if is_tool_call else _SMALL_SCAN_PATHS
        pause = self._scanned_paths * _PAUSE_SECONDS_PER_PATH
        if self._scanned_paths <= always or time.monotonic() >= self._scanned_at + pause:
            self._catch_up(recorded)

    def record_change_to(self, path: str, span: Span, recorded: Collection[str]) -> None:
        """Like `record_changes`, for one file and the folders that may have been made for it."""
        if not self.is_open:
            return
        self._catch_up(recorded)  # or earlier spans' changes to it would count as this one's
        scan = Scan(self.directory, self._home, recorded)
        scan.add_with_folders(path)
        changed = {p: stamp for p, stamp in scan.stamps.items() if p not in self._known}
        self._add_to_ledger(changed | self._differences(scan.stamps, [path]), [span])

    def close(self, recorded: Collection[str]) -> None:
        if self.is_open:
            self._catch_up(recorded)
            with suppress(GitError, OSError):  # as when the run has destroyed the repository
                self._record_committed_siblings()
            self._release()

    def close_after_crash(self, recorded: Collection[str]) -> None:
        """Finish the ledger of the last run here, if it crashed."""
        if self._manifest.owner and os.path.isdir(self._manifest.owner):
            self._spans, self.is_open = self._spans_after_crash(), True
            self._all_spans = self._spans
            self.close(recorded)

    def unrecorded_entries(self, recorded: Collection[str], live: Span | None) -> list[LedgerEntry]:
        """What the ledger of a live or crashed run lacks so far. This changes nothing."""
        spans = [live] if live else self._spans_after_crash()
        stamps = self._scan(recorded)
        changed = self._differences(stamps, self._known.keys() | stamps.keys())
        return [entry for _, entry, _ in self._entries_for(changed, spans) if entry]

    def _spans_after_crash(self) -> list[Span]:
        beat = heartbeat.last_beat(Path(os.fsdecode(self._manifest.owner)))
        position = max(self._manifest.position, beat.snapshots_before if beat else 0)
        # The crashed run's last changes take up to two more snapshots.
        unknown = Span("unknown", beat.round if beat else 0, position, position + 2)
        return [beat._replace(snapshots_after=position + 2), unknown] if beat else [unknown]

    def _record_committed_siblings(self) -> None:
        """Enter the changes to the rest of the repository, where git has the earlier version."""
        directory, head = self.directory, self._manifest.head
        if not (head and self._all_spans):
            return
        watched = set(map(os.fsdecode, self._manifest.siblings))
        spans = {
            path: self._span_of(path, self._all_spans, not os.path.lexists(directory / path))
            for path in siblings.touched_since(directory, head) - watched
        }
        if not (paths := [path for path, span in spans.items() if span.by != "user"]):
            return
        ledger, entries = Ledger(Path(os.fsdecode(self._manifest.owner))), []
        for path, before in siblings.copy_committed(directory, head, paths, ledger.copies):
            span, blob = spans[path], Blob.of_file(file := directory / path)
            if blob != before.blob:
                after = PathState(file.lstat().st_mode, blob.id) if blob else None
                by: Author = "unknown" if after or span.by == "unknown" else "run"
                place = (span.snapshots_before, by, span.round, os.fsencode(path))
                entries.append(LedgerEntry(*place, before, after))
        ledger.append(entries)

    def _release(self) -> None:
        self._manifest.owner, self.is_open = b"", False
        self._tidy_copies()
        self._save()

    def _scan(self, recorded: Collection[str]) -> dict[str, Stamp]:
        scan = Scan(self.directory, self._home, recorded).add_all()
        scan.add_earlier(path for path, known in self._known.items() if known.id)
        for path in self._manifest.siblings:
            scan.add(os.fsdecode(path))
        self.repositories = [self.directory / folder for folder in scan.repositories]
        self._scanned_paths, self._scanned_at = scan.count, time.monotonic()
        return scan.stamps

    def _catch_up(self, recorded: Collection[str]) -> None:
        if spans := self._spans:
            self._spans, stamps = [], self._scan(recorded)
            self._add_to_ledger(
                self._differences(stamps, self._known.keys() | stamps.keys()), spans
            )

    def _differences(
        self, stamps: Mapping[str, Stamp], paths: Collection[str]
    ) -> dict[str, Stamp | None]:
        known = self._known
        return {
            path: stamps.get(path)
            for path in paths
            if stamps.get(path) != (known[path].stamp if path in known else None)
        }

    def _add_to_ledger(self, changed: Mapping[str, Stamp | None], spans: Sequence[Span]) -> None:
        if not changed:
            return
        ledger, entries, to_copy = Ledger(Path(os.fsdecode(self._manifest.owner))), {}, []
        for path, entry, known in list(self._entries_for(changed, spans)):
            if path in self._known:
                self._first_known.setdefault(path, self._known[path])
            if known is None:
                del self._known[path]
            else:
                self._known[path] = known
            if entry:
                entries[path] = entry
                if entry.by != "user" and entry.before and entry.before.id:
                    ledger.copies.take_from(self.copies, entry.before.id)
                if entry.by == "run":
                    self._edited.add(path)
                is_small = known and known.stamp.size <= MAX_RUN_FILE_BYTES and not known.check
                if known and known.id and (is_small or entry.by == "user"):
                    to_copy.append(path)
        self._copy(to_copy)
        for path in to_copy:
            entries[path].after = self._known[path].item
        ledger.append(entries.values())
        self._manifest.position = spans[-1].snapshots_before
        self._save()

    def _entries_for(
        self, changed: Mapping[str, Stamp | None], spans: Sequence[Span]
    ) -> Iterator[tuple[str, LedgerEntry | None, KnownPath | None]]:
        """For each change: its entry, if it is worth one, and what is known of the path now."""
        for path, stamp in changed.items():
            before, after = self._known.get(path), _unread(stamp) if stamp else None
            span = self._span_of(path, spans, is_gone=after is None)
            by = self._author_outside(path, span.by, after) if path.startswith("../") else span.by
            is_output = False  # a file that checks write again and again
            if by == "check":
                earlier = before.check if before else "made"
                is_output = earlier == "made" or (earlier == "rewrote" and after is not None)
                if after:
                    after.check = earlier or "rewrote"
            is_new = not (before and before.id)
            # A new output is entered all the same: a snapshot may just have let go of that file.
            is_skipped = is_output and not is_new and path not in self._edited
            position = span.snapshots_after if is_new else span.snapshots_before
            items = (known.item if known else None for known in (before, after))
            entry = LedgerEntry(position, by, span.round, os.fsencode(path), *items)
            yield path, None if is_skipped else entry, after

    def _span_of(self, path: str, spans: Sequence[Span], is_gone: bool) -> Span:
        if len(spans) == 1:
            return spans[0]
        moment = changed_at(self.directory, path)
        span = next((span for span in spans if moment < span.end_ns), spans[-1])
        if is_gone and span.by == "user" and any(other.by != "user" for other in spans):
            return span._replace(by="unknown")  # its folder's time may be that of a later change
        return span

    def _author_outside(self, path: str, by: Author, after: KnownPath | None) -> Author:
        """Who changed a file outside the run's directory.

        People go on working in the rest of a repository, so only a deletion or a reset is the
        run's.
        """
        if by == "user" or path not in self._known:
            return "user"
        if after is None or siblings.was_reset(self.directory, path, self._manifest.head):
            return "run" if by == "check" else by
        return "unknown"

    def _copy(self, paths: Collection[str]) -> list[str]:
        """Copy as many of these as the limits allow, and return the others."""
        if not paths:
            return []
        used = sum(known.stamp.size for known in self._known.values() if not known.lacks_copy)
        unkept = over_limits({p: self._known[p].stamp.size for p in paths}, used, self.folder)
        for path in set(paths) - unkept:
            try:
                self._known[path].id = self.copies.add(self.directory / path)
            except OSError:  # it is unreadable or gone, or the disk is full
                unkept.add(path)
        return sorted(unkept)

    def _tidy_copies(self) -> None:
        """Delete the copies that are out of use, and note which files have lost theirs."""
        present = self.copies.ids()
        for known in self._known.values():
            if known.id and known.id not in present:
                known.id = _unread(known.stamp).id
        for name in present - {known.id for known in self._known.values()}:
            (self.copies.folder / name).unlink(missing_ok=True)

    def _save(self) -> None:
        self._manifest.paths = {os.fsencode(path): known for path, known in self._known.items()}
        write_manifest(self.folder, self._manifest)


def _unread(stamp: Stamp) -> KnownPath:
    return KnownPath(stamp, stamp_id(stamp.size, stamp.mtime_ns) if stamp.has_content else "")
