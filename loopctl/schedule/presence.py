"""Whether a scheduler is running."""

from contextlib import AbstractContextManager

from loopctl.store import Store
from loopctl.store.locks import Locked, lock
from loopctl.store.schedules import Schedules

CHECK_IN_SECONDS = 30  # between the signs of life that other machines go by


def serving(store: Store) -> AbstractContextManager[None]:
    """Mark this machine as having a scheduler, by a lock that vanishes with the process."""
    return lock(store.home / "locks" / "scheduler", shared=True, timeout=10)


def is_served(store: Store) -> bool:
    try:
        with lock(store.home / "locks" / "scheduler", timeout=0.03):
            return False
    except Locked:
        return True


def served_elsewhere(table: Schedules, now: float) -> list[str]:
    seen = table.last_seen("serve")
    return sorted(
        m for m, at in seen.items() if m != table.machine and now - at < 3 * CHECK_IN_SECONDS
    )
