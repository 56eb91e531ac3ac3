"""The plan's file in the work directory: listing its open boxes, and ticking one."""

from pathlib import Path

from loopctl import events as e
from loopctl.errors import UsageError
from loopctl.spec import checklist
from loopctl.spec.checklist import Box


class PlanFile:
    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.name, self.path = directory, name, directory / name
        # Parsing it for each tick would make every task cost more, the longer the plan is.
        self._content = b""
        self._offsets: dict[tuple[str, int], int] = {}

    def open_tasks(self, folder: str) -> list[e.ListedTask]:
        """A task for each open box. Their keys are numbered under the key `folder`."""
        boxes = [box for box in checklist.read_boxes(self.directory, self.name) if box.is_open]
        tasks = {
            box: e.ListedTask(
                f"{folder}/{number}",
                number,
                box.title,
                box.occurrence,
                box.text,
                box.checks,
                box.within,
            )
            for number, box in enumerate(boxes, 1)
        }
        for box, task in tasks.items():
            if whole := _open_box_around(box):
                tasks[whole].parts.append(task.key)
                task.whole = tasks[whole].key
        return list(tasks.values())

    def still_open(self, tasks: list[e.ListedTask]) -> list[e.ListedTask]:
        """The tasks whose boxes are still not ticked. Empty if the plan cannot be read."""
        try:
            boxes = checklist.parse(checklist.read_plan(self.directory, self.name), self.name)
        except UsageError:
            return []
        unticked = {(box.title, box.occurrence) for box in boxes if box.is_open}
        return [task for task in tasks if (task.title, task.occurrence) in unticked]

    def tick(self, task: e.ListedTask) -> None:
        """Tick a task's box. It is found by its title, as the user may have edited the plan."""
        content = checklist.read_plan(self.directory, self.name)
        if content != self._content:
            boxes = checklist.parse(content, self.name)
            self._offsets = {(box.title, box.occurrence): box.offset for box in boxes}
            self._content = content
        offset = self._offsets.get((task.title, task.occurrence))
        if offset is None:
            raise UsageError(f"{self.name} no longer has it.")
        if content[offset] == ord(" "):
            with self.path.open("r+b") as file:
                file.seek(offset)
                file.write(b"x")
            self._content = content[:offset] + b"x" + content[offset + 1 :]


def _open_box_around(box: Box) -> Box | None:
    around = box.parent
    while around and not around.is_open:
        around = around.parent
    return around
