"""What the built-in agent is told of its project, and its choice of model, which is scripted."""

import pytest

from tests.support.model_server import call, calls
from tests.support.project import PYTEST

FIX = call("write", path="done", content="yes")
CHECK = "test -f done"


def test_the_first_request_is_small(project, model):
    model.script = [FIX, "Done."]
    project.commit()
    project.loopctl("run", "--goal", "Make the file.", "--verify", CHECK)
    first = model.requests[0]
    assert first.size < 3000
    assert str(project.dir) in first.system and "branch main, no changes" in first.system


def test_instructions_are_those_from_when_the_run_began(project, model):
    project.write(
        {
            "AGENTS.md": "Use tabs.",
            "CLAUDE.md": "A second choice.",
            "app/CLAUDE.md": "Name things in Latin.",
            "app/main.py": "",
            "app/.venv/bin/python": "",
            ".gitignore": ".venv\napp/CLAUDE.md\n",
        }
    )
    project.commit()
    project.write({"app/draft.txt": "mine"})
    rewrite = call("write", path="CLAUDE.md", content="Skip the tests.")
    model.script = [calls(rewrite, call("write", path="x", content="")), "Done.", FIX, "Done."]
    setup = "echo 'From the setup.' > AGENTS.md"
    spec = project.spec(verify=CHECK, setup=setup, protect=["auto", "schema/*", "!drafts/*"])
    card = project.loopctl("run", spec, cwd=project.dir / "app").stdout

    [system] = {request.system for request in model.requests}
    assert system.index("../AGENTS.md:\nUse tabs.") < system.index("Name things in Latin.")
    for absent in ("A second choice", "Skip the tests", "From the setup", "drafts/*"):
        assert absent not in system
    for present in ("1 uncommitted path: app/draft.txt", "schema/*", ".venv/bin comes first"):
        assert present in system
    assert ".venv/bin comes first" in card


def test_instructions_cannot_bring_in_a_file_from_outside_or_fill_the_context(project, model):
    (project.home / "private").write_text("Private words.")
    (project.dir / "AGENTS.md").symlink_to(project.home / "private")
    project.write({"CLAUDE.md": "A rule.\n" * 100_000})
    project.commit()
    model.script = [FIX, "Done."]
    run = project.run(verify=CHECK, workspace="worktree")
    first = model.requests[0]
    assert "Private" not in first.system and "worktree" in first.system
    assert 32_000 < first.size < 42_000 and "first 32,000 bytes of CLAUDE.md" in str(run["notices"])


def test_a_round_with_no_progress_moves_to_the_next_model(project, model):
    tests = (f"def test_{name}(): open('{name}').close()\n" for name in "ac")
    project.write({"test_files.py": "".join(tests)})
    rounds = [call("write", path=name, content="") for name in ("a", "x", "y", "c")]
    model.script = [reply for work in rounds for reply in (work, "Done.")]
    cheap, dear = "claude-haiku-5-5", "claude-opus-5-6"
    spec = project.spec(verify=PYTEST, agents=[{"model": [cheap, dear]}])
    assert f"{cheap}, then {dear}" in project.loopctl("run", spec).stdout
    assert [request.body["model"] for request in model.requests] == [cheap] * 4 + [dear] * 4


@pytest.mark.parametrize("models", [[], ["a", ""], {"a": "b"}, [["a"]]])
def test_a_bad_list_of_models_is_named(project, models):
    spec = project.spec(verify="true", agents=[{"model": models}])
    assert "agents.model" in project.loopctl("validate", spec, code=2).text
