"""The part of a run's state that tells how each task of its plan stands."""

import msgspec

from loopctl import events as e
from loopctl.engine import keys


class PlannedTask(msgspec.Struct, gc=False, eq=False):
    listed: e.ListedTask
    progress: e.TaskProgress = msgspec.field(default_factory=e.TaskProgress)
    # Its files as it has seen them. What other tasks did meanwhile counts as the user's there,
    # so the verdict takes that for the originals.
    snapshots: list[e.Snapshot] = []
    round: int = 0  # of its latest loop
    is_unblocked: bool = False  # a person has acted since its agent said that it was blocked

    @property
    def key(self) -> str:
        return self.listed.key

    @property
    def is_blocked(self) -> bool:
        """Whether it waits because its agent said that it cannot go on."""
        return (self.progress.status, self.progress.reason) == ("waiting", "blocked")

    @property
    def loop(self) -> str:
        """The key of its latest loop. A task that is landed or redone has several."""
        return f"{self.key}/{self.progress.attempt}"


class TaskBoard(dict[str, PlannedTask]):
    """A run's tasks by key, in the plan's order."""

    def __init__(self) -> None:
        super().__init__()
        self.in_directory: PlannedTask | None = None
        self.verified: list[PlannedTask] = []  # in the order in which they landed
        self.is_read = False

    def around(self, key: str) -> PlannedTask | None:
        """The task that holds this step."""
        return next((self[name] for name in keys.parents(key) if name in self), None)

    def blocked(self) -> list[PlannedTask]:
        return [task for task in list(self.values()) if task.is_blocked]

    def read(self, event: e.TasksRead) -> None:
        self.update({listed.key: PlannedTask(listed) for listed in event.tasks})
        self.is_read = True

    def change(self, event: e.TaskChanged, latest: list[e.Snapshot]) -> None:
        """Apply a change in a task's progress.

        `latest` holds the directory's latest snapshot, if any.
        """
        task, progress = self[event.key], event.progress
        if progress.place == "directory" and self.in_directory is not task:
            task.snapshots += [e.Snapshot(snapshot.tree, "user") for snapshot in latest]
            self.in_directory = task
        elif progress.place != "directory" and self.in_directory is task:
            self.in_directory = None
        if progress.status == "verified":
            self.verified.append(task)
        if progress.status == "running":
            task.is_unblocked = False
        if progress.attempt != task.progress.attempt:
            task.round = 0
        task.progress = progress

    def add_snapshot(self, event: e.CopySnapshot) -> None:
        self[event.key].snapshots.append(e.Snapshot(event.tree, event.by))

    def unblock(self) -> None:
        """Let every waiting task try again, since a person has acted."""
        for task in self.values():
            task.is_unblocked = task.progress.status == "waiting"

    def evidence(self) -> e.Evidence:
        """What all the verified tasks rest on."""
        parts = [task.progress.evidence or e.Evidence() for task in self.verified]
        names = {
            name: sorted({each for part in parts for each in getattr(part, name)})
            for name in ("fixed", "added", "proven", "changed_tests")
        }
        return msgspec.structs.replace(
            e.Evidence(),
            **names,
            added_count=sum(part.added_count for part in parts),
            reviewed=bool(parts) and all(part.reviewed for part in parts),
            unreviewed=next((part.unreviewed for part in parts if part.unreviewed), ""),
            approved=any(part.approved for part in parts),
        )
