"""A worker: it gives each job a process, and takes over from workers that have gone silent."""

import asyncio
import logging
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress

import msgspec
import psutil
from procrastinate import App, JobContext
from procrastinate.jobs import Job, Status

from loopctl.errors import EXIT_CODES, UsageError
from loopctl.run import drive, remote
from loopctl.run.signals import on_stop_signal
from loopctl.scope import TICK
from loopctl.store import DATABASE_URL
from loopctl.store.fleet import TASK, Fleet
from loopctl.workers import folders
from loopctl.workers.queue import Jobs, ReconnectingConnector

HAND_BACK_TIMEOUT_SECONDS = 20  # for runs to stop once the worker is told to
FORGET_WORKER_SECONDS = 30 * 86400  # a worker that is silent for longer must be restarted


class Worker:
    def __init__(
        self,
        fleet: Fleet,
        queues: list[str],
        concurrency: int,
        stall: float,
        log: Callable[[str], None],
    ) -> None:
        self.fleet, self.store, self.log = fleet, fleet.store, log
        self.queues, self.concurrency, self.stall = queues, concurrency, stall
        self.heartbeat_seconds = min(1, stall / 5)
        self.active: set[int] = set()
        self.stopping = threading.Event()
        self.suspect_runs_lock = threading.Lock()
        self.store.connection.reconnect_timeout = math.inf

    def serve(self) -> None:
        for name in ("procrastinate", "psycopg"):
            logging.getLogger(name).setLevel(logging.ERROR)
        folders.clear_abandoned(self.store.home)
        with ExitStack() as stack:
            asyncio.run(self._serve(stack))

    async def _serve(self, stack: ExitStack) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(self.concurrency + 2))
        connector = ReconnectingConnector(self.store.connection.settings)
        app = App(connector=connector)
        app.job_manager = jobs = Jobs(connector, self._enrol)
        app.task(name=TASK, pass_context=True)(self._task)
        async with app.open_async():
            working = asyncio.create_task(
                app.run_worker_async(
                    queues=self.queues,
                    concurrency=self.concurrency,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=2,
                    abort_job_polling_interval=3600,  # runs are cancelled through their journals
                    update_heartbeat_interval=self.heartbeat_seconds,
                    stalled_worker_timeout=FORGET_WORKER_SECONDS,
                )
            )
            stack.enter_context(
                on_stop_signal(lambda: loop.call_soon_threadsafe(self._stop, working))
            )
            watching = asyncio.create_task(self._take_over(jobs))
            await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
            was_asked = self.stopping.is_set()
            self._stop(working)
            watching.cancel()
            for task in (watching, working):
                with suppress(asyncio.CancelledError):
                    await task
        if not was_asked:
            raise UsageError("The worker stopped, since it cannot use the queue.")
        self.log("Stopped.")

    def _enrol(self, id: int) -> None:
        self.fleet.enrol(id, self.queues, self.concurrency, self.stall)
        self.log(f"Serving {', '.join(self.queues)}, {self.concurrency} at a time.")

    def _stop(self, working: "asyncio.Task[None]") -> None:
        if not self.stopping.is_set():
            working.cancel()  # it takes no more jobs, and waits for those that it has
            # After the loop's next turn, or it would take the runs that it hands back.
            asyncio.get_running_loop().call_soon(self.stopping.set)
            # If the database is away, its runs are taken over like those of a dead worker.
            timer = threading.Timer(HAND_BACK_TIMEOUT_SECONDS + 5, os._exit, [EXIT_CODES["error"]])
            timer.daemon = True
            timer.start()

    async def _task(self, context: JobContext, run: str) -> None:
        assert context.job.id
        self.active.add(context.job.id)
        try:
            await asyncio.to_thread(self._run_job, run, context.job.id)
        finally:
            self.active.discard(context.job.id)

    def _run_job(self, run: str, job: int) -> None:
        submission = self.fleet.submission(run)
        if submission is None or submission.job != job:
            return
        # A run that kills its worker kills the other runs there too. Runs that have died twice
        # therefore go one at a time, so that only the guilty one reaches the limit on crashes.
        with self.suspect_runs_lock if submission.deaths >= 2 else nullcontext():
            self.log(f"{run} started.")
            try:
                code = self._run_process(run, job)
            except (OSError, UsageError) as error:  # such as a full disk
                self.log(f"{run} cannot start: {error}")
                self.stopping.wait(self.stall)
                code = os.EX_TEMPFAIL
        death = None
        # EX_TEMPFAIL is a process that was replaced or could not start, which is no crash.
        if code not in (0, os.EX_TEMPFAIL) and not self.stopping.is_set():
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            death = f"Its process on {os.uname().nodename} {how}."
            self.fleet.begin(run, job)
        self._settle(run, job, death)

    def _run_process(self, run: str, job: int) -> int:
        if self.stopping.is_set():
            return 0
        env = {name: value for name, value in os.environ.items() if name != DATABASE_URL}
        with (
            folders.fresh(self.store.home) as variables,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "loopctl.workers", run, str(job), str(self.stall)],
                stdin=subprocess.PIPE,
                env=env | variables,
                bufsize=0,
                start_new_session=True,
            ) as process,
        ):
            assert process.stdin
            with suppress(BrokenPipeError):
                process.stdin.write(f"{self.store.url}\n".encode())
            self._wait_for(process)
        return process.returncode

    def _wait_for(self, process: "subprocess.Popen[bytes]") -> None:
        child, frozen_for = psutil.Process(process.pid), 0.0
        while process.poll() is None and frozen_for < self.stall:
            if self.stopping.wait(TICK):
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(HAND_BACK_TIMEOUT_SECONDS)
                break
            # Our heartbeat speaks for this process, so it must not hide one that is frozen.
            frozen_for = frozen_for + TICK if child.status() == psutil.STATUS_STOPPED else 0
        process.kill()

    def _settle(self, run: str, job: int, death: str | None) -> None:
        try:
            state = remote.settle(self.fleet, run, job, death)
        except msgspec.DecodeError:  # every worker would stop at this run, one after another
            self.log(f"{run} was written by a newer loopctl. Upgrade this worker, then resume it.")
            return
        if state is None:
            return
        self.log(f"{run} is {state.status}. {death or ''}".strip())
        if death and state.status == "error":
            drive.notify_stopped(self.store, state)

    async def _take_over(self, jobs: Jobs) -> None:
        """Queue again the runs whose workers are silent. Every worker does this, for all queues."""
        grace_until, lost = 0.0, set[int | None]()
        while True:
            began = time.monotonic()
            await asyncio.sleep(self.heartbeat_seconds)
            stalled = list(await jobs.get_stalled_jobs(seconds_since_heartbeat=self.stall))
            # A job that was given to us just as the connection broke never reached us.
            ours = await jobs.list_jobs_async(status="doing", worker_id=jobs.worker or -1)
            unattended = [job for job in ours if job.id not in self.active]
            for job in unattended:
                if job.id in lost:
                    await self._release(jobs, job, None)
            lost = {job.id for job in unattended}
            # While the database was away nobody could send a heartbeat, so all get time to.
            if time.monotonic() - began > self.stall / 2:
                grace_until = time.monotonic() + self.stall / 2
            if stalled and time.monotonic() > grace_until and await self._is_server_settled():
                for job in stalled:
                    if job.id not in self.active:
                        await self._release(jobs, job, "Its worker died or went silent.")

    async def _is_server_settled(self) -> bool:
        return await asyncio.to_thread(self.fleet.server_uptime) > self.stall / 2

    async def _release(self, jobs: Jobs, job: Job, death: str | None) -> None:
        assert job.id
        await asyncio.to_thread(self._settle, str(job.task_kwargs["run"]), job.id, death)
        await jobs.finish_job(job, Status.FAILED, delete_job=True)
