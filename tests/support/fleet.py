"""Workers that share nothing but a database and a repository to clone."""

import json
import os
import signal
from contextlib import ExitStack, suppress

import psutil

from tests.support.postgres import query
from tests.support.project import Project, wait_for


class Machine(Project):
    """A home, a state folder and a temporary folder of its own."""

    worker = None

    def run_processes(self):
        return psutil.Process(self.worker.pid).children()

    def signal(self, number, everything=False):
        """Signal the worker, or with `everything` its runs and their agents too."""
        worker = psutil.Process(self.worker.pid)
        targets = [worker, *(worker.children(recursive=True) if everything else ())]
        send(targets, number)
        return targets

    def said(self):
        return os.pread(self.worker.files[1].fileno(), 1 << 20, 0).decode()

    def stop(self):
        self.worker.send_signal(signal.SIGTERM)
        return self.finish(self.worker, 0)


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Fleet(ExitStack):
    """`project` is the submitter, and its work directory is the repository."""

    def __init__(self, project, url):
        super().__init__()
        self.project, self.url, self.machines = project, url, []
        project.env["LOOPCTL_DATABASE_URL"] = url
        self.marks = project.root / "marks"  # how scripted agents tell a test where they are
        self.marks.mkdir()

    def machine(self, **env):
        name = f"machine-{len(self.machines)}"
        machine = self.enter_context(Machine(self.project.root / name))
        machine.env |= {"LOOPCTL_DATABASE_URL": self.url, "MARKS": str(self.marks), "WHO": name}
        machine.env |= env
        machine.preload = self.project.preload
        self.machines.append(machine)
        return machine

    def worker(self, *options, **env):
        machine = self.machine(**env)
        machine.worker = machine.start("worker", *options)
        return machine

    def ready(self, machine):
        wait_for(lambda: "Serving" in machine.said() or machine.worker.poll(), "a worker")
        assert machine.worker.poll() is None, machine.said()
        return machine

    def submit(self, loop, *options, code=0):
        return self.project.json("submit", loop, "--repo", self.project.dir, *options, code=code)

    def mark(self, name):
        """Wait until an agent has written a line to $MARKS/NAME, and return the file's words."""
        file = self.marks / name
        return wait_for(lambda: file.exists() and file.read_text().split(), name)

    def events(self, run, kind=None):
        rows = query(self.url, "SELECT body FROM events WHERE run = %s ORDER BY seq", run)
        return [x for (body,) in rows if (x := json.loads(body))["type"] == (kind or x["type"])]

    def status(self, run):
        return query(self.url, "SELECT status FROM runs WHERE id = %s", run)[0][0]

    def reaches(self, run, *statuses):
        ends = {"verified", "completed", "failed", "cancelled", "error", *statuses}
        wait_for(lambda: self.status(run) in ends, f"{run} to be {statuses}")
        assert self.status(run) in statuses, self.events(run)[-3:]

    def repeated_steps(self, run):
        """The steps that started or ended again after they were done."""
        done, repeated = set(), []
        for event in self.events(run):
            if event["type"] in ("step_started", "step_done") and event["key"] in done:
                repeated.append(event["key"])
            if event["type"] == "step_done":
                done.add(event["key"])
        return repeated
