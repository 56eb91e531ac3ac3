"""Kill a scheduler before each of its statements in turn, and print what the next one leaves."""

import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

from loopctl.views.schedules import history
from tests.schedule.support import HOUR, Bench

root, spec = map(Path, sys.argv[1:3])
for_each = "".join(sys.argv[3:])


def bench_at(point, hours):
    bench = Bench(root / f"state-{point}", root / "work", spec)
    bench.now += hours * HOUR
    return bench


def die_at(point, bench):
    steps = count()

    def step(*_):
        if next(steps) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    bench.store._db.set_trace_callback(step)  # it sees BEGIN and COMMIT too
    bench.launch = step
    bench.step()
    os._exit(0)


for point in count():
    first = bench_at(point, 0)
    first.add(for_each=for_each)
    first.store._db.close()  # a connection must not cross a fork
    if not (pid := os.fork()):
        die_at(point, bench_at(point, 3))
    _, status = os.waitpid(pid, 0)
    survivor = bench_at(point, 3)
    survivor.step()
    left = {
        "killed": os.waitstatus_to_exitcode(status) == -signal.SIGKILL,
        "outcomes": survivor.outcomes(),
        "claimed": [slot.run for slot in history(survivor.table, "job") if slot.run],
        "stored": [row.id for row in survivor.store.runs()],
        "launched": list(survivor.going),
    }
    survivor.store._db.close()
    print(json.dumps(left), flush=True)
    if not left["killed"]:
        break
