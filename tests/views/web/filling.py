"""Large stores, written directly: making them by real runs would take hours."""

import time

import msgspec

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.run.drive import enqueue
from loopctl.store import SqliteStore
from loopctl.store.base import COLUMNS

STATUSES = ["verified"] * 7 + ["failed"] * 2 + ["cancelled"]


def seed(project):
    """A store, and one real graph run in it for the others to be modelled on."""
    source = "from loopctl import graph\n@graph(id='wide')\ndef wide(g): pass\n"
    project.write({"wide.py": source})
    run = project.json("run", "wide.py")["run"]
    store = SqliteStore(project.state)
    return store, State.load(store, run)


def add_runs(store, model, number):
    """Rows for the list, a minute apart, of the loops loop-0 to loop-19."""
    summary = model.summary()
    rows = [
        msgspec.structs.replace(
            summary,
            id=f"{index:012x}",
            loop=f"loop-{index % 20}",
            status=STATUSES[index % len(STATUSES)],
            created=summary.created - 60 * (index + 1),
        )
        for index in range(number)
    ]
    sql = f"INSERT INTO runs ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))})"
    with store.transaction():
        store.execute_many(sql, [msgspec.structs.astuple(row) for row in rows])
        # The first screen reads the journals of the latest.
        journal = "INSERT INTO events SELECT ?, seq, body FROM events WHERE run = ?"
        store.execute_many(journal, [(row.id, model.run) for row in rows[:200]])


def add_steps(store, model, keys, failing=()):
    """A run with these steps. Those whose key starts with each/ are the branches of a map."""
    now = time.time() - len(keys) / 100
    events = [model.created, e.RunStarted("host", 1, model.directory, at=now)]
    events.append(e.StepStarted("each", "map", at=now))
    for index, key in enumerate(keys):
        at = now + index / 100
        events.append(e.StepStarted(key, "python", at=at))
        if key in failing:
            events.append(e.AttemptFailed(key, "it broke", at=at + 0.01))
        else:
            events.append(e.StepDone(key, msgspec.Raw(b"1"), at=at + 0.01))
    events += [e.StepDone("each"), e.RunStopped("completed")]
    return enqueue(store, e.digest(keys)[:12], events).run
