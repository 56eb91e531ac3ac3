"""Which job drives each submitted run, and which workers are alive.

Procrastinate keeps the queue and the heartbeats. A job is also its run's fence: the run's owner
is the job that was deferred last, so the holder of any earlier one can write nothing. For that
reason no job is ever retried. A new one takes its place.
"""

import os
import socket
import time
from datetime import UTC, datetime

import msgspec

from loopctl.store.postgres import PostgresStore

TASK = "loopctl.drive"


class Submission(msgspec.Struct):
    queue: str
    job: int | None
    begun: bool  # a process has started on this job
    deaths: int  # of its processes, in a row
    progress: int  # how many steps were done at the last death


class LiveWorker(msgspec.Struct):
    id: int
    host: str
    pid: int
    queues: list[str]
    concurrency: int
    started: float
    runs: list[str]


def owner_for(job: int) -> str:
    return f"job {job}"


class Fleet:
    """The workers and their jobs. Change a run only in a transaction, after `store.lock_run`."""

    def __init__(self, store: PostgresStore) -> None:
        self.store = store

    def add(self, run: str, queue: str) -> None:
        self.store.execute("INSERT INTO submissions (run, queue) VALUES (?, ?)", [run, queue])
        self.dispatch(run)

    def submission(self, run: str) -> Submission | None:
        sql = "SELECT queue, job, begun, deaths, progress FROM submissions WHERE run = ?"
        return next((Submission(*row) for row in self.store.execute(sql, [run])), None)

    def dispatch(self, run: str, at: float | None = None, urgent: bool = False) -> None:
        """Give the run a new job, due now or `at` a time. An urgent one goes before new runs."""
        from procrastinate import App, SyncPsycopgConnector

        self.revoke(run)
        [(queue,)] = self.store.execute("SELECT queue FROM submissions WHERE run = ?", [run])
        job = self.store.connection.call(
            lambda session: (
                App(connector=SyncPsycopgConnector())
                .configure_task(
                    TASK,
                    queue=queue,
                    priority=int(urgent),
                    schedule_at=datetime.fromtimestamp(at, UTC) if at else None,
                    connection=session,
                )
                .defer(run=run)
            )
        )
        self.store.execute("UPDATE submissions SET job = ? WHERE run = ?", [job, run])
        self.store.execute("UPDATE runs SET owner = ? WHERE id = ?", [owner_for(job), run])

    def revoke(self, run: str) -> None:
        """Leave the run with no job, and so with no driver that may write."""
        execute = self.store.execute
        job = "SELECT job FROM submissions WHERE run = ?"
        execute(f"DELETE FROM procrastinate_jobs WHERE id = ({job})", [run])
        execute("UPDATE submissions SET job = NULL, begun = false WHERE run = ?", [run])
        execute("UPDATE runs SET owner = NULL WHERE id = ?", [run])

    def begin(self, run: str, job: int) -> None:
        sql = "UPDATE submissions SET begun = true WHERE run = ? AND job = ?"
        self.store.execute(sql, [run, job])

    def count_deaths(self, run: str, deaths: int, progress: int) -> None:
        sql = "UPDATE submissions SET deaths = ?, progress = ? WHERE run = ?"
        self.store.execute(sql, [deaths, progress, run])

    def is_due(self, run: str) -> bool:
        """Whether a worker has the run's job, or is to take it as soon as it can."""
        sql = """SELECT 1 FROM submissions JOIN procrastinate_jobs ON id = job
            WHERE run = ? AND (scheduled_at IS NULL OR scheduled_at <= now())"""
        return bool(self.store.execute(sql, [run]))

    # Workers

    def enrol(self, id: int, queues: list[str], concurrency: int, stall: float) -> None:
        self.store.execute(
            "INSERT INTO workers VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [id, socket.gethostname(), os.getpid(), queues, concurrency, time.time(), stall],
        )

    def workers(self) -> list[LiveWorker]:
        sql = """SELECT id, host, pid, queues, concurrency, started, ARRAY(
                SELECT args ->> 'run' FROM procrastinate_jobs
                WHERE worker_id = live_workers.id AND status = 'doing' ORDER BY id
            ) FROM live_workers ORDER BY id"""
        return [LiveWorker(*row) for row in self.store.execute(sql)]

    def server_uptime(self) -> float:
        sql = "SELECT extract(epoch FROM now() - pg_postmaster_start_time())"
        return float(self.store.execute(sql)[0][0])
