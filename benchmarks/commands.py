"""Commands as whole processes, at ten times a usual size, beside that usual size.

The usual size is 500 files, a run of 4 rounds that each change 10 files, a graph of 100 steps, 20
loops, 10 schedules and 10,000 stored runs. A ratio under 10 is better than linear.
"""

import statistics

from benchmarks.harness import LOOPCTL, Row, copy_runs, elapsed, scratch_project

GRAPH = """
    from loopctl import graph

    @graph(id="chain")
    def chain(g, n: int):
        for number in range(n):
            g.step(f"step/{number}", abs, number, idempotent=True)
        g.approve("ask", "Go on?")
"""
EDITOR = "sed -i 's/^goal: .*/goal: Another./' *.yaml"


def set_up(project, scale):
    project.write({f"src/{n // 50}/m{n}.py": f"x = {n}\n" * 40 for n in range(500 * scale)})
    project.write({f"tests/test_{n}.py": "" for n in range(50 * scale)})
    spec = "goal: Go.\nverify: 'true'\nagents: [{command: 'true'}]\n"
    project.write({f"loops/l{n}.yaml": spec for n in range(20 * scale)} | {"loops/chain.py": GRAPH})
    project.commit()
    agent = "for n in $(seq 10); do echo $LOOPCTL_ROUND >> src/0/m$n.py; done; seq 1000"
    rounds = 4 * scale
    project.run(1, agent="true", verify="false", name="old")
    copy_runs(project, 10_000 * scale)
    check = "seq 1000; false"
    project.run(1, agent=agent, verify=check, max_rounds=rounds, max_consecutive_failures=rounds)
    for number in range(10 * scale):
        project.loopctl("schedule", "add", f"l{number}", "--cron", "0 0 1 1 *")


def commands(project, scale):
    """Each command with its exit code, in an order in which they can be repeated."""
    graph = ["run", "chain", "-i", f"n={100 * scale}"]
    return [
        (["list"], 0),
        (["validate", *(f"l{n}" for n in range(20 * scale))], 0),
        (["schema"], 0),
        (["run", "l0", "--dry-run"], 0),
        (["run", "l0"], 0),
        (["run", "l0", "--worktree"], 0),
        (["show", "job"], 0),
        (["show", "job", "--html", project.root / "report.html"], 0),
        (["logs", "job"], 0),
        (["diff", "job"], 0),
        (["undo", "job"], 0),
        (["undo", "job", "--redo"], 0),
        (graph, 4),
        (["approvals"], 0),
        (["runs", "--at", "ask"], 0),
        (["resume", "chain"], 4),
        (["approve", "chain"], 0),
        (["fork", "chain", "--from", "ask"], 4),
        (["cancel", "chain"], 0),
        (["stats"], 0),
        (["stats", "loop-1"], 0),
        (["versions", "loop-1"], 0),
        (["compare", "l0", "l1", "--trials", "2"], 0),
        (["schedule"], 0),
        (["schedule", "next", "l0", "--cron", "0 9 * * 1-5"], 0),
        (["schedule", "history", "l0"], 0),
        (["prune", "--dry-run"], 0),
        (["doctor"], 0),
        (["new", "fresh"], 0),
        (["edit", "fresh", "Change the goal.", "--agent-command", EDITOR, "--yes"], 0),
    ]


def name(args):
    flags = [str(word) for word in args if str(word).startswith("--")][:1]
    if args[0] == "schedule":
        return f"`{' '.join(args[:2])}`"
    subject = {"chain": " (a graph)", "loop-1": " (one loop)"}.get(args[1] if args[1:] else "", "")
    shown = flags if args[0] not in ("fork", "compare", "edit") else []
    return f"`{' '.join([args[0], *shown])}`{subject}"


def timings(scale):
    times = {}
    with scratch_project() as project:
        set_up(project, scale)
        tab = ["_LOOPCTL_COMPLETE=complete_bash", "COMP_WORDS=loopctl show ", "COMP_CWORD=2"]
        for _ in range(3):
            for args, code in commands(project, scale):
                times.setdefault(name(args), []).append(elapsed(project, LOOPCTL, *args, code=code))
            times.setdefault("Completion", []).append(elapsed(project, "env", *tab, LOOPCTL))
            (project.dir / "loops/fresh.yaml").unlink()
    return {label: statistics.median(values) for label, values in times.items()}


def measure():
    usual, large = timings(1), timings(10)
    return [Row(label, large[label], usual[label], "ms", "usual size") for label in usual]
