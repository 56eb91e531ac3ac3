"""Kill a run after each of its journal events in turn, resume it, and print every outcome.

    python crash_everywhere.py TEMPLATE SCRATCH LOOP [SAMPLE [LAST]]

SAMPLE is how many events to try, picked by a fixed seed, if not all. LAST adds the final ones.
Each command is the real `main`, in a fork, so that the imports are paid for only once.
"""

import itertools
import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from loopctl import cli, events
from loopctl.agents import prices
from loopctl.engine.journal import Journal
from loopctl.engine.state import State
from loopctl.store import SqliteStore
from tests.support.preloaded import import_ahead, reload_for_this_process

template, scratch, loop = map(Path, sys.argv[1:4])
sample = sys.argv[4:]
if "ANTHROPIC_BASE_URL" in os.environ:
    import_ahead(["anthropic", "httpcore2", "pathspec", "psutil"])
    prices.is_priced("claude-sonnet-5-6")
else:
    import_ahead(["pathspec", "psutil"])


def arm(fuse):
    """Commit each event as it is added, and die once `fuse` has counted down to it."""
    add, close = Journal.buffer, Journal.close

    def add_and_die(journal, *added, sync=False):
        for event in added:
            add(journal, event)
            # What a call cost is committed with its reply, so nothing can come between the two.
            if not isinstance(event, events.Spent) and event is not getattr(journal, "last", None):
                with journal._commit_lock:
                    journal._commit()
                    if next(fuse) == 0:
                        os.kill(os.getpid(), signal.SIGKILL)

    def close_unarmed(journal, stopped):
        journal.last = stopped
        close(journal, stopped)

    Journal.buffer, Journal.close = add_and_die, close_unarmed


def loopctl(folder, *args, fuse=None):
    """Run a command, and return its document, or None if it was killed."""
    output = folder / "output"
    if (pid := os.fork()) == 0:
        try:
            os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
            os.dup2(os.open(folder / "errors", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
            os.chdir(folder / "work")
            os.environ["LOOPCTL_HOME"] = str(folder / "state")
            sys.argv = ["loopctl", *map(str, args), "--json"]
            reload_for_this_process()
            if fuse:
                arm(fuse)
            cli.main()
        finally:
            os._exit(0)
    if os.waitpid(pid, 0)[1] == signal.SIGKILL:
        return None
    assert output.read_text(), (folder / "errors").read_text()
    return json.loads(output.read_text())


def outcome(crash_after):
    folder = scratch / str(crash_after)
    shutil.copytree(template, folder / "work")
    # Counted in a file, since the run's events are spread over several processes.
    counter = folder / "events"
    counter.touch()

    def count_down():
        while True:
            with counter.open("a") as file:
                file.write(".")
            yield crash_after - counter.stat().st_size

    run = loopctl(folder, "run", loop, "-i", f"trial={crash_after}", fuse=count_down())
    crashed = False
    while run is None or run["status"] == "waiting":
        if run is None:
            crashed, command = True, ["resume"]
        elif run["reason"] == "approval":
            command = ["approve", run["run"]]
        else:  # a person looks at whether the step had its effect
            effects = (
                (folder / "effects").read_text().split() if (folder / "effects").exists() else []
            )
            command = ["resume", "--skip" if run["at"] in effects else "--retry", run["at"]]
        run = loopctl(folder, *command, fuse=count_down())
    changed = loopctl(folder, "diff")["patch"]
    effects = (folder / "effects").read_text().split() if (folder / "effects").exists() else []
    state = State.load(SqliteStore(folder / "state"), run["run"])
    milestones = [(each.title, each.words, each.before, each.tree) for each in state.milestones]
    found = {"run": run, "patch": changed, "effects": effects, "milestones": milestones}
    print(json.dumps(found), flush=True)
    return crashed


outcome(0)
if sample:
    total = (scratch / "0" / "events").stat().st_size
    first_of_last = total + 1 - int(sample[1] if sample[1:] else 0)
    picked = random.Random(0).sample(range(1, first_of_last), int(sample[0]))
    for number in (*picked, *range(first_of_last, total + 1)):
        outcome(number)
else:
    for number in itertools.count(1):
        if not outcome(number):
            break
