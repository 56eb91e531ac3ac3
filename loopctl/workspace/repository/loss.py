"""What a repository lost during a run, and who may have removed it."""

import os

import msgspec
from msgspec.structs import replace

from loopctl.workspace.repository.contents import REMOTES, Contents
from loopctl.workspace.watching import GitWatch


class Loss(msgspec.Struct):
    before: Contents
    after: Contents | None  # as the run left it
    is_sure: bool  # False if it was found only after a crash, or the user may have done it
    in_place: bool  # the run worked in this checkout, and not in a worktree of it
    overwritten: list[bytes] = []  # objects, by their paths in the git folder

    def is_total(self, now: Contents | None) -> bool:
        commits = self.before.refs.values()
        return now is None or (bool(commits) and not any(map(now.has, commits)))

    def without_users_doing(self, watch: GitWatch) -> list["Loss"]:
        """What only the run can have done, and then what either the run or the user did."""
        if not self.after or self.is_total(self.after):
            return [self]
        authors = {part: watch.authors(x) for part, x in self.before.files_by_part().items()}
        doubted = [part for part, who in authors.items() if who & {"user", "unknown"}]
        shared = [part for part in doubted if authors[part] != {"user"}]
        own = replace(self, before=self.before.with_parts_of(self.after, doubted))
        before = self.after.with_parts_of(self.before, shared)
        return [own, Loss(before, self.after, False, self.in_place)] if shared else [own]

    def refs(self, now: Contents) -> dict[bytes, str]:
        """The refs that the run deleted or moved off their commits, and that still are."""
        lost = {}
        for name, id in self.before.tips.items():
            left = self.after.tips.get(name) if self.after else None
            if left == id or name.startswith(REMOTES):
                continue
            is_kept = any(tip and now.reaches(tip, id) for tip in (now.tips.get(name), left))
            if not (is_kept or (name == b"HEAD" and now.is_on_a_ref(id))):
                lost[name] = id
        return lost

    def stashes(self, now: Contents) -> list[str]:
        kept = now.stashes.keys() | (self.after.stashes if self.after else ())
        return [id for id in self.before.stashes if id not in kept]

    def staged(self, now: Contents) -> dict[bytes, str]:
        """The staged versions that the run dropped, where nothing else was staged since."""
        if not self.in_place:
            return {}
        left = self.after.staged if self.after else {}
        dropped = {
            path: entry
            for path, entry in self.before.staged.items()
            if left.get(path) != entry and now.staged.get(path) == left.get(path)
        }
        if dropped and now.head_commit:
            for line in now.git_fields("ls-tree", "-r", "-z", "--full-tree", "HEAD"):
                fields, _, path = line.partition("\t")
                if dropped.get(os.fsencode(path), "").endswith(fields.split()[2]):
                    del dropped[os.fsencode(path)]  # it was committed
        return dropped
