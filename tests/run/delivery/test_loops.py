"""The built-in loops `plan` and `upgrade-dependencies`, with scripted agents."""

import json
import subprocess

from tests.support.project import need, system_path
from tests.support.shop import by_round, column

DRAFTS = """
if [ -z "$LOOPCTL_TASK" ]; then cat > ~/prompt; printf -- '- [ ] one\\n- [ ] two\\n'
else touch "$LOOPCTL_TASK.txt"; fi
"""


def test_plan_drafts_from_the_goal_and_delivers_a_commit_for_each_task(project):
    project.write({"Makefile": "test:\n\ttrue\n"})
    project.commit()
    flags = ("--worktree", "-i", "goal=Make two files.", "--agent-command", DRAFTS)
    run = project.json("approve", project.json("run", "plan", *flags, code=4)["run"])
    assert "Make two files." in (project.home / "prompt").read_text()
    assert project.git("log", "--format=%s", f"main..{run['branch']}") == "two\none\n"
    assert project.git("show", f"{run['branch']}:PLAN.md").count("- [x]") == 2


def test_upgrade_dependencies_tests_the_new_version_and_leaves_the_installed_one(project):
    project.env |= {"PATH": system_path("git", "node", "npm"), "npm_config_offline": "true"}
    project.env |= {f"npm_config_{name}": "false" for name in ("audit", "update_notifier")}

    def npm(*args):
        subprocess.run([need("npm"), *args], cwd=project.dir, env=project.env, check=True)

    for version, name in (("1.0.0", "old"), ("2.0.0", "new")):
        manifest = json.dumps({"name": "pad", "version": version})
        project.write({"../pad/package.json": manifest, "../pad/index.js": f"exports.{name} = 1"})
        npm("pack", "--silent", "../pad")
    project.write({".gitignore": "node_modules\n", "app.js": "exports.x = require('pad').old\n"})
    project.write({"test.js": "require('assert').equal(require('./app').x, 1)\n"})
    project.write({"package.json": json.dumps({"scripts": {"test": "node test.js"}})})
    npm("install", "./pad-1.0.0.tgz")
    project.commit()
    agent = by_round("npm install --package-lock-only ./pad-2.0.0.tgz", "sed -i s/old/new/ app.js")
    run = project.json("run", "upgrade-dependencies", "--agent-command", agent)
    assert column(run, "passed") == [False, True]
    changed = project.git("diff", "--name-only", "main", run["branch"]).split()
    assert changed == ["app.js", "package-lock.json", "package.json"]
    assert project.read("node_modules/pad/index.js") == "exports.old = 1"
