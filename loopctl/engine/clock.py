"""How long a run has worked, from the times in its journal."""


class WorkClock:
    def __init__(self) -> None:
        self.last_alive = 0.0  # the time of the driver's latest event
        self.downtime = 0.0  # wall-clock seconds in which no process drove the run
        self.breaks: list[tuple[float, float]] = []  # from each orderly stop to the next start
        self._worked = 0.0
        self._busy_since: float | None = None

    def worked(self, now: float | None = None) -> float:
        if self._busy_since is None:
            return self._worked
        return self._worked + max(0.0, (now or self.last_alive) - self._busy_since)

    def start(self, at: float) -> None:
        if self._busy_since is None:
            self.breaks.append((self.last_alive, at))
        self._worked, self._busy_since = self.worked(), at
        self.downtime += at - self.last_alive
        self.last_alive = at  # even if the wall clock was set back meanwhile

    def stop(self, at: float) -> None:
        self._worked, self._busy_since = self.worked(at), None

    def idle(self, at: float, until: float) -> None:
        self._worked = self.worked(at)
        self._busy_since = max(self._busy_since or 0.0, until)

    def set_back(self, seconds: float) -> None:
        """Follow a wall clock that jumped back by this much."""
        self.last_alive -= seconds
        self.downtime -= seconds
        if self._busy_since is not None:
            self._busy_since -= seconds
