"""What a team costs in time, with a scripted model and scripted racers."""

import time
from functools import partial

from benchmarks.harness import LOOPCTL, Row, elapsed, medians, scratch_project
from tests.support.model_server import ModelServer, call, say

PACKAGES, FILES_EACH = 250, 20


def fill(project, dependencies):
    project.write({f"src/m{number}.js": "export {};\n" * 50 for number in range(50)})
    for package in range(PACKAGES if dependencies else 0):
        files = (f"node_modules/p{package}/f{number}.js" for number in range(FILES_EACH))
        project.write(dict.fromkeys(files, b"x" * 4000))
    project.commit()


def member(tool, request):
    """Two calls of 1 s, with an edit between them."""
    if request.turn:
        return say("Done.", delay=1)
    name, text = request.system[-2:], str(time.time())
    given = {
        "write": {"path": name, "content": text},
        "shell": {"command": f"echo {text} > {name}"},
    }
    return call(tool, **given[tool]).but(delay=1)


def four_beside_one(tool, dependencies):
    with scratch_project() as project, ModelServer(partial(member, tool)) as server:
        project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy-key"}
        fill(project, dependencies)

        def run(size):
            agents = [{"name": f"m{n}", "role": f"m{n}"} for n in range(size)]
            spec = project.spec(team="parallel", agents=agents, verify="true")
            return elapsed(project, LOOPCTL, "run", spec)

        return medians(partial(run, 4), partial(run, 1), times=3)


def race_overhang(dependencies):
    """From the winner's last act to the command's exit. The two checks are `test -f`."""
    with scratch_project() as project:
        fill(project, dependencies)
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
    rows = []
    for dependencies in (False, True):
        where = f", {PACKAGES * FILES_EACH:,} dependency files" if dependencies else ""
        for tool in ("write", "shell"):  # only the shell needs a whole copy
            four, one = four_beside_one(tool, dependencies)
            name = f"Four members, each with two 1 s calls and a {tool} call{where}"
            rows.append(Row(name, four, one, peer_name="one member", target=1.2))
        overhang = race_overhang(dependencies)
        rows.append(Row(f"A race of four outlasts its winner{where}", overhang, target=1000))
    return rows
