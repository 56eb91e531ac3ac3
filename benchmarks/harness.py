"""What the benchmarks share. Each module has `measure() -> list[Row]`."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.project import BIN, Project

LOOPCTL = BIN / "loopctl"
TOOLS = Path(__file__).parent.parent / ".tools"  # where peers are installed


class Row(NamedTuple):
    """With a peer, `target` bounds ours / peer. Without one, it bounds ours."""

    name: str
    ours: float | None
    peer: float | None = None
    unit: str = "ms"
    peer_name: str = ""
    target: float | None = None


@contextmanager
def scratch_project():
    """A work directory and a store of their own, with the tests' scrubbed environment."""
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)) as project:
        yield project


def elapsed(project, *argv, code=0):
    """The milliseconds that a command takes in the project."""
    began = time.perf_counter()
    done = subprocess.run(argv, cwd=project.dir, env=project.env, capture_output=True)
    took = time.perf_counter() - began
    if done.returncode != code:
        sys.exit(f"{argv} exited with {done.returncode}:\n{done.stderr.decode()[-2000:]}")
    return took * 1000


def medians(*trials, times=7):
    """The median of each function's result, after a warm-up. They take turns, for equal noise."""
    results = [[trial() for trial in trials] for _ in range(times + 1)][1:]
    return [statistics.median(column) for column in zip(*results, strict=True)]
