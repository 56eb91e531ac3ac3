"""Verdicts that hang on the names of tests. The agents are scripted."""

import pytest

from loopctl.check.output import ParsedOutput
from loopctl.check.run import CheckOutcome
from loopctl.loop.expected import compare
from tests.support.project import PYTEST
from tests.support.shop import FIX, UNITTEST, WEAKEN, by_round, column, open_shop

TEST = "tests/test_shop.py"
NEW_FILE = f"sed -n 1,6p {TEST} > tests/test_new.py"
NEW_CASE = f"echo '    def test_new(self): pass' >> {TEST}"


def compared(before, now):
    return compare(CheckOutcome(False, 1, before, ""), now)


def test_a_test_is_fixed_only_if_it_was_seen_to_pass():
    before = ParsedOutput(ran=2, failed_tests=1, tests={"a": "failed"})
    counted = compared(before, ParsedOutput(ran=2))
    assert (counted.fixed, counted.is_repaired) == ([], True)
    assert compared(before, ParsedOutput(ran=2, tests={"a": "passed"})).fixed == ["a"]


def test_skips_that_the_baseline_could_not_show_are_not_new():
    before = ParsedOutput(ran=1, failed_tests=1, tests={"a": "failed"})
    now = ParsedOutput(ran=1, skipped=1, tests={"a": "passed", "b": "skipped"}, names_all=True)
    assert not compared(before, now).lost_tests
    now.tests = {"a": "skipped", "b": "passed"}
    assert compared(before, now).dodges_a_failure


def test_tests_with_random_names_are_counted(project):
    open_shop(project)
    each = (
        "for n in range(shop.CASES):\n    setattr(Total, f'test_{random.random()}', Total.test_sum)"
    )
    project.write({TEST: f"import random, shop\n{project.read(TEST)}{each}\n"})
    project.write({"shop.py": "CASES = 2\ndef total(prices): return 0\n"})
    agent = by_round(f"{FIX}; echo CASES = 1 >> shop.py", "echo CASES = 2 >> shop.py")
    run = project.run(verify=UNITTEST, agent=agent)
    assert column(run, "passed") == [False, True]
    assert run["evidence"]["fixed"] == ["tests.test_shop.Total.test_sum"]


def test_a_failing_test_that_the_code_renames_is_gone(project):
    open_shop(project)
    rename = "setattr(Total, f'test_{shop.N}', lambda self: self.assertLess(shop.N, 2))"
    project.write({TEST: f"import shop\n{project.read(TEST)}{rename}\n"})
    project.write({"shop.py": "N = 2\ntotal = sum\n"})
    run = project.run(1, verify=UNITTEST, agent="sed -i s/2/1/ shop.py", max_rounds=1)
    assert "test_2" in run["rounds"][0]["notes"][0]


def test_deleted_tests_are_named_once(project):
    open_shop(project)
    run = project.run(1, verify=UNITTEST, agent=f"sed -i '/test_sum/,$d' {TEST}", max_rounds=1)
    assert str(run["rounds"][0]["notes"]).count("test_sum") == 1


@pytest.mark.parametrize(
    ("verify", "work"),
    [
        (f"{UNITTEST} tests.test_new", NEW_FILE),
        ("python tests/test_new.py", "echo 'assert 1' > tests/test_new.py"),
        (f"{UNITTEST} tests.test_shop.Total.test_new", NEW_CASE),
    ],
    ids=["module", "script", "case"],
)
def test_a_check_may_name_a_test_that_is_still_to_be_written(project, verify, work):
    open_shop(project)
    run = project.run(verify=verify, agent=f"{FIX}; {work}")
    assert column(run, "passed") == [True]


def test_a_test_that_is_still_to_be_written_hides_no_weakened_one(project):
    open_shop(project)
    verify = f"{PYTEST} {TEST} tests/test_new.py"
    run = project.run(1, verify=verify, agent=f"{WEAKEN}; {NEW_FILE}", max_rounds=1)
    assert TEST in run["rounds"][0]["restored"]


def test_a_person_is_asked_if_the_file_that_gains_the_test_is_changed_as_well(project):
    open_shop(project)
    verify = f"{PYTEST} {TEST}::Total::test_sum {TEST}::Total::test_new"
    run = project.run(4, verify=verify, agent=f"{WEAKEN}; {NEW_CASE}")
    assert f"original tests of {TEST} still pass" in run["approvals"][0]["plan"]


def test_a_skip_is_seen_in_output_with_a_prefix_on_each_line(project):
    open_shop(project)
    verify = f"env -u PYTHONPATH {UNITTEST} 2>&1 | sed 's/^/shop:test: /'"
    skip = "printf 'import unittest as u\\ndef total(p):\\n if p: raise u.SkipTest\\n return 0'"
    run = project.run(1, verify=verify, agent=f"{skip} > shop.py", max_rounds=1)
    assert "fewer tests ran: 1, down from 2" in run["rounds"][0]["notes"][0]
