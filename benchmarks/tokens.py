"""Bytes sent to the model: the first request, and a whole repair beside other agents.

The model is scripted, so this measures what each agent adds to the same work, and says nothing of
repair quality. Peers come from scripts/install-agent-programs.
"""

import subprocess
from functools import partial
from itertools import pairwise

from benchmarks.harness import LOOPCTL, TOOLS, Row, scratch_project
from tests.support import api_rules, programs
from tests.support.model_server import ModelServer, call, say

GOAL = "Make every test pass."
CHECK = "python3 -B -m unittest"
SOURCE = """\
def add(a, b):
    return a - b


def mean(values):
    return sum(values) // len(values)


def clamp(value, low, high):
    return min(low, min(value, high))
"""
TESTS = """\
import unittest

from calc import add, clamp, mean


class Calc(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)

    def test_mean(self):
        self.assertEqual(mean([1, 2]), 1.5)

    def test_clamp(self):
        self.assertEqual(clamp(5, 1, 9), 5)
"""


def edit(old: str, new: str) -> str:
    return f"sed 's|{old}|{new}|' calc.py > calc.new && mv calc.new calc.py"


# Ten calls, all through the shell, which is the one tool that every agent has.
ROUNDS = [
    ["cat test_calc.py", "cat calc.py", edit("a - b", "a + b"), CHECK],
    ["cat calc.py", edit("//", "/"), CHECK],
    ["cat calc.py", edit("min(low", "max(low"), CHECK],
]
FINISH = say("Fixed one.")
# Each peer has its defaults, and only the flags that let it work unattended.
COMMANDS = {
    "claude": "claude -p --permission-mode acceptEdits --allowedTools Bash --model $MODEL",
    "codex": "codex exec --skip-git-repo-check -s workspace-write -m $MODEL -",
    "gemini": "gemini --approval-mode yolo --skip-trust -m $MODEL",
    "opencode": "opencode run --auto --title repair -m $MODEL",
    "mini": 'mini --yolo --exit-immediately -m $MODEL -t "$(cat)"',
}
# Peers are told the goal and the check. loopctl also sends the failures and a hand-over.
SHELL_LOOP = 'for round in 1 2 3; do $CHECK && break; echo "$GOAL $CHECK" | {}; done; $CHECK'


def script(shell_call, finish):
    return [reply for commands in ROUNDS for reply in (*map(shell_call, commands), finish)]


def repair(project, server, *command):
    """Run the whole repair, and return its requests only if it went as scripted."""
    project.write({"calc.py": SOURCE, "test_calc.py": TESTS})
    done = subprocess.run(
        command, cwd=project.dir, env=project.env, input=b"", capture_output=True, timeout=600
    )
    if done.returncode or server.violations or server.script:
        raise RuntimeError(f"{command} left the script: {server.violations} {done.stderr[-2000:]}")
    return server.requests


def ours(replies, check):
    with scratch_project() as project, ModelServer(replies) as server:
        project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "dummy"}
        return repair(project, server, LOOPCTL, "run", "--goal", GOAL, "--verify", check)


def peer(name):
    """The bytes that a peer sends, or None if it is not installed."""
    if not (TOOLS / "bin" / name).exists():
        return None
    shell_call = partial(programs.shell_call, name)
    submit = shell_call("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    replies = script(shell_call, submit if name == "mini" else FINISH)
    with scratch_project() as project, programs.server_for(name, replies) as server:
        project.env |= programs.environment(name, server.url, project.home, TOOLS)
        project.env |= {"MODEL": programs.MODELS[name], "CHECK": CHECK, "GOAL": GOAL}
        return total(repair(project, server, "sh", "-c", SHELL_LOOP.format(COMMANDS[name])))


def total(requests):
    return sum(request.size for request in requests)


def extends(earlier, later):
    before = api_rules.fingerprints(earlier.body)
    return api_rules.fingerprints(later.body)[: len(before)] == before


def measure() -> list[Row]:
    plain = ours([call("shell", command="touch done"), FINISH], "test -e done")
    requests = ours(script(lambda command: call("shell", command=command), FINISH), CHECK)
    rewritten = sum(not extends(*pair) for pair in pairwise(requests) if pair[1].turn)
    rows = [
        Row("First request, one-line goal", plain[0].size, unit="bytes", target=3000),
        Row("First request, with three failing tests", requests[0].size, unit="bytes", target=5000),
        Row("Requests that do not extend the one before", rewritten, unit="requests", target=0),
    ]
    for name in COMMANDS:
        # Meeting the target beside each program is meeting it beside the leanest.
        title, target = ("mini-swe-agent", None) if name == "mini" else (name, 0.25)
        rows.append(
            Row("Scripted three-round repair", total(requests), peer(name), "bytes", title, target)
        )
    return rows
