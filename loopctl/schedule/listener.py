"""How the scheduler tells its caller what it does, since it never prints."""

from loopctl.store import Summary
from loopctl.store.schedules import Schedule, Slot


class Listener:
    def serving(self) -> None:
        """The scheduler is ready, and keeps time from now on."""

    def slot(self, schedule: Schedule, slot: Slot) -> None:
        """A slot or an item was recorded, or its outcome changed."""

    def revived(self, run: Summary) -> None:
        """A run that crashed or waited was given a process."""

    def stopped(self, run: Summary) -> None:
        """A run's process ended."""

    def trouble(self, error: Exception) -> None:
        """A pass failed. The next one takes up what it left."""
