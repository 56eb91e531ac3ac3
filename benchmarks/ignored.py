"""How much later a run starts beside ignored data or dependencies, and what it then stores."""

import os
import statistics

from benchmarks.harness import Row, scratch_project
from benchmarks.rounds import fill, ours
from loopctl.workspace.paths import size_of


def measure():
    def data(project):
        for number in range(50):
            project.write({f"data/{number}.bin": os.urandom(10**6) * 100})

    def small_files(folder):
        return lambda project: project.write(
            {f"{folder}/{number // 20}/{number}.js": f"{number}" for number in range(100_000)}
        )

    def later_start(add):
        with scratch_project() as project:
            fill(project, 20)
            project.write({".gitignore": "data\nnode_modules\n"})
            project.commit()
            add(project)
            ours(project, 1)
            before = size_of(project.state)
            start = statistics.median(ours(project, 1)[0] for _ in range(3))
            return start, (size_of(project.state) - before) / 3000

    plain, _ = later_start(lambda _: None)
    for name, add in {
        "5 GB of ignored files": data,
        "100,000 dependency files": small_files("node_modules"),
        "100,000 other ignored files": small_files("data"),
    }.items():
        start, stored = later_start(add)
        yield Row(f"Delay of a later run's start, {name}", start - plain, target=2000)
        yield Row(f"Stored by that run, {name}", stored, unit="KB")
