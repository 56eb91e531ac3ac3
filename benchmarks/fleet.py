"""Workers that share no folder: takeover, a chaos trial, scaling, and what a run costs to keep.

The agents are scripted, and all workers and PostgreSQL share one machine.
"""

import random
import signal
import threading
import time
from contextlib import contextmanager

import msgspec
import psutil

from benchmarks.harness import Row, scratch_project
from loopctl.run import drive
from loopctl.store.postgres import PostgresStore
from tests.support.fleet import Fleet, send
from tests.support.postgres import new_server, query
from tests.support.project import wait_for

UNFINISHED = "SELECT count(*) FROM runs WHERE status IN ('queued', 'running')"


@contextmanager
def scratch_fleet():
    server = new_server(durable=True)
    try:
        with scratch_project() as project, Fleet(project, server.url) as fleet:
            project.write({f"src/{n}.txt": f"{n}\n" * 200 for n in range(50)})
            project.commit()
            fleet.server = server
            yield fleet
    finally:
        server.remove()


def template(fleet, **spec):
    """The first event of a run as `submit` stores it. The run itself is deleted."""
    run = fleet.submit(fleet.project.spec(**spec), "--queue", "unserved")["run"]
    store = PostgresStore(fleet.project.state, fleet.url)
    [created] = store.events(run)
    created.repo.queue = "default"
    store.delete(run)
    store.connection.session.close()
    return created


def enqueue(fleet, templates):
    store = PostgresStore(fleet.project.state, fleet.url)
    events = (msgspec.structs.replace(created, at=0.0) for created in templates)
    runs = [drive.enqueue(store, drive.new_id(), [created]).run for created in events]
    store.connection.session.close()
    return runs


def unfinished(fleet):
    return query(fleet.url, UNFINISHED)[0][0]


def drain(fleet, timeout=600):
    deadline = time.monotonic() + timeout
    while unfinished(fleet) and time.monotonic() < deadline:
        time.sleep(0.5)


def takeover():
    """From the signal until the agent is at work again on another worker, by default settings."""
    rows = []
    agent = "echo $WHO > $MARKS/$WHO; [ $WHO = machine-1 ] || sleep 600"
    for name, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
        with scratch_fleet() as fleet:
            first = fleet.worker()
            fleet.submit(fleet.project.spec(agent=agent, verify="true"))
            fleet.mark("machine-0")
            fleet.ready(fleet.worker())
            began = time.monotonic()
            first.signal(number, everything=True)
            fleet.mark("machine-1")
            took = time.monotonic() - began
            drain(fleet)
        rows.append(Row(f"Takeover from a {name} worker", took, unit="s", target=30))
    return rows


def chaos(count=300, stall=5, timeout=1200):
    """Every third run cannot pass. The others pass only with the files of both their rounds."""
    dice = random.Random(8)
    agent = """
        echo "$LOOPCTL_RUN $LOOPCTL_ROUND $(python -S -c 'import time; print(time.time())')" \\
            >> $MARKS/started
        sleep 0.2; echo done > round-$LOOPCTL_ROUND
    """
    with scratch_fleet() as fleet:
        kinds = {
            "verified": template(fleet, agent=agent, verify="cat round-1 round-2", max_rounds=2),
            "failed": template(fleet, agent=agent, verify="cat round-3", max_rounds=2),
        }
        verdicts = ["verified" if n % 3 else "failed" for n in range(count)]
        expected = dict(zip(enqueue(fleet, map(kinds.get, verdicts)), verdicts, strict=True))
        options = ("--stall-after", f"{stall}s")
        workers = [fleet.worker(*options) for _ in range(4)]
        faults, has_restarted = {"killed": 0, "frozen": 0}, False
        deadline = time.monotonic() + timeout
        while (left := unfinished(fleet)) and time.monotonic() < deadline:
            time.sleep(dice.uniform(2, 8))
            if left < count / 2 and not has_restarted:
                fleet.server.stop()
                fleet.server.start()
                has_restarted = True
            index, fault = dice.randrange(4), dice.choice(list(faults))
            faults[fault] += 1
            if fault == "killed":
                workers[index].signal(signal.SIGKILL, everything=dice.random() < 0.5)
                workers[index] = fleet.worker(*options)
            else:
                frozen = workers[index].signal(signal.SIGSTOP, everything=dice.random() < 0.5)
                thaw = [frozen, signal.SIGCONT]
                threading.Timer(dice.uniform(0.5, 2.5) * stall, send, thaw).start()
        time.sleep(3 * stall)  # whoever is still frozen gets the chance to do harm

        wrong = repeated = takeovers = 0
        started = [line.split() for line in (fleet.marks / "started").read_text().splitlines()]
        for run, verdict in expected.items():
            stops = [event["status"] for event in fleet.events(run, "run_stopped")]
            wrong += [status for status in stops if status != "queued"] != [verdict]
            takeovers += len(fleet.events(run, "run_started")) - 1
            repeated += len(fleet.repeated_steps(run))
            # The agents' own record: none began after the journal had its round's work as done.
            done = {event["key"]: event["at"] for event in fleet.events(run, "step_done")}
            repeated += sum(
                float(at) > done.get(f"round/{round}/work", float("inf"))
                for its, round, at in (line for line in started if len(line) == 3)
                if its == run
            )
    return [
        Row(f"Chaos: runs of {count} that did not end once and rightly", wrong, unit="", target=0),
        Row("Chaos: finished steps that ran again", repeated, unit="", target=0),
        Row("Chaos: takeovers", takeovers, unit=""),
        *(Row(f"Chaos: workers {fault}", times, unit="") for fault, times in faults.items()),
        Row("Chaos: crashes of the database", int(has_restarted), unit=""),
    ]


