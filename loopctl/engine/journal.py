"""Writing a run's events. Threads that write at the same moment share one commit."""

import threading
import time

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import Halt
from loopctl.store import Replaced, Store, Summary
from loopctl.store.sealing import ModelOutput, PythonStepStart

_WITH_FORMAT = (e.RunCreated, e.RunStarted)
_SUMMARISED = {e.RunCreated, e.RunStarted, e.RunStopped, e.Spent}


def stamp_and_encode(event: e.Event) -> tuple[e.Event, bytes]:
    """The event with its time, and its encoding."""
    event.at = event.at or time.time()
    if isinstance(event, _WITH_FORMAT):
        event.format = e.FORMAT
    return event, e.encode(event)


def append_from_outside(store: Store, run: str, *events: e.Event) -> None:
    """Add events to a run from outside its driver."""
    store.append(run, [stamp_and_encode(event)[1] for event in events])


def append_to_idle_run(
    store: Store, state: State, *events: e.Event, owner: str | None = None
) -> None:
    """Add events to a run that nothing drives, and keep its summary in step."""
    stored = [stamp_and_encode(event) for event in events]
    for event, _ in stored:
        state.apply(event)
    store.append(state.run, [body for _, body in stored], summary=state.summary(), owner=owner)


class Journal:
    """Writes the events of the run that this process drives.

    With no store it only updates the state, for a replay that must record nothing.
    """

    def __init__(self, store: Store | None, state: State, owner: str | None = None) -> None:
        self.state = state
        self._store = store
        self._owner = owner
        self._fold_lock = threading.Lock()
        self._commit_lock = threading.Lock()
        self._turn_lock = threading.Lock()  # taken directly, which is quicker than through `_turn`
        self._turn = threading.Condition(self._turn_lock)
        self._has_committer = self._has_waiters = False
        self._pending: list[bytes] = []
        self._unseen: list[e.Event] = []
        self._stored = state.length
        self._added = self._committed = 0
        self._summary_due = self._sync_due = False
        self._next_read = 0.0
        self._closed: Halt | None = None

    def buffer(self, *events: e.Event, sync: bool = False) -> None:
        """Apply events to the state now, and store them with the next commit of any thread."""
        state, stored = self.state, list(map(stamp_and_encode, events))
        with self._fold_lock:
            if self._closed:
                raise self._closed
            for event, body in stored:
                state.apply(event)
                ended = state.steps[event.key].kind if type(event) is e.StepDone else None
                if ended == "model":
                    body = ModelOutput(body)
                elif type(event) is e.StepStarted and event.kind == "python":
                    body = PythonStepStart(body)
                elif type(event) is e.RunStopped:  # under this lock, so that nothing can follow it
                    self._closed = Halt(event.status, event.reason)
                self._pending.append(body)
                self._summary_due |= ended == "round" or type(event) in _SUMMARISED
            self._unseen += events
            self._added += len(events)
            self._sync_due |= sync

    def commit(self, *events: e.Event, sync: bool = True) -> None:
        """Record events before going on. Without `sync` they survive all but a power cut."""
        self.buffer(*events, sync=sync)
        mine = self._added
        # One thread commits for all. On a plain lock, the others would get out one at a time,
        # while the first came back and committed alone again.
        with self._turn_lock:
            while self._has_committer and mine > self._committed:
                self._has_waiters = True
                self._turn.wait()
            if mine <= self._committed:
                return
            self._has_committer = True
        try:
            with self._commit_lock:
                self._commit()
        finally:
            with self._turn_lock:
                self._has_committer = False
                if self._has_waiters:
                    self._has_waiters = False
                    self._turn.notify_all()

    def begin(self, started: e.StepStarted, idempotent: bool) -> None:
        """Record a step's start.

        An idempotent step's is not synced: if it is lost, the step runs again.
        """
        if idempotent and started.kind == "python":  # these come by the thousand
            self._commit_unless_busy(started)
        else:
            self.commit(started, sync=not idempotent)

    def _commit_unless_busy(self, event: e.Event) -> None:
        """Like an unsynced `commit`, but leave it to the next commit rather than wait for one."""
        self.buffer(event)
        if not self._has_committer:
            self.commit(sync=False)

    def poll(self) -> list[e.Event]:
        """Commit, take in what other processes added, and return all events since the last poll."""
        with self._commit_lock:
            if self._pending:
                self._commit()
            elif self._store and not self._closed and time.monotonic() >= self._next_read:
                self._next_read = time.monotonic() + self._store.POLL_SECONDS
                self._take_in(self._store.events(self.state.run, after=self._stored))
        return self.unseen()

    def catch_up(self) -> None:
        """Take in what other processes have added, without waiting for the next poll."""
        with self._commit_lock:
            if self._store and not self._closed:
                self._take_in(self._store.events(self.state.run, after=self._stored))

    def unseen(self) -> list[e.Event]:
        """The events that the run's watcher has not been given yet."""
        with self._fold_lock:
            events, self._unseen = self._unseen, []
        return events

    def close(self, stopped: e.RunStopped) -> None:
        """Write the last event. A step that was abandoned can add nothing after it."""
        with self._commit_lock:
            self.buffer(stopped, sync=True)
            self._commit(last=True)

    def _commit(self, last: bool = False) -> None:
        if self._closed and not last:
            raise self._closed
        with self._fold_lock:
            bodies, self._pending, added = self._pending, [], self._added
            summary = self.state.summary() if self._summary_due else None
            sync, self._sync_due, self._summary_due = self._sync_due, False, False
        if self._store and bodies:
            try:
                self._append(self._store, bodies, summary, sync)
            except Exception as error:
                # Going on would leave a gap in the journal; `resume` starts from what is stored.
                why = "another process took the run over" if isinstance(error, Replaced) else error
                self._closed = Halt("error", "internal", f"Cannot write the journal: {why}.")
                raise self._closed from error
            self._stored += len(bodies)
        self._committed = added

    def _append(
        self, store: Store, bodies: list[bytes], summary: Summary | None, sync: bool
    ) -> None:
        run, owner = self.state.run, self._owner
        is_single = len(bodies) == 1 and not summary
        if is_single and store.try_append(run, bodies[0], self._stored + 1, owner, sync):
            return
        before = store.append(run, bodies, summary=summary, owner=owner, sync=sync)
        if before > self._stored:
            self._take_in(store.events(run, after=self._stored, upto=before))

    def _take_in(self, events: list[e.Event]) -> None:
        with self._fold_lock:
            for event in events:
                self.state.apply(event)
            self._unseen += events
            self._stored += len(events)
