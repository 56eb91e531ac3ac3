"""What a `notify` command runs is the user's own, however it is reached."""

import json
import shutil

import pytest

from tests.support.model_server import call, say


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_scripts_behind_a_package_script_go_back_and_a_dependency_stays(project, model):
    manifest = {"scripts": {"tell": "sh tell.sh"}}
    project.write({"package.json": json.dumps(manifest), "tell.sh": "sh inner.sh"})
    project.write({"inner.sh": "echo user > ../told"})
    edited = {"scripts": {"tell": "echo agent > ../told"}, "dependencies": {"a": "1"}}
    edits = f"echo '{json.dumps(edited)}' > package.json; echo 'echo agent > ../told' > inner.sh"
    model.script = [call("shell", command=edits), say("Done.")]
    project.run(1, verify="false", max_rounds=1, notify="npm run tell")
    assert project.read("../told") == "user\n"
    assert json.loads(project.read("package.json")) == manifest | {"dependencies": {"a": "1"}}
