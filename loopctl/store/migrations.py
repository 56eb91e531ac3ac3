"""The schema, as named steps that run once each, in order. Never edit a released one.

The SQL must run on both SQLite and PostgreSQL. `{clustered}` keeps rows in key order where the
database can.
"""

MIGRATIONS: dict[str, list[str]] = {
    "runs": [
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY,
            loop TEXT NOT NULL,
            version TEXT NOT NULL,
            directory TEXT NOT NULL,
            inputs TEXT NOT NULL,
            schedule TEXT,
            created DOUBLE PRECISION NOT NULL,
            status TEXT NOT NULL,
            reason TEXT,
            rounds INTEGER NOT NULL,
            tokens BIGINT NOT NULL,
            usd DOUBLE PRECISION NOT NULL,
            seconds DOUBLE PRECISION NOT NULL,
            stuck TEXT NOT NULL,
            wake_at DOUBLE PRECISION,
            owner TEXT
        )""",
        "CREATE INDEX runs_by_time ON runs (created)",
        "CREATE INDEX runs_by_loop ON runs (loop, created)",
        "CREATE INDEX runs_by_directory ON runs (directory, created)",
        "CREATE INDEX runs_by_status ON runs (status, created)",
        """CREATE TABLE events (
            run TEXT NOT NULL,
            seq INTEGER NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (run, seq)
        ) {clustered}""",
    ],
    "schedules": [
        """CREATE TABLE schedules (
            name TEXT PRIMARY KEY,
            settings TEXT NOT NULL,
            known TEXT NOT NULL,
            machine TEXT,
            due DOUBLE PRECISION NOT NULL,
            paused INTEGER NOT NULL,
            started DOUBLE PRECISION NOT NULL
        )""",
        "CREATE INDEX schedules_by_due ON schedules (paused, due)",
        """CREATE TABLE slots (
            schedule TEXT NOT NULL,
            slot DOUBLE PRECISION NOT NULL,
            outcome TEXT NOT NULL,
            why TEXT NOT NULL,
            until DOUBLE PRECISION,
            run TEXT,
            report TEXT,
            report_at DOUBLE PRECISION,
            report_error TEXT,
            PRIMARY KEY (schedule, slot)
        ) {clustered}""",
        "CREATE INDEX slots_waiting ON slots (outcome) WHERE outcome = 'waiting'",
        "CREATE INDEX slots_to_report ON slots (report_at) WHERE report_at IS NOT NULL",
        """CREATE TABLE schedulers (
            machine TEXT NOT NULL,
            kind TEXT NOT NULL,
            seen DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (machine, kind)
        )""",
    ],
    # No table changes. The name keeps the first release from misreading today's events.
    "second event format": [],
    "clock resets": [
        "ALTER TABLE schedules ADD COLUMN accounted DOUBLE PRECISION NOT NULL DEFAULT 0",
        """UPDATE schedules SET accounted = coalesce(
            (SELECT max(slot) FROM slots WHERE schedule = schedules.name), 0
        )""",
    ],
    "items": [
        """CREATE TABLE items (
            schedule TEXT NOT NULL,
            id TEXT NOT NULL,
            attempt INTEGER NOT NULL,
            slot DOUBLE PRECISION NOT NULL,
            position INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            why TEXT NOT NULL,
            until DOUBLE PRECISION,
            run TEXT,
            report TEXT,
            report_at DOUBLE PRECISION,
            report_error TEXT,
            fields TEXT NOT NULL,
            PRIMARY KEY (schedule, id, attempt)
        )""",
        "CREATE INDEX items_by_time ON items (schedule, slot, position)",
        """CREATE INDEX items_waiting ON items (schedule, why, slot, position)
            WHERE outcome = 'waiting'""",
        "CREATE INDEX items_missed ON items (schedule, outcome) WHERE outcome = 'missed'",
        "CREATE INDEX items_to_report ON items (report_at) WHERE report_at IS NOT NULL",
        "CREATE INDEX runs_by_schedule ON runs (schedule, created) WHERE schedule IS NOT NULL",
    ],
    "troubled slots": [
        """CREATE INDEX slots_in_trouble ON slots (coalesce(until, slot))
            WHERE outcome IN ('missed', 'clock_reset')""",
    ],
}
