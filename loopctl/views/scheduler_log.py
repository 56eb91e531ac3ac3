"""What `schedule serve` and `schedule tick` print as they work."""

import time

from loopctl.schedule.listener import Listener
from loopctl.store import Store, Summary
from loopctl.store.schedules import Schedule, Slot
from loopctl.text import with_reason
from loopctl.views import schedules as view
from loopctl.views.terminal import say


class SchedulerLog(Listener):
    """A line for each thing that the scheduler does."""

    def __init__(self, store: Store, to_stderr: bool = False) -> None:
        self.store, self.to_stderr = store, to_stderr

    def line(self, text: str, status: str | None = None) -> None:
        say(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {text}", status, err=self.to_stderr)

    def serving(self) -> None:
        self.line("Keeping time. Ctrl-C or SIGTERM stops the scheduler, and leaves runs going.")

    def slot(self, schedule: Schedule, slot: Slot) -> None:
        row = view.slot_document(self.store, schedule, slot)
        what = f"started run {slot.run}" if slot.run and not row["item"] else view.outcome(row)
        self.line(f"{schedule.name}, {view.when(row['slot'])}: {what}", view.colour(row))

    def revived(self, run: Summary) -> None:
        how = "is woken" if run.status == "waiting" else "crashed, and is resumed"
        self.line(f"{run.schedule or run.loop}: run {run.id} {how}")

    def stopped(self, run: Summary) -> None:
        ending = with_reason(run.status, run.reason)
        self.line(f"{run.schedule or run.loop}: run {run.id}, {ending}", run.status)

    def trouble(self, error: Exception) -> None:
        self.line(f"Trying again after {type(error).__name__}: {error}", "error")


class TickRecord(SchedulerLog):
    """A log that also keeps its entries, for the JSON document at the end."""

    def __init__(self, store: Store, to_stderr: bool) -> None:
        super().__init__(store, to_stderr)
        self.slots: dict[tuple[object, ...], tuple[Schedule, Slot]] = {}
        self.runs: dict[str, Summary] = {}

    def slot(self, schedule: Schedule, slot: Slot) -> None:
        super().slot(schedule, slot)
        self.slots[tuple(slot.row()[1])] = schedule, slot

    def stopped(self, run: Summary) -> None:
        super().stopped(run)
        self.runs[run.id] = run
