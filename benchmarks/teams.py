"""What a team, or tasks at once, cost in time, with a scripted model and scripted racers.

Each member or task makes two model calls of 2 s, with one tool call between them.
"""

import time
from functools import partial

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from tests.support.model_server import ModelServer, call, say

PACKAGES, FILES_EACH = 2500, 20
CALL_SECONDS = 2


def add_dependencies(project):
    for package in range(PACKAGES):
        files = (f"node_modules/p{package}/f{number}.js" for number in range(FILES_EACH))
        project.write(dict.fromkeys(files, b"x" * 4000))


def member(tool, request):
    if request.turn:
        return say("Done.", delay=CALL_SECONDS)
    name = f"made-{time.time_ns()}"
    given = {
        "write": {"path": name, "content": name},
        "shell": {"command": f"cat node_modules/p1/f1.js > {name}"},
    }
    return call(tool, **given[tool]).but(delay=CALL_SECONDS)


def run_team(project, size):
    agents = [{"name": f"m{n}", "role": f"m{n}"} for n in range(size)]
    spec = project.spec(team="parallel", agents=agents, verify="true", review="off")
    return elapsed(project, LOOPCTL, "run", spec)


def run_tasks(project, size):
    """One task works in the directory itself, so it pays for no copy and no landing."""
    project.write({"PLAN.md": "".join(f"- [ ] task {n}\n" for n in range(size))})
    spec = project.spec(tasks={"file": "PLAN.md", "at_once": size}, verify="true", review="off")
    return elapsed(project, LOOPCTL, "run", spec)


def four_beside_one(project, run, tool):
    with ModelServer(partial(member, tool)) as server:
        project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy-key"}
        pairs = [(run(project, 4), run(project, 1)) for _ in range(2)]
    return map(min, zip(*pairs, strict=True))


def race_overhang(project):
    """From the winner's last act to the command's exit. The two checks are `test -f`."""
    started, won = project.root / "started", project.dir / "won"
    losers = [{"name": name, "command": f"echo >> {started}; sleep 600"} for name in "abc"]
    last = f"until [ $(wc -l < {started}) = 3 ]; do sleep 0.05; done; touch won {started}"
    agents = [*losers, {"name": "winner", "command": last}]
    spec = project.spec(team="race", agents=agents, verify="test -f won")

    def run():
        started.write_text("")
        won.unlink(missing_ok=True)
        elapsed(project, LOOPCTL, "run", spec)
        return (time.time() - started.stat().st_mtime) * 1000

    return medians(run, times=3)[0]


def measure():
    where = f"{PACKAGES * FILES_EACH:,} dependency files"
    with scratch_project() as project:
        project.write({f"src/m{number}.js": "export {};\n" * 50 for number in range(50)})
        project.commit()
        add_dependencies(project)
        for who, run, tool, target in (
            ("members", run_team, "write", 1.2),  # only the shell needs a copy of the directory
            ("members", run_team, "shell", 1.3),
            ("tasks", run_tasks, "shell", 1.3),
        ):
            four, one = four_beside_one(project, run, tool)
            yield Row(f"Four {who} with a {tool} call, {where}", four, one, "ms", "one", target)
        overhang = race_overhang(project)
        yield Row(f"A race of four outlasts its winner, {where}", overhang, target=1000)
