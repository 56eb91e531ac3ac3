"""`stats` and shell completion on a store of 100,000 runs."""

from functools import partial

from msgspec.structs import replace

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from loopctl import events as e
from loopctl.store.sqlite import SqliteStore

RUNS = 100_000
VERSIONS = 20


def fill(project):
    """Copies of one real run. Only those whose journals `stats` may read get one."""
    run = project.run(agent="touch $LOOPCTL_ROUND", verify="test -f 2")["run"]
    store = SqliteStore(project.state)
    [row], bodies = store.runs(), [*map(e.encode, store.events(run))]
    each = RUNS // VERSIONS
    with store.transaction():
        for n in range(RUNS):
            copy = replace(row, id=f"{n:012x}", version=f"{n // each:012x}", created=float(n))
            store.append(copy.id, bodies if n % each >= each - 100 else [], summary=copy)


def measure():
    def tab(words):
        variables = [f"COMP_WORDS=loopctl {words}", "COMP_CWORD=2"]
        return ["env", "_LOOPCTL_COMPLETE=complete_bash", *variables, LOOPCTL]

    commands = {
        f"stats, {RUNS:,} runs": [LOOPCTL, "stats", "job"],
        f"complete a run id, {RUNS:,} runs": tab("show "),
        "complete a loop's name": tab("run f"),
    }
    with scratch_project() as project:
        fill(project)
        times = medians(*(partial(elapsed, project, *argv) for argv in commands.values()), times=3)
    return [Row(name, time) for name, time in zip(commands, times, strict=True)]
