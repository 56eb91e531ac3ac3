"""Schedules and their slots. Every change that schedulers race for is a compare-and-swap."""

import math
import socket
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct, field

from loopctl.events import Flags
from loopctl.process.secrets import unmask_first_format
from loopctl.store.base import COLUMNS, Store, Summary
from loopctl.store.sealing import Keyring, is_sealed, seal, unseal

Outcome = Literal["started", "skipped", "waiting", "missed", "polled", "clock_reset"]
MAX_CLOCK_SKEW_SECONDS = 60  # between machines; a clock further behind has been set back


class SpecFacts(Struct):
    """What the spec said when it was last valid."""

    loop: str = ""
    path: str | None = None
    notify: dict[str, Any] | None = None
    takes_directory: bool = False
    usd: float = 0.0  # one run's budget


class Schedule(Struct):
    name: str
    loop: str  # as `loopctl run` takes it
    directory: str
    cron: str
    timezone: str | None
    overlap: str = "skip"
    late: float | Literal["any"] = 3600.0
    inputs: dict[str, str] = {}
    flags: Flags = field(default_factory=Flags)
    repo: str | None = None  # with one, workers do the runs
    ref: str | None = None
    queue: str | None = None
    push: bool = False
    for_each: str = ""  # with this command, slots poll for items and the items get the runs
    at_once: int = 1
    daily_usd: float | None = None
    since: float = 0.0  # from `--since`: no slot up to this time is ever due
    # The rest have columns of their own, as they change while the settings stay.
    known: SpecFacts = field(default_factory=SpecFacts)
    machine: str | None = None  # the one that keeps its time; None for any
    due: float = 0.0  # the first slot that is not in the history yet
    paused: bool = False
    accounted: float = 0.0  # what the clock read when `due` was set

    def is_ahead_of(self, now: float) -> bool:
        """Whether the clock has been set back since a scheduler last looked at it."""
        return self.accounted > now + MAX_CLOCK_SKEW_SECONDS


class Slot(Struct):
    TABLE: ClassVar[str] = "slots"

    schedule: str
    slot: float
    outcome: Outcome
    why: str = ""
    until: float | None = None  # the last slot, where one row stands for a stretch
    run: str | None = None
    report: str | None = None  # what to tell the spec's `notify`: missed, error or run
    report_at: float | None = None  # when to try that; None once it was tried
    report_error: str | None = None

    def row(self) -> tuple[str, list[object]]:
        """The condition that finds it in its table, and the values for that."""
        return "schedule = ? AND slot = ?", [self.schedule, self.slot]


class Item(Slot):
    """What a poll found. It waits, starts and is reported as a slot is; `slot` is the poll's."""

    TABLE: ClassVar[str] = "items"

    id: str = ""
    attempt: int = 1  # more after `schedule rerun`
    position: int = 0  # in the command's output

    def row(self) -> tuple[str, list[object]]:
        return "schedule = ? AND id = ? AND attempt = ?", [self.schedule, self.id, self.attempt]


def columns_of(kind: type[Slot]) -> str:
    return ", ".join(f"{kind.TABLE}.{name}" for name in kind.__struct_fields__)


_SLOT = columns_of(Slot)
_SCHEDULE = "settings, known, machine, due, paused, accounted"
_IS_OURS = "(machine IS NULL OR machine = ?)"
_decode = msgspec.json.Decoder(Schedule).decode
_decode_known = msgspec.json.Decoder(SpecFacts).decode


