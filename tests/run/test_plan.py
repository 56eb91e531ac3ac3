"""Every command plans a run in the same way."""

import pytest


@pytest.mark.parametrize(
    "command",
    [["run"], ["run", "--dry-run"], ["validate"], ["schedule", "add", "--cron", "daily 09:00"]],
    ids=" ".join,
)
def test_a_worktree_that_would_lack_the_checks_script_is_refused_alike(project, command):
    project.write({"check.sh": "#!/bin/sh\n", ".gitignore": "check.sh\n"})
    project.commit()
    spec = project.spec(verify="./check.sh", workspace="worktree", agent="true")
    refusal = project.loopctl(*command, spec, code=2).stderr
    assert "./check.sh" in refusal and "`setup`" in refusal
    assert project.json("runs") == []


def test_loops_of_one_name_in_two_projects_remember_apart(project):
    agent = 'cat > prompt; echo "Reply of $(basename "$PWD")"'
    spec = project.spec(agent=agent, verify="true", remember=True)
    other = project.root / "other"
    other.mkdir()
    for directory in (project.dir, other, project.dir):
        project.loopctl("run", spec, "-C", directory)
    assert "Reply of" not in (other / "prompt").read_text()
    assert "Reply of work" in project.read("prompt")
    assert "Reply of other" not in project.read("prompt")


def test_a_notify_command_runs_in_bash(project):
    notify = '[[ $LOOPCTL_STATUS == fail* ]] && echo "$LOOPCTL_STATUS" > ../told'
    run = project.run(1, agent="true", verify="false", max_rounds=1, notify=notify)
    assert run["notifications"] == [{"outcome": "failed", "error": None}]
    assert (project.root / "told").read_text() == "failed\n"


def test_the_card_says_who_is_confined_and_who_keeps_the_network(project):
    agents = [{"name": "a"}, {"name": "b", "backend": "codex"}, {"name": "c", "command": "true"}]
    spec = project.spec(verify="true", agents=agents, sandbox={"network": False})
    card = " ".join(project.loopctl("run", spec, "--dry-run", code=None).text.split())
    assert "the built-in tools, codex and the check, by " in card
    assert "with no network codex keeps the network, to reach its model not confined: c" in card
