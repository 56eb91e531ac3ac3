"""What the benchmarks share. Each module has `measure() -> list[Row]`."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from loopctl.events import encode
from loopctl.store import SqliteStore
from tests.support.preloaded import Preload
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
        project.preload = Preload.NOTHING  # a fork would start sooner, and hold more memory
        yield project


def peer_bin(name, *packages):
    """The bin folder of a peer's own virtual environment, which is made on first use."""
    folder = TOOLS / name
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def copy_runs(project, total):
    """Copy the store's newest run, with its journal, until the store holds `total`."""
    store = SqliteStore(project.state)
    [newest] = store.runs(limit=1)
    bodies = [encode(event) for event in store.events(newest.id)]
    with store.transaction():
        for number in range(len(store.runs()), total):
            changes = {"loop": f"loop-{number % 50}", "created": newest.created - number}
            copy = replace(newest, id=os.urandom(6).hex(), **changes)
            store.append(copy.id, bodies, summary=copy)


def elapsed(project, *argv, code=0):
    """The milliseconds that a command takes in the project."""
    began = time.perf_counter()
    done = subprocess.run(argv, cwd=project.dir, env=project.env, capture_output=True)
    took = time.perf_counter() - began
    if done.returncode != code:
        sys.exit(f"{argv} exited with {done.returncode}:\n{done.stderr.decode()[-2000:]}")
    return took * 1000


def peak_megabytes(project, *argv):
    """The most memory that a command's own process held, without its children's."""
    # Not from wait4, whose figure is never below that of the process that started it.
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(argv, cwd=project.dir, env=project.env, **quiet)
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.005)
    assert process.returncode in (0, 1), argv
    return peak * 1024 / 1e6


def medians(*trials, times=7):
    """The median of each function's result, after a warm-up. They take turns, for equal noise."""
    results = [[trial() for trial in trials] for _ in range(times + 1)][1:]
    return [statistics.median(column) for column in zip(*results, strict=True)]
