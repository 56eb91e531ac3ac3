"""The manual's recipe, with the real gh, a stand-in server, a local remote and a scripted agent."""

import json

import yaml

from tests.docs.pages import blocks
from tests.schedule.support import daily
from tests.support.forge_server import ForgeServer


def test_a_labelled_issue_becomes_one_verified_pull_request(project):
    [recipe] = (text for *_, text in blocks("triggers.md") if "deliver: pr" in text)
    changes = {
        "verify": "grep -q fixed answer",
        "agents": [{"command": "grep -q 'Please mend it' && echo fixed > answer; echo Mend it"}],
        "notify": {"command": "cat > ../news", "on": ["verified"]},
    }
    (spec := project.root / "job.yaml").write_text(yaml.safe_dump(yaml.safe_load(recipe) | changes))
    project.write({"answer": "broken\n"})
    with ForgeServer(project, "github") as forge:
        forge.issues = {42: ("The answer is wrong", "Please mend it."), 43: ("Unlabelled", "")}
        forge.labelled = [42]
        forge.host()
        assert project.json("schedule", "add", spec, *daily())["found"]["new"] == ["42"]
        assert [run["status"] for run in project.json("schedule", "tick")["runs"]] == ["verified"]
        assert project.json("schedule", "add", spec, "--replace")["found"]["new"] == []
    [pull] = forge.pulls
    assert pull["body"].startswith("Closes #42\n")
    assert forge.git("show", f"{pull['branch']}:answer") == "fixed\n"
    news = json.loads((project.root / "news").read_text())
    assert (news["item"], news["pull_request"]) == ("42", forge.link(1))
    assert project.json("status")["delivered"][0]["pull_request"] == forge.link(1)
