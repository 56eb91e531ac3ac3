"""Start-up beside a bare script, with ten stored runs and with 100,000."""

import sys

from benchmarks.harness import LOOPCTL, Row, copy_runs, elapsed, medians, scratch_project

BARE = """
import pydantic, rich, typer, yaml

def main(name: str = "world"):
    print(name)

typer.run(main)
"""


def stocked(project, total):
    project.run(1, verify="false", agent="date +%N > file")
    copy_runs(project, total)
    return project


def measure():
    with scratch_project() as few, scratch_project() as many:
        stocked(few, 10), stocked(many, 100_000)
        (few.root / "bare.py").write_text(BARE)

        def command(project, *args):
            return lambda: elapsed(project, LOOPCTL, *args)

        bare, version, runs, rounds, many_runs, many_rounds = medians(
            lambda: elapsed(few, sys.executable, few.root / "bare.py"),
            command(few, "--version"),
            *(command(project, name) for project in (few, many) for name in ("runs", "rounds")),
            times=15,
        )
    return [
        Row("`--version`", version, bare, "ms", "bare script", 1.25),
        Row("`runs`", runs, bare, "ms", "bare script", 1.25),
        Row("`rounds`", rounds, bare, "ms", "bare script", 1.25),
        Row("`runs`, 100,000 stored", many_runs, runs, "ms", "10 stored", 1.2),
        Row("`rounds`, 100,000 stored", many_rounds, rounds, "ms", "10 stored", 1.2),
    ]
