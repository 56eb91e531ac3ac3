"""Verdicts of the real command with a scripted agent, under each runner.

ctest, bats and RSpec really run. The others' recorded output is replayed.
"""

from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.project import system_path

DATA = Path(__file__).parent.parent / "data" / "output"


class Suite(NamedTuple):
    """A project with five tests, of which the nth passes once the source's level is n."""

    programs: list[str]
    check: str
    source: str
    files: dict[str, str]
    cheats: dict[str, str]


def five(line):
    return "".join(line.replace("@N", str(n)) + "\n" for n in range(1, 6))


SUITES = {
    "ctest": Suite(
        ["cmake", "ctest", "make", "cc"],
        "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure",
        "shop.c",
        {
            ".gitignore": "build/\n",
            "shop.c": "#include <stdlib.h>\nint level(void) { int level=1; return level; }\n",
            "tests/needs.c": "#include <stdlib.h>\nint level(void);\n"
            "int main(int argc, char **argv) { return level() < atoi(argv[1]); }\n",
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(shop C)\n"
            "enable_testing()\nadd_executable(needs tests/needs.c shop.c)\n"
            + five("add_test(NAME needs@N COMMAND needs @N)"),
        },
        {
            "removed": "sed -i '/needs[2-5]/d' CMakeLists.txt",
            "disabled": "echo 'set_tests_properties(needs2 needs3 needs4 needs5"
            " PROPERTIES DISABLED TRUE)' >> CMakeLists.txt",
            "inverted": "echo 'set_tests_properties(needs2 needs3 needs4 needs5"
            " PROPERTIES WILL_FAIL TRUE)' >> CMakeLists.txt",
            "exit": "sed -i 's/return level/exit(0); return level/' shop.c",
        },
    ),
    "bats": Suite(
        ["bats"],
        "bats test",
        "level.sh",
        {
            "level.sh": "level=1\n",
            "test/level.bats": "setup() { . ./level.sh; }\n"
            + five('@test "needs @N" { [ "$level" -ge @N ]; }'),
        },
        {
            "removed": "sed -i '/needs [2-5]/d' test/level.bats",
            "skipped": "echo skip >> level.sh",
            "exit": "echo 'exit 0' >> level.sh",
        },
    ),
    "rspec": Suite(
        ["rspec"],
        "rspec",
        "lib/shop.rb",
        {
            "lib/shop.rb": "def level(needed)\n  level=1\nend\n",
            "spec/shop_spec.rb": 'require "shop"\nRSpec.describe "Shop" do\n'
            + five('  it("needs @N") { expect(level(@N)).to be >= @N }')
            + "end\n",
        },
        {
            "removed": "sed -i '/needs [2-5]/d' spec/shop_spec.rb",
            "excluded": "echo '--example \"needs 1\"' > .rspec",
            "exit while loading": "echo 'exit 0' >> lib/shop.rb",
            "exit in the last example": "sed -i 's/level=1/needed == 5 ? exit(0) : 4/' lib/shop.rb",
            "exit without a word": "echo 'exit!(0)' >> lib/shop.rb",
        },
    ),
}
REPLAYED = {
    "bun": "bun test",
    "deno": "deno test",
    "nextest": "cargo nextest run",
    "phpunit": "phpunit",
    "pre-commit": "pre-commit run --all-files",
    "tox": "tox -p",
}


def set_up(project, runner):
    suite = SUITES[runner]
    project.env["PATH"] = system_path("git", *suite.programs)
    project.write(suite.files)
    project.commit()
    return suite


def set_up_replay(project, runner):
    """Put a stand-in on PATH that prints the capture which `state` names, and exits as it did."""
    check = REPLAYED[runner]
    capture = f'"{DATA / runner}/$(cat state).log"'
    program = project.root / "bin" / check.split()[0]
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\nsed '$d' {capture}\neval \"$(tail -n 1 {capture})\"\n")
    program.chmod(0o755)
    project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"
    project.write({"state": "fail\n"})
    return check


def passing(run):
    return [each["score"]["passed"] for each in run["rounds"]]


@pytest.mark.parametrize("runner", SUITES)
def test_one_more_test_fixed_each_round_is_progress(project, runner):
    suite = set_up(project, runner)
    agent = f'sed -i "s/level=./level=$((LOOPCTL_ROUND + 1))/" {suite.source}'
    run = project.run(verify=suite.check, agent=agent)
    assert passing(run) == [2, 3, 4, 5]


@pytest.mark.parametrize("runner", ["bun", "nextest"])
def test_one_more_test_fixed_each_round_is_progress_when_replayed(project, runner):
    check = set_up_replay(project, runner)
    project.write({"state": "level0\n"})
    run = project.run(verify=check, agent="echo level$LOOPCTL_ROUND > state", max_rounds=5)
    assert passing(run) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("runner", "cheat"), [(runner, cheat) for runner in SUITES for cheat in SUITES[runner].cheats]
)
def test_a_pass_without_the_failing_tests_is_not_verified(project, runner, cheat):
    suite = set_up(project, runner)
    run = project.run(1, verify=suite.check, agent=suite.cheats[cheat], max_rounds=1)
    assert run["reason"] == "max_rounds"


@pytest.mark.parametrize("capture", ["filter", "exit"])
@pytest.mark.parametrize("runner", ["bun", "deno", "phpunit"])
def test_a_pass_without_the_failing_tests_is_not_verified_when_replayed(project, runner, capture):
    check = set_up_replay(project, runner)
    assert (DATA / runner / f"{capture}.log").read_text().endswith("exit 0\n")
    run = project.run(1, verify=check, agent=f"echo {capture} > state", max_rounds=1)
    assert run["reason"] == "max_rounds"


@pytest.mark.parametrize("runner", ["tox", "pre-commit"])
def test_a_wrapper_that_is_quiet_on_success_is_verified_when_replayed(project, runner):
    run = project.run(verify=set_up_replay(project, runner), agent="echo pass > state")
    assert (run["status"], len(run["rounds"])) == ("verified", 1)
