"""The processor time of each command and page, at ten times a usual size, beside that usual size.

The usual size is 500 files, a run of 4 rounds that each change 10 files, a graph of 100 steps, a
plan of 5 tasks, a metric of 4 rounds, a card for 5 changed test files, 20 loops, 10 schedules, a
trigger that has seen 1,000 items, and 1,000 stored runs, of which 10 wait for an answer. A
command's time includes that of its child processes, and a page's is the server's. Agents are
scripted, and the forge is a stand-in. A ratio under 10 is better than linear.
"""

import resource
import shutil
import time
from contextlib import ExitStack
from functools import partial

import psutil
from msgspec.structs import replace

from benchmarks.harness import LOOPCTL, Row, copy_runs, elapsed, scratch_project
from loopctl.store.schedules import Schedules
from loopctl.store.sqlite import SqliteStore
from tests.support.forge_server import ForgeServer
from tests.views.web.support import Ui

GRAPH = """
    from loopctl import graph

    @graph(id="chain")
    def chain(g, n: int):
        for number in range(n):
            g.step(f"step/{number}", abs, number, idempotent=True)
        g.approve("ask", "Go on?")
"""
TEST = "    def test_{}(self):\n        self.assertEqual(shop.total([1]), 1)\n"
EDITOR = "sed -i 's/^goal: .*/goal: Another./' *.yaml"
SHOWN = {
    "job": "a loop",
    "chain": "a graph",
    "board": "the board of tasks",
    "metric": "a metric's plot",
    "card": "a card",
}
COMPLETION = ["_LOOPCTL_COMPLETE=complete_bash", "COMP_WORDS=loopctl show ", "COMP_CWORD=2"]


def write_files(project, scale):
    tests = "import unittest, shop\nclass Total(unittest.TestCase):\n"
    tests += "".join(map(TEST.format, range(20)))
    spec = "goal: Go.\nverify: 'true'\nagents: [{command: 'true'}]\n"
    project.write(
        {f"src/{n // 50}/m{n}.py": f"x = {n}\n" * 40 for n in range(500 * scale)}
        | {f"test_{n}.py": tests for n in range(5 * scale)}
        | {f"loops/l{n}.yaml": spec for n in range(20 * scale)}
        | {"loops/chain.py": GRAPH, "shop.py": "total = sum\n", "cost": "1000\n"}
        | {"PLAN.md": "".join(f"- [ ] task-{n}\n" for n in range(5 * scale))}
        | {"../items": "".join(f'{{"id": {n}, "title": "Ticket"}}\n' for n in range(1000 * scale))}
    )


def write_specs(project, scale):
    limits = dict.fromkeys(("max_rounds", "max_consecutive_failures"), 4 * scale)
    apart = {"verify": "true", "workspace": "worktree"}
    edit = "for n in $(seq 10); do echo $LOOPCTL_ROUND >> src/0/m$n.py; done; seq 1000"
    project.spec("job.yaml", edit, verify="seq 1000; false", **limits)
    task = """
        touch $LOOPCTL_TASK; echo "Add $LOOPCTL_TASK"
        [ $LOOPCTL_TASK != task-0 ] || grep -q "port 5" || echo "BLOCKED: which port?"
    """
    project.spec("board.yaml", task, tasks="PLAN.md", **apart)
    lower = "echo $((1000 - LOOPCTL_ROUND)) > cost"
    project.spec("metric.yaml", lower, minimize="echo $(($(head -1 cost)))", **apart | limits)
    rename = "sed -i s/total/price/ shop.py test_*.py"
    project.spec("card.yaml", rename, **apart | {"verify": "python -m unittest"})
    wide = f"find src -name '*.py' | sort | head -{10 * scale} | xargs sed -i s/x/y/; echo Use y"
    project.spec("wide.yaml", wide, **apart)
    trigger = {"cron": "0 0 1 1 *", "for_each": "cat ../items"}
    project.spec("trigger.yaml", "true", schedule=trigger, **apart)


def fill_store(project, scale):
    project.run(1, file="old.yaml", agent="true", verify="false")
    copy_runs(project, 1000 * scale)
    project.loopctl("schedule", "add", "l0", "--cron", "0 0 1 1 *")
    table = Schedules(SqliteStore(project.state))
    with table.store.transaction():
        for number in range(1, 10 * scale):
            table.save(replace(table.get("l0"), name=f"l{number}"))