class Schedules:
    def __init__(self, store: Store) -> None:
        self.store = store
        # A laptop's host name changes with its network, so only a shared store uses it.
        self.machine = socket.gethostname() if store.is_shared else ""
        self._keyring = Keyring(store.home / "keyring")

    def sealed(self, value: object) -> str:
        """A value as it is stored: as JSON, without its secrets."""
        return seal(msgspec.json.encode(value), lambda: self._keyring)

    def unsealed(self, stored: str) -> bytes | str:
        if not is_sealed(stored):
            return stored
        self._keyring.load()
        return unseal(stored)[0]

    def _unsealed_settings(self, stored: str) -> bytes | str:
        """Like `unsealed`, but also for what the first release stored with masks and no seals.

        That trusts any mask, so it is only for what the user wrote, and never for an item.
        """
        if "[secret " in stored and not is_sealed(stored):
            return msgspec.json.encode(unmask_first_format(msgspec.json.decode(stored)))
        return self.unsealed(stored)

    def _schedule(self, row: Sequence[Any]) -> Schedule:
        settings, known, machine, due, paused, accounted = row
        schedule = _decode(self._unsealed_settings(settings))
        schedule.known = _decode_known(self._unsealed_settings(known))
        schedule.machine, schedule.paused = machine, bool(paused)
        schedule.due, schedule.accounted = due, accounted
        return schedule

    def save(self, schedule: Schedule, replace: bool = False) -> bool:
        """Store a schedule. False if its name is taken."""
        settings = msgspec.structs.replace(schedule, known=SpecFacts(), machine=None, due=0.0)
        changes = ", ".join(f"{name} = excluded.{name}" for name in _SCHEDULE.split(", "))
        sql = (
            f"INSERT INTO schedules (name, {_SCHEDULE}, started) VALUES (?, ?, ?, ?, ?, ?, ?, 0) "
            f"ON CONFLICT (name) DO {f'UPDATE SET {changes}' if replace else 'NOTHING'} "
            "RETURNING name"
        )
        texts = [schedule.name, self.sealed(settings), self.sealed(schedule.known)]
        timing = [schedule.due, int(schedule.paused), schedule.accounted]
        return self._write(sql, [*texts, schedule.machine, *timing])

    def remove(self, name: str) -> None:
        with self.store.transaction():
            self.store.execute("DELETE FROM schedules WHERE name = ?", [name])
            self.store.execute("DELETE FROM slots WHERE schedule = ?", [name])
            self.store.execute("DELETE FROM items WHERE schedule = ?", [name])

    def lock(self, name: str) -> bool:
        """Keep others from a schedule until the transaction ends. False if it is gone."""
        sql = f"SELECT 1 FROM schedules WHERE name = ?{self.store.LOCK_ROW}"
        return bool(self.store.execute(sql, [name]))

    def get(self, name: str) -> Schedule | None:
        return next(iter(self._select("name = ?", [name])), None)

    def all(self) -> list[Schedule]:
        return self._select("1 = 1 ORDER BY name", [])

    def due(self, now: float) -> list[Schedule]:
        """The schedules whose next slot has come, and those that are ahead of the clock."""
        where = f"paused = 0 AND (due <= ? OR accounted > ?) AND {_IS_OURS} ORDER BY name"
        return self._select(where, [now, now + MAX_CLOCK_SKEW_SECONDS, self.machine])

    def with_waiting_items(self) -> list[Schedule]:
        if not self.store.execute("SELECT 1 FROM items WHERE outcome = 'waiting' LIMIT 1"):
            return []  # an idle scheduler asks every second, and would go through every schedule
        waiting = "SELECT 1 FROM items WHERE schedule = name AND outcome = 'waiting'"
        where = f"paused = 0 AND {_IS_OURS} AND EXISTS ({waiting}) ORDER BY started, name"
        return self._select(where, [self.machine])

    def next_due(self) -> float | None:
        sql = f"SELECT due FROM schedules WHERE paused = 0 AND {_IS_OURS} ORDER BY due LIMIT 1"
        return next((due for (due,) in self.store.execute(sql, [self.machine])), None)

    def advance(self, schedule: Schedule, due: float, now: float) -> bool:
        """Claim the slots before `due`. False if another scheduler has claimed them."""
        sql = (
            "UPDATE schedules SET due = ?, accounted = ? "
            "WHERE name = ? AND due = ? AND paused = ? RETURNING name"
        )
        return self._write(sql, [due, now, schedule.name, schedule.due, int(schedule.paused)])

    def set_paused(self, name: str, paused: bool) -> None:
        self._write("UPDATE schedules SET paused = ? WHERE name = ?", [int(paused), name])

    def save_spec_facts(self, name: str, known: SpecFacts) -> None:
        self._write("UPDATE schedules SET known = ? WHERE name = ?", [self.sealed(known), name])

    def mark_started(self, name: str, now: float) -> None:
        self._write("UPDATE schedules SET started = ? WHERE name = ?", [now, name])

    def _select(self, where: str, values: Sequence[object]) -> list[Schedule]:
        rows = self.store.execute(f"SELECT {_SCHEDULE} FROM schedules WHERE {where}", values)
        return [self._schedule(row) for row in rows]

    def _write(self, sql: str, values: Sequence[object], sync: bool = True) -> bool:
        with self.store.transaction(sync):
            return bool(self.store.execute(sql, values))

    # Slots

    def record(self, slots: Sequence[Slot]) -> None:
        marks = ", ".join("?" * len(Slot.__struct_fields__))
        with self.store.transaction():
            self.store.execute_many(
                f"INSERT INTO slots VALUES ({marks}) ON CONFLICT DO NOTHING",
                [msgspec.structs.astuple(slot) for slot in slots],
            )

    def settle(self, slot: Slot) -> bool:
        """Record the outcome of a waiting slot or item. False if it has one already."""
        where, key = slot.row()
        sql = (
            f"UPDATE {slot.TABLE} SET outcome = ?, why = ?, run = ?, report = ?, report_at = ? "
            f"WHERE {where} AND outcome = 'waiting' RETURNING slot"
        )
        values = [slot.outcome, slot.why, slot.run, slot.report, slot.report_at]
        # Only a reason changes while it waits, which is not worth a flush to disk.
        return self._write(sql, [*values, *key], slot.outcome != "waiting")

    def reread(self, slot: Slot) -> Slot | None:
        kind, (where, key) = type(slot), slot.row()
        sql = f"SELECT {columns_of(kind)} FROM {kind.TABLE} WHERE {where}"
        return next((kind(*row) for row in self.store.execute(sql, key)), None)

    def waiting(self) -> list[tuple[Schedule, Slot]]:
        """The waiting slots. The schedule that has gone longest without a run comes first."""
        return self._joined(Slot, "outcome = 'waiting'", [], "started, name")

    def history(self, name: str, limit: int | None = None, upto: float = math.inf) -> list[Slot]:
        """The latest rows, oldest first."""
        sql = (
            f"SELECT {_SLOT} FROM slots WHERE schedule = ? AND slot <= ? ORDER BY slot DESC LIMIT ?"
        )
        rows = self.store.execute(sql, [name, upto, limit or 2**62])
        return [Slot(*row) for row in reversed(rows)]

    def waiting_slot(self, name: str) -> Slot | None:
        """A schedule's waiting slot. It has at most one."""
        # `|| ''` makes the database use the index of waiting rows, and not that of the whole
        # history.
        sql = f"SELECT {_SLOT} FROM slots WHERE outcome = 'waiting' AND schedule || '' = ?"
        return next((Slot(*row) for row in self.store.execute(sql, [name])), None)

    def started_between(self, name: str, first: float, last: float) -> list[float]:
        sql = (
            "SELECT slot FROM slots WHERE schedule = ? AND slot BETWEEN ? AND ? "
            "AND run IS NOT NULL ORDER BY slot"
        )
        return [slot for (slot,) in self.store.execute(sql, [name, first, last])]

    def forget_from(self, name: str, moment: float) -> bool:
        """Delete the rows from this time on that have no run. False if there were none."""
        sql = "DELETE FROM slots WHERE schedule = ? AND slot >= ? AND run IS NULL RETURNING slot"
        return self._write(sql, [name, moment])

    def end_stretch(self, stretch: Slot, until: float) -> None:
        sql = "UPDATE slots SET until = ? WHERE schedule = ? AND slot = ?"
        self._write(sql, [until if until > stretch.slot else None, stretch.schedule, stretch.slot])

    def troubles(self, since: float, limit: int) -> Iterator[tuple[str, int, Slot]]:
        """The schedules with missed slots since a time, or with items that cannot start.

        Each comes with the number of those rows, and the latest.
        """
        in_window = "outcome IN ('missed', 'clock_reset') AND coalesce(until, slot) >= ?"
        for kind, where, values in ((Slot, in_window, [since]), (Item, "outcome = 'missed'", [])):
            rows = f"FROM {kind.TABLE} WHERE {where}"
            sql = f"SELECT schedule || '', count(*) {rows} GROUP BY 1 ORDER BY 1 LIMIT ?"
            for name, number in self.store.execute(sql, [*values, limit]):
                sql = (
                    f"SELECT {columns_of(kind)} {rows} AND schedule = ? ORDER BY slot DESC LIMIT 1"
                )
                for row in self.store.execute(sql, [*values, name]):
                    yield name, number, kind(*row)

    def to_report(self, now: float) -> list[tuple[Schedule, Slot]]:
        going = "SELECT 1 FROM runs WHERE runs.id = run AND status IN ('queued', 'running')"
        where = f"report_at <= ? AND NOT EXISTS ({going})"
        return [
            row for kind in (Slot, Item) for row in self._joined(kind, where, [now], "report_at")
        ]

    def postpone_report(self, slot: Slot, to: float | None, error: str | None = None) -> bool:
        """Move a report's next try, or end it with None. False if someone else moved it."""
        where, key = slot.row()
        sql = (
            f"UPDATE {slot.TABLE} SET report_at = ?, report_error = ? "
            f"WHERE {where} AND report_at = ? RETURNING slot"
        )
        if moved := self._write(sql, [to, error, *key, slot.report_at]):
            slot.report_at = to
        return moved

    def run_reported(self, run: str) -> None:
        with self.store.transaction():
            for kind in (Slot, Item):
                change = "SET report_at = NULL WHERE report_at IS NOT NULL AND run = ?"
                self.store.execute(f"UPDATE {kind.TABLE} {change}", [run])

    def _joined(
        self, kind: type[Slot], where: str, values: Sequence[object], order: str
    ) -> list[tuple[Schedule, Slot]]:
        # CROSS JOIN makes SQLite begin at the few slots that match, not at every schedule.
        sql = (
            f"SELECT {_SCHEDULE}, {columns_of(kind)} FROM {kind.TABLE} CROSS JOIN schedules "
            f"WHERE name = schedule AND {where} AND {_IS_OURS} ORDER BY {order}"
        )
        rows = self.store.execute(sql, [*values, self.machine])
        return [(self._schedule(row[:6]), kind(*row[6:])) for row in rows]

    # Runs and schedulers

    def runs_to_wake(self, now: float) -> list[Summary]:
        sql = (
            f"SELECT {', '.join(COLUMNS)} FROM runs "
            "WHERE status = 'waiting' AND (wake_at <= ? OR reason = 'directory_busy')"
        )
        return [Summary(*row) for row in self.store.execute(sql, [now])]

    def spent_by_run(self, name: str, first: float, last: float) -> dict[str, float]:
        """The dollars of a schedule's runs that were made between two times."""
        sql = "SELECT id, usd FROM runs WHERE schedule = ? AND created BETWEEN ? AND ?"
        return dict(self.store.execute(sql, [name, first, last]))

    def check_in(self, kind: str, now: float) -> None:
        """Record that a scheduler is at work.

        Until the transaction ends, the row's lock makes this machine's other schedulers wait.
        """
        with self.store.transaction(sync=False):
            self.store.execute(
                "INSERT INTO schedulers VALUES (?, ?, ?) "
                "ON CONFLICT (machine, kind) DO UPDATE SET seen = excluded.seen",
                [self.machine, kind, now],
            )

    def last_seen(self, kind: str) -> dict[str, float]:
        """When each machine last checked in."""
        return dict(
            self.store.execute("SELECT machine, seen FROM schedulers WHERE kind = ?", [kind])
        )
