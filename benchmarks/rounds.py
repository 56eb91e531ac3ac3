"""What a round costs beside a bare shell loop, and how snapshot storage grows.

The agent is scripted: it rewrites one file. Needs bash 5, for its clock.
"""

import itertools
import os
import statistics
import subprocess
import time

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from loopctl.process.sandbox import Sandbox

SIZES = {20: 100, 20_000: 15, 200_000: 3}  # files, and the rounds to time in each turn
TURNS = 3
STORED_RUNS = 5
AGENT = "echo $EPOCHREALTIME > work.txt"
CHECK = "echo $EPOCHREALTIME >> ../clock && exit 1"
BARE_LOOP = """
export GIT_DIR=../bare.git GIT_WORK_TREE=.
for _ in $(seq "$1"); do
    bash -c "$2"; bash -c "$3"
    git add -A; git write-tree
done
"""


def fill(project, files):
    for number in range(files):
        folder = project.dir / f"src/{number // 5000}/{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        (folder / f"m{number}.py").write_text(f"value = {number}\n" * 20)
    project.write({"test_it.py": ""})  # the slower case, with a search for conftest.py files
    time.sleep(1.1)  # git rereads a file that is as new as its index


def ticks(project):
    """When each check ran, in milliseconds."""
    clock = project.root / "clock"
    times = [float(line) * 1000 for line in clock.read_text().split()]
    clock.unlink()
    return times


def per_round(times):
    """The time from one check to the next, which leaves start-up out."""
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def ours(project, rounds):
    """The time to the baseline check, and that of a round."""
    limits = ("max_rounds", "max_consecutive_failures", "max_stalled_rounds")
    spec = project.spec(verify=CHECK, agent=AGENT, **dict.fromkeys(limits, rounds))
    os.sync()  # or what an earlier step wrote would slow this one down
    began = time.time() * 1000
    elapsed(project, LOOPCTL, "run", spec, code=1)
    times = ticks(project)
    return times[0] - began, per_round(times)


def bare_loop(project, rounds):
    """The time of a round. Like loopctl, it keeps its snapshots outside the project."""
    os.sync()
    elapsed(project, "bash", "-c", BARE_LOOP, "bash", str(rounds + 1), AGENT, CHECK)
    return per_round(ticks(project))


def overhead(files, rounds):
    with scratch_project() as project:
        fill(project, files)
        project.git("init", "-q")
        project.git("init", "-q", "--bare", "../bare.git")
        first, _ = ours(project, 1)
        bare_first = elapsed(project, "bash", "-c", BARE_LOOP, "bash", "1", "", "")
        turns = [(*ours(project, rounds), bare_loop(project, rounds)) for _ in range(TURNS)]
        again, a_round, bare = map(statistics.median, zip(*turns, strict=True))
    size = f"{files:,} files"
    return [
        Row(f"A round, {size}", a_round, bare, peer_name="bare shell loop", target=1.5),
        Row(f"Start and first snapshot, {size}", first, bare_first, peer_name="git add -A"),
        Row(f"Start of a later run, {size}", again),
    ]


def git_copy():
    """Git packs loose objects once there are about 6,700."""
    with scratch_project() as project:
        fill(project, 6000)
        project.git("init", "-q")
        ours(project, 1)
        project.git("add", "-A")
        first, later = (ours(project, 1)[0] for _ in range(2))
    return [Row("A first copy of 6,000 loose git objects", first - later)]


def storage():
    with scratch_project() as project:

        def kilobytes():
            files = (project.state / "snapshots.git").rglob("*")
            return sum(file.stat().st_size for file in files if file.is_file()) / 1000

        fill(project, 20_000)
        spec, sizes = project.spec(verify="true", agent=AGENT), []
        for _ in range(STORED_RUNS + 1):
            elapsed(project, LOOPCTL, "run", spec)
            sizes.append(kilobytes())
    growth = (sizes[-1] - sizes[0]) / STORED_RUNS
    return [
        Row("Snapshots after one run, 20,000 files", sizes[0], unit="KB"),
        Row("Snapshots, for each further run that changes one file", growth, unit="KB"),
    ]


def confinement():
    """What the built-in agent's shell calls and checks pay, on top of a round's cost."""
    with scratch_project() as project:
        sandbox = Sandbox(project.dir, state=project.home, scratch=project.tmp)

        def confined():
            began = time.perf_counter()
            with sandbox.confine(["true"], project.env) as (argv, env):
                subprocess.run(argv, cwd=project.dir, env=env, check=True)
            return (time.perf_counter() - began) * 1000

        times = medians(confined, lambda: elapsed(project, "true"), times=21)
    return [Row("A confined command", *times, peer_name="unconfined")]


def measure():
    for size in SIZES.items():
        yield from overhead(*size)
    yield from git_copy()
    yield from storage()
    yield from confinement()
