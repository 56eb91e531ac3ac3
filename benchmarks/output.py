"""Memory and prompt size when an agent or a check prints 150 MB, and how soon a run stops."""

import random
import signal
import subprocess
import sys
import threading
import time

from benchmarks.harness import LOOPCTL, Row, peak_megabytes, peer_bin, scratch_project
from tests.support.model_server import ModelServer, call, say

FLOOD = "yes 'a line of noise from a build, with an error now and then' | head -c 150000000"
SDK_ALONE = "import anthropic, time; anthropic.Anthropic().messages; time.sleep(0.1)"
MASK_A_FLOOD = """
import time
from loopctl.process.secrets import StreamMask
stream, chunk = StreamMask(), b"a line of noise from a build, with an error now and then\\n" * 1000
began = time.process_time()
for _ in range(150_000_000 // len(chunk)):
    stream.feed(chunk)
print(time.process_time() - began)
"""
RALPH = """
    ---
    agent: sh agent.sh
    commands: [{name: check, run: sh flood.sh}]
    ---
    Make the check pass. {{ commands.check }}
"""


def ralphify(project):
    """The same two rounds in another loop runner."""
    ralph = peer_bin("ralphify", "ralphify==0.3.0") / "ralph"
    project.write({"flood.sh": FLOOD, "agent.sh": f"cat > ../prompt; {FLOOD}", "RALPH.md": RALPH})
    peak = peak_megabytes(project, ralph, "run", "RALPH.md", "-n", "2")
    return peak, (project.root / "prompt").stat().st_size / 1000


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


def masking_seconds(project, secrets):
    """The CPU time to mask 150 MB, with this many secrets in the environment."""
    values = (random.Random(number).randbytes(24).hex() for number in range(secrets))
    env = {f"SERVICE_{number}_TOKEN": value for number, value in enumerate(values)}
    command = [sys.executable, "-c", MASK_A_FLOOD]
    return float(subprocess.check_output(command, env=project.env | env, cwd=project.dir))


def measure():
    with scratch_project() as project, ModelServer() as server:
        use(project, server)
        check = f"{FLOOD}; exit 1"
        spec = project.spec(verify=check, agent=f"cat > ../prompt; {FLOOD}", max_rounds=2)
        command = peak_megabytes(project, LOOPCTL, "run", spec)
        prompt = (project.root / "prompt").stat().st_size / 1000
        server.script = [call("shell", command=FLOOD), say("Done.")]
        builtin = peak_megabytes(project, LOOPCTL, "run", project.spec(verify=check, max_rounds=1))
        server.script = [call("shell", command="true"), say("Done.")]
        quiet = peak_megabytes(project, LOOPCTL, "run", project.spec(verify="false", max_rounds=1))
        sdk = peak_megabytes(project, sys.executable, "-c", SDK_ALONE)
        peer_memory, peer_prompt = ralphify(project)
        few, many = masking_seconds(project, 1), masking_seconds(project, 50)
        cancel = stop_time(project, server, lambda _: project.loopctl("cancel"))
        ctrl_c = stop_time(project, server, lambda process: process.send_signal(signal.SIGINT))
    return [
        Row(
            "Peak memory, 150 MB from a command agent and the check", command, unit="MB", target=80
        ),
        Row("The same", command, peer_memory, "MB", "ralphify", 0.5),
        Row("Peak memory, 150 MB from the built-in agent's shell", builtin, unit="MB", target=80),
        Row("The same", builtin, quiet, "MB", "a run with no output"),
        Row("The same", builtin, sdk, "MB", "the SDK's client alone"),
        Row("The next prompt after 150 MB", prompt, unit="KB", target=16),
        Row("The same", prompt, peer_prompt, "KB", "ralphify"),
        Row("CPU to mask 150 MB, with 50 secrets", many, few, "s", "1 secret"),
        Row("`cancel` inside a model call", cancel, target=2000),
        Row("Ctrl-C inside a model call", ctrl_c, target=2000),
    ]
