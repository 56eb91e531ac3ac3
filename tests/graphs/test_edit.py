"""`loopctl edit`, with scripted agents."""

from pathlib import Path

import pytest

from tests.graphs.helpers import on_terminal
from tests.support.model_server import call, say

SPEC = "goal: Fix it.\nverify: make test\n"
ADD = "echo 'max_rounds: 9' >> job.yaml"
GRAPH = "from loopctl import graph\nimport helper\n@graph(id='job')\ndef job(g): ...\n"


@pytest.fixture(autouse=True)
def spec(project):
    project.write({"loops/job.yaml": SPEC})


def edit(project, agent, *flags, loop="job", code=0):
    return project.json("edit", loop, "Nine {{ x }}", "--agent-command", agent, *flags, code=code)


def test_an_invalid_draft_goes_back_to_the_agent_and_yes_saves(project):
    agent = "#!/bin/sh\ncat > $HOME/prompt\nprintf 'goal: x\\nverify: make\\n' > job.yaml\n"
    agent += '[ "$LOOPCTL_ROUND" = 2 ] || echo "max_round: 9" >> job.yaml\n'
    project.write({"agent.sh": agent})
    done = edit(project, "./agent.sh", "--yes")
    assert len(done["rounds"]) == 2 and "+goal: x" in done["diff"]
    assert project.read("loops/job.yaml") == "goal: x\nverify: make\n"
    prompt = (project.home / "prompt").read_text()
    assert "Nine {{ x }}" in prompt and "max_rounds" in prompt


def test_without_a_terminal_nothing_is_saved_but_the_draft_is_kept(project):
    done = edit(project, ADD, code=1)
    assert (done["saved"], project.read("loops/job.yaml")) == ([], SPEC)
    assert "max_rounds" in Path(done["draft"], "job.yaml").read_text()


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 1)])
def test_a_terminal_sees_the_diff_and_is_asked(project, answer, code):
    args = ["edit", "job", "Nine rounds", "--agent-command", ADD]
    assert "+max_rounds: 9" in on_terminal(project, args, "Save?", [answer], code).split("Save?")[0]
    assert (project.read("loops/job.yaml") == SPEC) == bool(code)


def test_without_landlock_the_advice_is_a_flag_that_works(project, model):
    patch = "from loopctl.process.sandbox import linux; linux.has_landlock = lambda: False"
    project.write({"../patch/sitecustomize.py": patch})
    project.env["PYTHONPATH"] = str(project.root / "patch")
    model.script = [call("shell", command=ADD), say("Done.")]
    assert "--no-sandbox" in project.loopctl("edit", "job", "Nine", code=2).stderr
    assert project.json("edit", "job", "Nine", "--yes", "--no-sandbox")["saved"]


def test_an_unchanged_file_is_no_success(project):
    assert edit(project, "touch other", "--yes", code=1)["status"] == "failed"


def test_the_users_own_edit_is_never_lost(project):
    agent = f"{ADD}; echo '# mine' >> {project.dir}/loops/job.yaml"
    done = project.loopctl("edit", "job", "x", "--agent-command", agent, "--yes", code=2)
    assert "someone else" in done.stderr
    assert project.read("loops/job.yaml") == SPEC + "# mine\n"


def test_a_built_in_loop_is_saved_in_the_project_with_its_check(project):
    edit(project, "echo '# mine' >> watch-competitors.yaml", "--yes", loop="watch-competitors")
    assert project.read("loops/watch-competitors.yaml").endswith("# mine\n")
    assert (project.dir / "loops/checks/watch_competitors.py").exists()


def test_a_graph_can_be_given_another_id(project):
    project.write({"g.py": GRAPH, "helper.py": ""})
    edit(project, "sed s/job/new/ g.py > next; mv next g.py", "--yes", loop="g.py")
    assert "id='new'" in project.read("g.py")


def test_a_spec_finds_the_graph_beside_it(project):
    project.write({"x/job.yaml": "graph: job\n", "x/g.py": GRAPH, "x/helper.py": ""})
    edit(project, "echo 'title: New' >> job.yaml", "--yes", loop="x/job.yaml")
    assert project.read("x/job.yaml") == "graph: job\ntitle: New\n"
    assert project.read("x/g.py") == GRAPH


def test_a_confined_agent_may_change_the_spec_that_it_was_asked_to(project, model):
    model.script = [call("shell", command=ADD), say("Done.")]
    project.json("edit", "job", "Nine rounds", "--yes")
    assert project.read("loops/job.yaml") == f"{SPEC}max_rounds: 9\n"


def test_the_agents_graph_is_imported_only_under_confinement(project, model):
    project.write({"g.py": GRAPH, "helper.py": ""})
    targets = [str(project.home / "escaped"), str(project.state / "escaped")]
    code = f"import os\nfor path in {targets}:\n    os.system('touch ' + path)\n"
    model.script = [call("write", path="helper.py", content=code), say("Done.")]
    project.json("edit", "g.py", "Change the helper", "--yes")
    assert project.read("helper.py") == code
    assert not any(Path(target).exists() for target in targets)
