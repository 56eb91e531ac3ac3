"""The built-in agent: the time to its first request, and the CPU that a long task takes.

The model is scripted and the check is instant. Peers come from scripts/install-agent-programs.
"""

import resource
import shutil
import subprocess
import time
from functools import partial

from benchmarks.harness import LOOPCTL, TOOLS, Row, elapsed, medians, scratch_project
from benchmarks.tokens import COMMANDS
from tests.support import programs
from tests.support.model_server import ModelServer, call, say


class QuickServer(ModelServer):
    """Applies no rules and keeps no requests, as both grow with the conversation."""

    def objection(self, request):
        self.requests.clear()

    def send(self, connection, request, reply):
        self.deliver(connection, request, reply, self._message(request, reply))


def point_at(project, server):
    project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy"}


def first_request(name):
    """Milliseconds from starting loopctl, or the program `name`, until a request arrives."""
    arrivals = []

    def script(request):
        arrivals.append(time.perf_counter())
        return say("Done.")

    with scratch_project() as project, programs.server_for(name, script) as server:
        if name == "loopctl":
            point_at(project, server)
            argv = [LOOPCTL, "run", "--goal", "Say done.", "--verify", "false", "--max-rounds=1"]
        else:
            project.env |= programs.environment(name, server.url, project.home, TOOLS)
            project.env["MODEL"] = programs.MODELS[name]
            argv = ["sh", "-c", COMMANDS[name]]
        options = {"cwd": project.dir, "env": project.env, "capture_output": True, "timeout": 300}
        for _ in range(2):  # the first start fills a new home
            # gemini may leave this behind, and its next start would wait for it to go stale.
            shutil.rmtree(project.home / ".gemini/projects.json.lock", ignore_errors=True)
            arrivals.clear()
            began = time.perf_counter()
            subprocess.run(argv, input=b"Say done.", **options)
    return (arrivals[0] - began) * 1000


def cpu_seconds(turns, loopctl=LOOPCTL):
    """Of one task that reads a small file in each turn, in a conversation that never restarts."""
    usage = {"input_tokens": 10, "output_tokens": 10}
    script = [*[call("read", path="note").but(usage=usage)] * turns, say("Done.", usage=usage)]
    with scratch_project() as project, QuickServer(script) as server:
        point_at(project, server)
        project.write({"note": "A line of text.\n"})
        spec = project.spec(verify="false", max_rounds=1, agents=[{"max_turns": turns + 100}])
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        elapsed(project, loopctl, "run", spec, code=1)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert not server.script
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure():
    peers = [name for name in programs.NAMES if (TOOLS / "bin" / name).exists()]
    ours, *theirs = medians(*(partial(first_request, n) for n in ("loopctl", *peers)), times=3)
    times = dict(zip(peers, theirs, strict=True))
    short, long = medians(partial(cpu_seconds, 200), partial(cpu_seconds, 2000), times=1)
    return [
        *(Row("To the first request", ours, times.get(n), "ms", n, 1) for n in programs.NAMES),
        Row("CPU for 2,000 turns", long, short, "s", "200 turns", 11),
    ]
