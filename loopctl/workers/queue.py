"""Procrastinate, made to wait for a database that is away. By itself it would stop the worker."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, LiteralString, TypeVar

import psycopg
from procrastinate import PsycopgConnector, jobs
from procrastinate.connector import Notify
from procrastinate.exceptions import ConnectorException
from procrastinate.manager import JobManager

T = TypeVar("T")


async def _until_connected(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await call()
        except ConnectorException as error:
            if not isinstance(error.__cause__, psycopg.OperationalError):
                raise
            await asyncio.sleep(0.5)


class ReconnectingConnector(PsycopgConnector):
    def __init__(self, settings: dict[str, Any]) -> None:
        # The pool backs off for ever longer. Short spells of that bring the heartbeat back soon.
        pool: dict[str, Any] = {"min_size": 1, "max_size": 1, "timeout": 1, "reconnect_timeout": 1}
        # With autocommit, a worker that freezes cannot be holding the lock on a job.
        super().__init__(kwargs=settings, configure=lambda c: c.set_autocommit(True), **pool)

    async def execute_query_async(self, query: LiteralString, **arguments: Any) -> None:
        await _until_connected(partial(super().execute_query_async, query, **arguments))

    async def execute_query_one_async(self, query: LiteralString, **arguments: Any) -> Any:
        return await _until_connected(partial(super().execute_query_one_async, query, **arguments))

    async def execute_query_all_async(self, query: LiteralString, **arguments: Any) -> Any:
        return await _until_connected(partial(super().execute_query_all_async, query, **arguments))

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        await _until_connected(partial(super().listen_notify, on_notification, channels))


class Jobs(JobManager):
    worker: int | None = None

    def __init__(self, connector: ReconnectingConnector, enrol: Callable[[int], None]) -> None:
        super().__init__(connector)
        self._enrol = enrol

    async def register_worker(self) -> int:
        self.worker = await super().register_worker()
        await asyncio.to_thread(self._enrol, self.worker)
        return self.worker

    async def finish_job(self, job: jobs.Job, status: jobs.Status, delete_job: bool) -> None:
        with suppress(ConnectorException):  # settling its run has usually deleted it
            await super().finish_job(job, status, delete_job)