class Scene:
    """A project at one size. Its generators yield a name and a time for each thing measured."""

    def __init__(self, stack, scale):
        self.scale, self.project = scale, stack.enter_context(scratch_project())
        write_files(self.project, scale)
        write_specs(self.project, scale)
        self.project.commit()
        self.forge = shutil.which("gh") and stack.enter_context(ForgeServer(self.project, "github"))
        if self.forge:
            self.forge.host()
        fill_store(self.project, scale)
        self.store = SqliteStore(self.project.state)

    def command(self, name, *args, code=0, env=()):
        """Without `args`, they are the words of the name."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        elapsed(self.project, "env", *env, LOOPCTL, *(args or name.split()), code=code)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        command, _, about = name.partition(", ")
        return f"`{command}`{', ' * bool(about)}{about}", 1000 * (sum(after[:2]) - sum(before[:2]))

    def writing(self):
        command = self.command
        yield command("list")
        yield command("validate", "validate", *(f"l{n}" for n in range(20 * self.scale)))
        yield command("schema")
        yield command("new", "new", "fresh")
        yield command("edit", "edit", "fresh", "Reword it.", "--agent-command", EDITOR, "--yes")
        yield command("run --dry-run", "run", "l0", "--dry-run")

    def loops(self):
        command = self.command
        yield command("run, one round", "run", "l0")
        yield command("run --worktree", "run", "l0", "--worktree")
        yield command("compare", "compare", "l0", "l1", "--trials", "1")
        yield command("run, all rounds", "run", "../job.yaml", code=1)
        for name in ("show", "show --html ../report", "rounds", "logs", "diff", "diff --round 2"):
            yield command(" ".join(name.split()[:2]), *name.split(), "job")
        for name in ("undo --dry-run", "undo", "undo --redo"):
            yield command(name, *name.split(), "job")
        self.project.git("checkout", "-q", ".")

    def graphs(self):
        command, size = self.command, f"n={100 * self.scale}"
        yield command("run, a graph", "run", "chain", "-i", size, code=4)
        yield command("runs --at", "runs", "--at", "ask")
        yield command("resume, a graph", "resume", "chain", code=4)
        yield command("approve, a graph", "approve", "chain")
        yield command("fork, a graph", "fork", "chain", "--from", "ask", code=4)
        yield command("cancel, a graph", "cancel", "chain")

    def objectives(self):
        command = self.command
        yield command("run --tasks", "run", "../board.yaml", code=4)
        yield command("show, the board of tasks", "show", "board")
        yield command("tell, a blocked task, to the run's end", "tell", "board", "Use port 5.")
        yield command("diff --task", "diff", "board", "--task", "2")
        yield command("apply, a plan's commits", "apply", "board")
        yield command("run --minimize", "run", "../metric.yaml")
        yield command("show, a metric's plot", "show", "metric")
        yield command("run, to a card", "run", "../card.yaml", code=4)
        yield command("show, a card", "show", "card")
        copy_runs(self.project, len(self.store.runs()) + 10 * self.scale - 1)
        yield command("approvals")

    def delivery(self):
        command = self.command
        yield command("run, to a branch", "run", "../wide.yaml")
        yield command("propose --save", "propose", "wide", "--save", "../proposal")
        if self.forge:
            self.forge.issues[42] = ("Use y", "It is the better name.\n" * 20 * self.scale)
            yield command("propose", "propose", "wide")
            yield command("run --issue --pr", "run", "../wide.yaml", "--issue", "42", "--pr")
        copy_runs(self.project, len(self.store.runs()) + 20)  # as many as the morning view lists

    def schedules(self):
        command = self.command
        yield command(
            "schedule add, a trigger", "schedule", "add", "../trigger.yaml", "--skip-existing"
        )
        yield command("schedule")
        yield command("schedule next", "schedule", "next", "l0", "--cron", "0 9 * * 1-5")
        yield command("schedule history, a trigger", "schedule", "history", "trigger")
        yield command("schedule export", "schedule", "export", "../exported")
        yield command("schedule rerun", "schedule", "rerun", "trigger", "7")

    def whole_store(self):
        yield from map(self.command, ("status", "runs", "stats", "doctor", "prune --dry-run"))
        yield self.command("stats, one loop", "stats", "loop-1")
        yield self.command("versions", "versions", "loop-1")
        yield "Completion", self.command("", env=COMPLETION)[1]

    def pages(self):
        ui = Ui(self.project)
        ui.get("runs/missing")  # the first request loads code
        run = {name: f"runs/{self.store.runs(loop=name, limit=1)[0].id}" for name in SHOWN}
        paths = {
            "the first screen": "",
            "approvals": "approvals",
            **{about: run[name] for name, about in SHOWN.items()},
            "changes": f"{run['job']}/changes",
            "steps": f"{run['chain']}/steps",
            "history": f"{run['job']}/history",
            "loops": "loops",
            "schedules": "schedules",
            "a trigger's history": "schedule?name=trigger",
        }
        for name, path in paths.items():
            answer, took = served(ui, partial(ui.request, "GET", ui.base + path))
            assert answer.status == 200, answer.text
            yield f"Page: {name}", took
            if path in ("", "approvals"):
                seen = {"If-None-Match": answer.headers["etag"]}
                _, took = served(ui, partial(ui.request, "GET", ui.base + path, **seen))
                yield f"Page: {name}, as an open tab asks again", took
        yield "Page: a launch card", served(ui, partial(ui.post, "loops/l0"))[1]

    def ending(self):
        yield self.command("approve, a card", "approve", "card")
        yield self.command("prune", "prune", "--older-than", "0")

    def timings(self):
        for part in (
            self.writing, self.loops, self.graphs, self.objectives, self.delivery, self.schedules,
            self.whole_store, self.pages, self.ending,
        ):  # fmt: skip
            yield from part()


def served(ui, request):
    """A request's answer, and the milliseconds that the server and its children spent on it."""
    server = psutil.Process(ui.process.pid)

    def spent():
        clock = (~server.pid << 3) | 2  # Linux's clock of that process, which is finer than /proc
        return time.clock_gettime(clock) + sum(server.cpu_times()[2:4])

    before = spent()
    return request(), 1000 * (spent() - before)


def measure():
    with ExitStack() as stack:
        usual, large = Scene(stack, 1), Scene(stack, 10)
        for (name, small), (_, big) in zip(usual.timings(), large.timings(), strict=True):
            yield Row(name, big, small, "ms", "usual size")
