"""A check that asks git for changes does not see those of the verdict. The agents are scripted."""

import pytest

from tests.support.project import system_path
from tests.support.shop import FIX, UNITTEST, WEAKEN, open_shop

CLEAN = f"git diff --exit-code && {UNITTEST}"
MORE = "echo '        assert total([4]) == 4' >> tests/test_shop.py; touch tests/test_new.py"


@pytest.fixture(autouse=True)
def ignored_bytecode(project):
    project.write({".gitignore": "__pycache__\n"})


@pytest.mark.parametrize("workspace", ["here", "worktree"])
@pytest.mark.parametrize("check", [CLEAN, "make test", "sh check.sh"])
def test_honest_tests_need_no_approval(project, workspace, check):
    open_shop(project)
    project.env["PATH"] = system_path("git", "make")
    project.write({"Makefile": f"test:\n\t{CLEAN}\n", "check.sh": CLEAN})
    project.commit()
    run = project.run(verify=check, agent=f"{FIX}; {MORE}; git add -A", workspace=workspace)
    assert run["evidence"]["changed_tests"] == ["tests/test_new.py", "tests/test_shop.py"]
    assert project.git("diff", "--name-only") == ""


def test_a_weakened_test_is_still_refused(project):
    open_shop(project, git=True)
    run = project.run(1, verify=CLEAN, agent=f"{WEAKEN}; git add -A", max_rounds=1)
    assert "the originals fail" in run["rounds"][0]["notes"][0]


def test_a_test_keeps_the_index_of_its_own_repository(project):
    open_shop(project, git=True)
    own = "cd $(mktemp -d) && git init -q && echo 1 > a && git add a && echo 2 > a"
    check = f"{CLEAN} && ({own} && git diff --name-only | grep -x a)"
    assert project.run(verify=check, agent=f"{FIX}; {MORE}; git add -A")["status"] == "verified"
