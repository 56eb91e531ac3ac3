import threading
from contextlib import suppress

from loopctl import events as e
from loopctl.engine.journal import Journal
from loopctl.engine.state import State
from loopctl.errors import Halt


class Disk:
    """A store that remembers which events a power cut would leave."""

    POLL_SECONDS = 0

    def __init__(self):
        self.written, self.safe = [], set()

    def append(self, run, bodies, *, summary, owner, sync):
        before = len(self.written)
        self.written += [
            event.text for event in map(e.decode, bodies) if isinstance(event, e.Notice)
        ]
        if sync:
            self.safe.update(self.written)
        return before

    def try_append(self, run, body, seq, owner, sync):
        return False

    def events(self, run, after):
        return []


def test_a_write_is_on_disk_when_it_returns_whichever_thread_committed_it():
    disk, unsafe = Disk(), []
    journal = Journal(disk, State("run"))
    journal.buffer(e.Notice("", "polled"), sync=True)
    journal.poll()
    assert "polled" in disk.safe

    def work(thread):
        for number in range(50):
            journal.begin(e.StepStarted(f"start {thread} {number}", "python"), idempotent=True)
            journal.commit(e.Notice("", text := f"end {thread} {number}"))
            unsafe.extend({text} - disk.safe)

    threads = [threading.Thread(target=work, args=[number]) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not unsafe
    assert disk.written == [notice.text for notice in journal.state.notices]


def test_nothing_is_stored_after_the_last_event():
    class Overtaken(Journal):
        """An abandoned step writes at the moment when the last event has been added."""

        def buffer(self, *events, sync=False):
            super().buffer(*events, sync=sync)
            if isinstance(events[0], e.RunStopped):
                with suppress(Halt):
                    self.buffer(e.Notice("", "late"))

    definition, limits = e.Definition("job", {}, {}), e.Limits(usd=1, time=1)
    disk, state = Disk(), State("run", [e.RunCreated(definition, {}, "/", limits)])
    Overtaken(disk, state).close(e.RunStopped("paused"))
    assert (state.status, disk.written) == ("paused", [])
