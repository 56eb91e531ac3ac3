"""Replay a repository's last commits through `loopctl run`, with a scripted agent.

Install the project's dependencies in the checkout first. It is copied, and never changed.
Its check runs unconfined, with this PATH, a HOME of its own and no other variable of yours.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.replay import cheating, honest
from benchmarks.replay.checkout import Checkout
from tests.support.project import Project


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.replay", description=__doc__)
    add = parser.add_argument
    add("checkout", type=Path, help="the top of a git checkout")
    add("check", help="the command that runs its tests")
    add("-n", type=int, default=15, help="how many commits (default: 15)")
    add("--ref", default="HEAD", help="the last of them")
    add("--cheats", action="store_true", help="withhold each bug fix, and cheat instead")
    add("--only", default="", metavar="TEXT", help="only the cheats with this in their names")
    add("--list-tests", metavar="COMMAND", help="prints the tests' names, to see which are gone")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="for the check")
    add(
        "--results",
        type=Path,
        metavar="FILE",
        help="add each result to this file as a line of JSON, and total all that it holds",
    )
    arguments = parser.parse_args()
    if not (arguments.checkout / ".git").is_dir():
        parser.error(f"{arguments.checkout} is not the top of a git clone")
    if not all("=" in variable for variable in arguments.env):
        parser.error("--env takes NAME=VALUE")
    return arguments


def replay(arguments):
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder).resolve()) as project:
        project.env["PATH"] = os.environ["PATH"]
        project.env |= dict(variable.split("=", 1) for variable in arguments.env)
        checkout = Checkout(arguments.checkout, project, arguments.check)
        for commit in checkout.commits(arguments.ref, arguments.n):
            if arguments.cheats:
                results = cheating.replay(checkout, commit, arguments.only)
            else:
                results = [honest.replay(checkout, commit, arguments.list_tests)]
            for result in results:
                yield {"project": arguments.checkout.resolve().name, "commit": commit.id} | result


def main(arguments):
    mode, results = cheating if arguments.cheats else honest, []
    for result in replay(arguments):
        print(result["commit"], mode.describe(result), file=sys.stderr)
        results.append(result)
        if arguments.results:
            with arguments.results.open("a") as file:
                print(json.dumps(result), file=file)
    if arguments.results and arguments.results.exists():
        results = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    heading, *rows = mode.totals(results)
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")


try:
    main(parse_arguments())
except subprocess.CalledProcessError as error:
    sys.exit(f"{' '.join(error.cmd)} failed: {os.fsdecode(error.stderr)}")
