"""The demo: the real engine and a real test runner, with a scripted agent."""

import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import typer

from loopctl import events as e
from loopctl.cli.common import Json
from loopctl.cli.driving import Driver
from loopctl.run import drive, plan
from loopctl.run.card import launch_card
from loopctl.views import terminal, words

FILES = Path(__file__).parent.parent / "demo"
GOAL = "Make the tests pass."


def demo(json: Json = False) -> None:
    """Watch a loop catch a cheat and verify a fix, with a scripted agent. Needs no key."""
    driver = Driver(json)
    folder = Path(tempfile.mkdtemp(prefix="loopctl-demo-"))
    for copy in ("scripted", "yours"):
        shutil.copytree(
            FILES / "project", folder / copy, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(FILES / "scripted_agent.py", folder)
    python = "python3" if shutil.which("python3") else shlex.quote(sys.executable)
    check = f"{python} -m unittest"
    spec = {
        "name": "demo",
        "title": "a scripted agent, not a model, fixes a bug, cheats, then does the job",
        "goal": GOAL,
        "verify": check,
        "agents": [{"name": "scripted", "command": f"{python} ../scripted_agent.py"}],
    }
    created = plan.plan(driver.store, plan.Request(None, folder / "scripted", flags=e.Flags(spec)))
    new = drive.NewRun([created])
    try:
        driver.finish(driver.start(new, launch_card(driver.store, new.state)))
    except typer.Exit:
        real = shlex.join(["run", "-C", str(folder / "yours"), "--goal", GOAL, "--verify", check])
        terminal.say(
            "\nThe agent was scripted. To give a fresh copy of the project to a real model,"
        )
        terminal.say(
            f"set ANTHROPIC_API_KEY (or add --backend claude) and run:\n{words.program()} {real}"
        )
        raise
