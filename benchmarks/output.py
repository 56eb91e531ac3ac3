"""Memory and prompt size when an agent or a check prints 150 MB, and how soon a run stops."""

import signal
import subprocess
import sys
import threading
import time

import psutil

from benchmarks.harness import Row, scratch_project
from tests.support.model_server import ModelServer, call, say

FLOOD = "yes 'a line of noise from a build, with an error now and then' | head -c 150000000"
SDK_ALONE = """
import re, anthropic
anthropic.Anthropic().messages
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def peak_megabytes(project, spec):
    """The most memory that loopctl's own process held."""
    process = project.start("run", spec)
    peak = 0
    with open(f"/proc/{process.pid}/status") as status:
        while psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE:
            status.seek(0)
            peak = max([peak, *(int(x.split()[1]) for x in status if x.startswith("VmHWM"))])
            time.sleep(0.005)
    project.finish(process, 1)
    return peak * 1024 / 1e6


def use(project, server):
    project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy-key"}


def stop_time(project, server, stop):
    server.script = [say("Never.", hold=threading.Event())]
    asked = len(server.requests)
    process = project.start("run", project.spec(verify="false"))
    server.wait_for_requests(asked + 1)
    began = time.perf_counter()
    stop(process)
    process.wait()
    return (time.perf_counter() - began) * 1000


def measure():
    with scratch_project() as project, ModelServer() as server:
        use(project, server)
        check = f"{FLOOD}; exit 1"
        spec = project.spec(verify=check, agent=f"cat > ../prompt; {FLOOD}", max_rounds=2)
        command = peak_megabytes(project, spec)
        prompt = (project.root / "prompt").stat().st_size / 1000
        server.script = [call("shell", command=FLOOD), say("Done.")]
        builtin = peak_megabytes(project, project.spec(verify=check, max_rounds=1))
        server.script = [call("shell", command="true"), say("Done.")]
        quiet = peak_megabytes(project, project.spec(verify="false", max_rounds=1))
        sdk = subprocess.check_output([sys.executable, "-c", SDK_ALONE], env=project.env)
        cancel = stop_time(project, server, lambda _: project.loopctl("cancel"))
        ctrl_c = stop_time(project, server, lambda process: process.send_signal(signal.SIGINT))
    return [
        Row(
            "Peak memory, 150 MB from a command agent and the check", command, unit="MB", target=80
        ),
        Row("Peak memory, 150 MB from the built-in agent's shell", builtin, unit="MB", target=80),
        Row("The same", builtin, quiet, "MB", "a run with no output"),
        Row("The same", builtin, int(sdk) * 1024 / 1e6, "MB", "the SDK's client alone"),
        Row("The next prompt after 150 MB", prompt, unit="KB", target=16),
        Row("`cancel` inside a model call", cancel, target=2000),
        Row("Ctrl-C inside a model call", ctrl_c, target=2000),
    ]
