"""The processor time of whole commands, children included, beside the first release (e7471b4).

The agent is scripted: it adds a line to a file, and the check passes at the third.
"""

import resource
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, peer_bin, scratch_project
from benchmarks.rounds import fill

FIRST_RELEASE = f"git+{Path(__file__).resolve().parent.parent.as_uri()}@e7471b4"
REPAIR = {"verify": "test $(wc -l < lines) -ge 3", "agent": "echo >> lines"}
FLOOD = "seq 700000 | sed 's/.*/INFO request & done in &ms, with no error/'; " + REPAIR["verify"]
STEPS = """
from loopctl import graph

@graph("steps")
def steps(g):
    for number in range(2000):
        g.step(f"step-{number}", abs, number)
"""
WAITING = STEPS + '    g.approve("ask", "Go on?")\n'


def processor_time(project, *argv, code=0):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    elapsed(project, *argv, code=code)
    return (used() - before) * 1000


def compared(name, first_release, files, loop, times, target=1):
    with scratch_project() as ours, scratch_project() as theirs:

        def trial(project, program):
            fill(project, files)
            project.commit()
            file = loop(project)

            def run():
                project.write({"lines": ""})
                if files < 1000:  # a large project is timed with the store that its first run left
                    shutil.rmtree(project.state, ignore_errors=True)
                return processor_time(project, program, "run", file)

            return run

        taken = medians(trial(ours, LOOPCTL), trial(theirs, first_release), times=times)
    return Row(name, *taken, peer_name="e7471b4", target=target)


def beside_a_waiting_graph(first_release):
    """The commands that do the least beside taking stock of a directory or of the store."""
    with scratch_project() as ours, scratch_project() as theirs:
        both = (ours, LOOPCTL), (theirs, first_release)
        for project, program in both:
            fill(project, 5000)
            project.write({"steps.py": WAITING})
            project.commit()
            elapsed(project, program, "run", "steps.py", code=4)
        for name, words, code in (
            ("`resume` of that graph, 5,000 files", ("resume", "steps"), 4),
            ("`doctor`, with that store", ("doctor",), 0),
        ):
            trials = (partial(processor_time, *each, *words, code=code) for each in both)
            yield Row(name, *medians(*trials), peer_name="e7471b4", target=1)


def libraries_alone():
    """What no change to loopctl's own code can save."""
    imports = "import hashlib, msgspec, sqlite3, typer, yaml"
    with scratch_project() as project:
        [taken] = medians(lambda: processor_time(project, sys.executable, "-c", imports), times=15)
    return Row("Starting Python with the libraries that a run needs", taken)


def measure():
    first_release = peer_bin("first-release", FIRST_RELEASE) / "loopctl"

    def repair(project):
        return project.spec(**REPAIR)

    def flood(project):
        return project.spec(**REPAIR | {"verify": FLOOD})

    def steps(project):
        project.write({"steps.py": STEPS})
        return "steps.py"

    yield compared("A three-round repair, 20 files", first_release, 20, repair, 15, target=0.7)
    yield libraries_alone()
    yield compared("A three-round repair, 20,000 files", first_release, 20_000, repair, 5)
    yield compared("The same in 20 files, with checks of 35 MB", first_release, 20, flood, 1)
    yield compared("A graph of 2,000 steps", first_release, 20, steps, 9)
    yield from beside_a_waiting_graph(first_release)