def scaling(wait=10, each=2):
    """Each worker gets `each` runs whose agent only waits."""

    def seconds_per_run(workers):
        with scratch_fleet() as fleet:
            created = template(fleet, agent=f"sleep {wait}", verify="true")
            for machine in [fleet.worker() for _ in range(workers)]:
                fleet.ready(machine)
            runs = enqueue(fleet, [created] * workers * each)
            drain(fleet)
            assert {fleet.status(run) for run in runs} == {"verified"}
            times = [event["at"] for run in runs for event in fleet.events(run)]
        return (max(times) - min(times)) / len(runs)

    name = f"Time per run on 4 workers, with an agent that waits {wait} s"
    return [Row(name, seconds_per_run(4), seconds_per_run(1), "s", "1 worker", 1 / 3.5)]


def sizing(count=30):
    """Runs of two rounds, whose agent changes a file and whose commands each print 4 kB."""
    size = """SELECT sum(pg_total_relation_size(name))
        FROM unnest('{runs,events,files,submissions}'::text[]) name"""
    sessions = """SELECT count(*) FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    commits = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"
    noise = "head -c 2048 /dev/urandom | od -An -tx8"
    with scratch_fleet() as fleet:

        def ask(sql):
            return int(query(fleet.url, sql)[0][0])

        agent = f"{noise}; echo $LOOPCTL_ROUND >> src/1.txt"
        created = template(fleet, agent=agent, verify=f"{noise}; grep -x 2 src/1.txt")
        holding = template(fleet, agent="echo x > $MARKS/held; sleep 600", verify="true")
        worker = fleet.ready(fleet.worker("--concurrency", "2"))
        process, empty = psutil.Process(worker.worker.pid), ask(size)
        enqueue(fleet, [created] * count)
        drain(fleet)
        wait_for(lambda: not worker.run_processes())
        stored, cpu = ask(size) - empty, sum(process.cpu_times()[2:4])

        def load():
            time.sleep(2)  # the server's counters trail
            before = ask(commits)
            time.sleep(10)
            return ask(sessions), (ask(commits) - before) / 10

        idle = load()
        enqueue(fleet, [holding])
        fleet.mark("held")
        busy = load()
        [child] = worker.run_processes()
        return [
            Row("Stored per run, with indexes", stored / count / 1000, unit="kB"),
            Row("CPU per run on a worker", cpu / count, unit="s"),
            Row("Connections per worker", idle[0], unit=""),
            Row("Connections per live run", busy[0] - idle[0], unit=""),
            Row("Transactions of a worker with one live run", busy[1], unit="/s"),
            Row("Memory per worker", process.memory_info().rss / 1e6, unit="MB"),
            Row("Memory per live run", child.memory_info().rss / 1e6, unit="MB"),
        ]


def measure() -> list[Row]:
    return [*takeover(), *chaos(), *scaling(), *sizing()]
