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
}
