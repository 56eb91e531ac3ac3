"""A branch has what earlier checks rewrote only if it needs that. The agents are scripted."""

import pytest

from tests.support.project import system_path
from tests.support.shop import FIX, UNITTEST, by_round, open_shop

GENERATED = "cp src out && git diff --exit-code"
# As pre-commit does, it mends the file and fails.
SORTED = "sort -c list || { sort -o list list; false; }"
COMMIT = "git -c user.name=a -c user.email=a@example.test commit -qam Generate"


def delivered(project, **keys):
    """The files that differ on the branch of a run in a worktree."""
    if not (project.dir / ".git").exists():
        project.commit()
    run = project.run(workspace="worktree", **keys)
    assert run["notices"] == []
    branch = run["branch"]
    names = project.git("diff", "--name-only", "HEAD", branch).split()
    return {name: project.git("show", f"{branch}:{name}") for name in names}


@pytest.mark.parametrize("agent", ["git add -A", COMMIT, "git update-index --assume-unchanged out"])
def test_a_generated_file_that_git_no_longer_shows_is_delivered(project, agent):
    project.write({"src": "2\n", "out": "1\n"})
    assert delivered(project, verify=GENERATED, agent=agent) == {"out": "2\n"}


@pytest.mark.parametrize("size", [1, 300_000])
def test_so_is_one_that_followed_the_agents_edits(project, size):
    project.env["PATH"] = system_path("git", "make")
    makefile = f"check:\n\t{GENERATED}\n"
    project.write({"src": "1" * size, "out": "1" * size, "Makefile": makefile})
    edit = "printf 2 >> src; git add src"
    files = delivered(project, verify="make check", agent=by_round(edit, edit, "git add -A"))
    assert files == dict.fromkeys(["src", "out"], "1" * size + "22")
    assert (
        delivered(project, verify="make check", agent=by_round(edit, edit, "git add -A")) == files
    )


@pytest.mark.parametrize("text", ["2", "2" * 300_000], ids=["small", "large"])
def test_so_is_a_new_one(project, text):
    project.write({"src": text})
    check = 'cp src out && test -z "$(git status --porcelain)"'
    assert delivered(project, verify=check, agent=f"git add out; {COMMIT}") == {"out": text}


def test_what_a_failing_formatter_mended_is_delivered(project):
    project.write({"list": "b\n"})
    agent = by_round("echo a >> list", "true")
    assert delivered(project, verify=SORTED, agent=agent) == {"list": "a\nb\n"}


def test_so_is_a_large_file_that_it_mended_twice(project):
    project.write({"list": "c\n" * 200_000, "more": ""})
    check = "test -s more && { sort -o list list more; : > more; exit 1; }"
    agent = by_round("echo a > more", "echo b > more", "touch work")
    files = delivered(project, verify=f"{check}; grep -q b list", agent=agent)
    assert files["list"].startswith("a\nb\nc\n")


def test_so_is_the_answer_that_a_new_test_recorded_as_it_failed(project):
    open_shop(project)
    test = """
        import os, unittest, shop
        class Recorded(unittest.TestCase):
            def test_total(self):
                was_there = os.path.exists("tests/total.txt")
                open("tests/total.txt", "w").write(str(shop.total([4])))
                assert was_there
    """
    project.write({"../test_recorded.py": test})
    agent = f"{FIX}; cp {project.root}/test_recorded.py tests"
    assert delivered(project, verify=UNITTEST, agent=agent)["tests/total.txt"] == "4"


@pytest.mark.parametrize("check", ["sort -o list list", "echo same > list", "date +%N > list"])
def test_what_the_pass_does_not_need_is_left_out(project, check):
    project.write({"list": "b\na\n"})
    agent = f"touch work; git add -A; {COMMIT}"
    assert delivered(project, verify=f"{check}; test -e work", agent=agent) == {"work": ""}


def test_a_task_delivers_it_too(project):
    project.write({"list": "b\n", "PLAN.md": "- [ ] Add a\n- [ ] Add c\n"})
    agent = """x=${LOOPCTL_TASK#Add }; grep -q $x list || echo $x >> list"""
    files = delivered(project, verify=SORTED, agent=agent, tasks="PLAN.md")
    assert files["list"] == "a\nb\nc\n"
