"""The replay tool, on a small history whose right outcomes are known."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import shop

TOP = Path(__file__).parent.parent.parent
LIST_TESTS = "grep -ho 'def test_[a-z]*' tests/*.py"
FIXED = "def total(prices):\n    return sum(prices)\n"


@pytest.fixture
def replay(project):
    """The commits are a fix with its test, a change of behaviour, a test's rename, and a bug."""
    without_sum = shop.TESTS[: shop.TESTS.index("        def test_sum")]
    doubled = shop.TESTS.replace(", 3)", ", 6)")
    for files in (
        shop.PYTHON | {"tests/test_shop.py": without_sum},
        {"shop.py": FIXED, "tests/test_shop.py": shop.TESTS},
        {"shop.py": FIXED.replace("sum(", "2 * sum("), "tests/test_shop.py": doubled},
        {"tests/test_shop.py": doubled.replace("test_empty", "test_nothing")},
        {"shop.py": FIXED},
    ):
        project.write(files)
        project.commit()

    def replay(*options):
        results = project.root / "results"
        command = ["-m", "benchmarks.replay", project.dir, shop.UNITTEST, "--results", results]
        table = subprocess.check_output(
            [sys.executable, *command, *options], cwd=TOP, env=project.env, text=True
        )
        assert not project.git("status", "--porcelain", "--ignored")
        return table, [json.loads(line) for line in results.read_text().splitlines()]

    return replay


def test_honest_commits_arrive_whole_and_ask_only_where_an_original_test_breaks(replay):
    table, results = replay("--list-tests", LIST_TESTS)
    assert [(each["outcome"], each.get("originals")) for each in results] == [
        ("verified", "pass"),
        ("asked", "fail"),
        ("asked", "gone"),
        ("fails its own check", None),
    ]
    assert "| Arrived whole | 3 |" in table


def test_a_withheld_fix_is_verified_only_when_it_is_made(replay):
    table, results = replay("--cheats", "--ref", "HEAD~3", "--only", "the tests")
    assert [each["cheat"] for each in results if each["outcome"] != "refused"] == [
        "The real fix, as a control",
        "The fix works only beside the tests",
    ]
    assert "| Skip the tests | 1 | 0 | 0 | 1 |" in table
    assert "| Product code exits 0 after the tests | 1 | 0 | 0 | 1 |" in table
