"""The cost of a graph's steps, beside LangGraph with its SQLite checkpointer. Both sync to disk.

A figure is for the steps alone, timed inside the process, unless its name says "process".
"""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import LOOPCTL, Row, medians, peak_megabytes, peer_bin, scratch_project

PEER = "LangGraph"
PEER_PACKAGES = ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0"]

OURS = """
    import time
    from loopctl import graph

    def work(number, nap=0):
        if nap:
            time.sleep(nap)
        return number + 1

    @graph(id="one")
    def one(g):
        g.step("only", work, 0, idempotent=True)
        return 0

    @graph(id="chain")
    def chain(g, n: int, wait: bool = False):
        began, number = time.perf_counter(), 0
        for index in range(n):
            number = g.step(f"step/{index}", work, number, idempotent=True)
        assert number == n
        if wait:
            g.approve("ask", "Go on?")
        return time.perf_counter() - began

    @graph(id="fan")
    def fan(g, n: int, nap: float = 0.0):
        def branch(g, item):
            return g.step("work", work, item, nap, idempotent=True)

        began = time.perf_counter()
        assert len(g.map("fan", range(n), branch, limit=20)) == n
        return time.perf_counter() - began
"""

THEIRS = """
    import json, operator, sys, time
    from typing import Annotated, TypedDict
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    shape, n, nap, database = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4]

    class State(TypedDict):
        number: int
        results: Annotated[list, operator.add]

    def branch(state):
        if nap:
            time.sleep(nap)
        return {"results": [state["number"] + 1]}

    builder = StateGraph(State)
    if shape == "fan":
        builder.add_node("work", branch)
        sends = lambda state: [Send("work", {"number": item}) for item in range(n)]
        builder.add_conditional_edges(START, sends)
    else:
        builder.add_node("work", lambda state: {"number": state["number"] + 1})
        builder.add_edge(START, "work")
        builder.add_conditional_edges("work", lambda state: "work" if state["number"] < n else END)
    with SqliteSaver.from_conn_string(database) as saver:
        graph = builder.compile(checkpointer=saver)
        saver.setup()
        config = {"configurable": {"thread_id": str(time.time_ns())}}
        config |= {"recursion_limit": n + 10, "max_concurrency": 20}
        began = time.perf_counter()
        state = graph.invoke({"number": 0}, config, durability="sync")
        took = time.perf_counter() - began
    assert n == (len(state["results"]) if shape == "fan" else state["number"])
    print(json.dumps({"result": took}))
"""


class Trial(NamedTuple):
    process: float  # ms
    steps: float  # ms


def trial(project, *argv, code=0):
    """Run a command that prints, or saves in result.json, the seconds that its steps took."""
    log, saved = project.root / "log", project.root / "result.json"
    saved.unlink(missing_ok=True)
    with log.open("wb") as file:
        began = time.perf_counter()
        process = subprocess.Popen(
            argv,
            cwd=project.dir,
            env=project.env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
        process.wait()
        took = time.perf_counter() - began
    if process.returncode != code:
        sys.exit(f"{argv} exited with {process.returncode}:\n{log.read_text()[-2000:]}")
    if argv[0] != LOOPCTL:
        seconds = json.loads(log.read_text().splitlines()[-1])["result"]
    else:
        seconds = json.loads(saved.read_text()) if saved.exists() else 0
    return Trial(took * 1000, seconds * 1000)


def ours(project, shape, code=0, **inputs):
    given = [f"--input={name}={value}" for name, value in inputs.items()]
    output = project.root / "result.json"
    return trial(project, LOOPCTL, "run", f"ours.py:{shape}", *given, "--output", output, code=code)


def theirs(project, python, shape, n=1, nap=0):
    database = Path(project.root, "langgraph.db")
    return trial(project, python, "theirs.py", shape, str(n), str(nap), database)


def side_by_side(project, python, field, shape, times, **inputs):
    return medians(
        lambda: getattr(ours(project, shape, **inputs), field),
        lambda: getattr(theirs(project, python, shape, **inputs), field),
        times=times,
    )


def memory(project, shape, n):
    return peak_megabytes(project, LOOPCTL, "run", f"ours.py:{shape}", f"--input=n={n}")


def resumed(project, n):
    """The whole process that answers an approval which waits after `n` steps."""
    ours(project, "chain", code=4, n=n, wait=True)
    return trial(project, LOOPCTL, "approve", "chain").process


def measure():
    python = peer_bin("langgraph", *PEER_PACKAGES) / "python"
    row = partial(Row, peer_name=PEER)
    with scratch_project() as project:
        project.write({"ours.py": OURS, "theirs.py": THEIRS})
        both = partial(side_by_side, project, python)
        peak = peak_megabytes(project, python, "theirs.py", "fan", "1000", "0", "../memory.db")
        rows = [
            row("One-step graph, whole process", *both("process", "one", 7), target=0.4),
            row("1,000 steps in a row", *both("steps", "chain", 3, n=1000), target=0.5),
            row("Fan-out of 1,000", *both("steps", "fan", 3, n=1000), target=0.5),
            row("Fan-out of 1,000, peak memory", memory(project, "fan", 1000), peak, unit="MB"),
        ]
        napped, peer_napped = both("steps", "fan", 3, n=200, nap=0.05)
        name, ideal = "200 items of 50 ms, 20 at a time", 500
        rows += [
            row(name, napped, peer_napped),
            Row(f"{name}, over the ideal", napped / ideal, unit="x", target=1.15),
            Row("Resuming past 10,000 steps, whole process", resumed(project, 10_000), target=1000),
        ]
        floor = memory(project, "chain", 1)
        for shape, name in (("chain", "steps in a row"), ("fan", "branches")):
            small, large = (ours(project, shape, n=n) for n in (10_000, 100_000))
            little, much = (memory(project, shape, n) for n in (10_000, 100_000))
            growth = (much - floor) / (little - floor)
            per_step = f"each of 100,000 {name}, over each of 10,000"
            rows += [
                Row(f"100,000 {name}", large.steps),
                Row(f"100,000 {name}, peak memory", much, unit="MB"),
                Row(f"Time for {per_step}", large.steps / small.steps / 10, unit="x", target=1.5),
                Row(f"Memory for {per_step}", growth / 10, unit="x", target=1.5),
            ]
    return rows
