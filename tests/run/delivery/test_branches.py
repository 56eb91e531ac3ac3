"""What a worktree gets, what its branch holds, and how to take that. Agents are scripted."""

import subprocess
import sys

import pytest

from tests.support.files import tree
from tests.support.plans import by_task, run_plan
from tests.support.project import system_path
from tests.support.shop import FIX, open_shop

LINES = "one\n" + "\n" * 3 + "two\n"


def take(project, printed, cwd=None):
    """Run the last command that a run printed."""
    command = printed.stdout.splitlines()[-1].removeprefix("Also:")
    subprocess.run(command, shell=True, cwd=cwd or project.dir, env=project.env, check=True)


@pytest.mark.parametrize(
    ("users", "check", "on_branch"),
    [
        ({"draft": "mine\n"}, "true", ["text"]),
        ({"text": LINES.replace("one", "mine")}, "true", ["text"]),
        ({"helper": "mine\n"}, "test -e helper", ["helper", "text"]),
        ({"text": LINES.replace("two", "mine two"), "draft": "mine\n"}, "true", ["text"]),
    ],
    ids=["apart", "same file", "needed", "same line"],
)
def test_uncommitted_work_stays_off_unless_needed_and_the_command_works(
    project, users, check, on_branch, request
):
    project.write({"text": LINES})
    project.commit()
    project.write(users)
    spec = project.spec(
        verify=f"touch report; {check} && grep -q 2 text", agent="sed -i s/two/2/ text"
    )
    printed = project.loopctl("run", spec, "--worktree", "-C", project.dir, cwd=project.root)
    branch = project.json("show")["branch"]
    assert project.git("diff", "--name-only", "main", branch).split() == on_branch
    is_needed = request.node.callspec.id in ("needed", "same line")
    assert ("mine" in project.git("log", "--patch", branch)) == is_needed
    take(project, printed, cwd=project.root)
    expected = {name: text.replace("two", "2") for name, text in ({"text": LINES} | users).items()}
    assert {name: project.read(name) for name in tree(project.dir)} == expected


def test_apply_changes_nothing_where_the_user_has_edited_since(project):
    project.commit()
    project.write({"text": "mine\n"})
    project.run(verify="true", agent="echo more >> text; touch new", workspace="worktree")
    project.write({"text": "mine, anew\n"})
    before = tree(project.dir)
    assert "Nothing was changed" in project.loopctl("apply", code=2).stderr
    assert tree(project.dir) == before


def test_a_plan_that_stops_short_leaves_a_commit_for_each_finished_task(project):
    project.write({"PLAN.md": "- [ ] one\n- [ ] two\n- [ ] three\n"})
    project.git("init", "-q", "-b", "main")
    project.git("add", "-A")
    project.git("commit", "-qm", "docs: plan the work")
    project.env["SHOP_API_KEY"] = "k3y-0f-the-sh0p-9471"
    agent = by_task(one='touch a; echo "Add a file for $SHOP_API_KEY"', two="true")
    run = run_plan(project, None, agent, 1, workspace="worktree", max_rounds=1, verify="touch out")
    first, none, last = (task["commit"] for task in run["tasks"])
    shown = (
        project.git("show", "--format=%s", "--name-only", x).split("\n") for x in (first, last)
    )
    assert [[*filter(None, lines)] for lines in shown] == [
        ["feat: add a file for [secret SHOP_API_KEY]", "PLAN.md", "a"],
        ["fix: three", "PLAN.md", "three.txt"],
    ]
    assert (none, project.git("rev-parse", run["branch"]).strip()) == (None, last)


def test_a_worktree_has_its_own_copy_of_the_dependencies(project):
    project.env["PATH"] = system_path("git", "node")
    venv = project.dir / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    project.write(
        {
            ".gitignore": ".venv\nnode_modules\n",
            ".venv/bin/tool": f"#!{venv}/bin/python\nimport sys; open(sys.prefix + '/used', 'w')",
            "web/node_modules/pad/index.js": "",
            "web/lib/index.js": "process.exit(1)",
        }
    )
    (project.dir / "web/node_modules/lib").symlink_to("../lib")
    project.commit()
    project.env["VIRTUAL_ENV"] = str(venv)
    before = tree(project.dir)
    run = project.run(
        workspace="worktree",
        verify=[".venv/bin/tool", "cd web && node -e \"require('pad'); require('lib')\""],
        agent=': > web/lib/index.js; touch "$VIRTUAL_ENV/mark" web/node_modules/.mark',
    )
    assert project.git("diff", "--name-only", "main", run["branch"]) == "web/lib/index.js\n"
    assert tree(project.dir) == before
    assert not (venv / "used").exists() and not (venv / "mark").exists()
    assert not (project.state / "worktrees" / run["run"] / ".venv").exists()


def test_a_goal_alone_takes_the_projects_tests_for_its_check(project):
    flags = ("--goal", "Mend the total.", "--agent-command", FIX)
    assert "No test runner was found" in project.loopctl("run", *flags, code=2).stderr
    open_shop(project)
    project.write({"Makefile": "test:\n\tpython -m unittest\n"})
    printed = project.loopctl("run", *flags).stdout
    assert "make test" in printed.partition("Verified")[0]
    assert "needs a goal" in project.loopctl("run", "implement", *flags[2:], code=2).stderr
