"""CPU time to tell the check's files from the product, and to look for edited dependencies."""

import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row, medians
from loopctl.check import installed
from loopctl.check.files import CheckFiles

FILES = [f"p{n // 100}/{'tests/test_' * (n % 3 == 0)}m{n}.py" for n in range(20_000)]


def cpu_milliseconds(work):
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def judge_a_change():
    files = CheckFiles(Path("/project"), ["pytest"], ["auto"], FILES, lambda _: b"x = 1")
    return [files.role(path, b"x = 2") for path in FILES[:100]]


def install_packages(directory):
    for package in range(1000):
        for part in range(5):
            folder = directory / f"node_modules/p{package}/part{part}"
            folder.mkdir(parents=True)
            for module in range(10):
                (folder / f"{module}.js").touch()
        (directory / f"node_modules/p{package}/package.json").touch()


def measure():
    with tempfile.TemporaryDirectory() as name:
        directory, before = Path(name), time.time() - 1
        install_packages(directory)
        roles, old, new = medians(
            lambda: cpu_milliseconds(judge_a_change),
            lambda: cpu_milliseconds(lambda: installed.edited(directory, time.time())),
            lambda: cpu_milliseconds(lambda: installed.edited(directory, before)),
        )
    return [
        Row("The roles of 100 changed files among 20,000", roles),
        Row("Looking for edits in 50,000 installed files", old, target=300),
        Row("The same, if the run installed them all", new),
    ]
