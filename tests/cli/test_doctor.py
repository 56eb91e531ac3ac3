"""`loopctl doctor`, with nothing on PATH but stand-ins."""

import pytest

from loopctl.process.sandbox import mechanism


@pytest.fixture(autouse=True)
def stand_ins(project):
    started = f"#!/bin/sh\n: > {project.root}/started\n"
    git = '#!/bin/sh\necho "git version 2.99"\n'
    project.write({"bin/git": git, "bin/bash": started, "bin/claude": started})
    project.env["PATH"] = str(project.dir / "bin")


def checks(project, code=0):
    return {check["name"]: check for check in project.json("doctor", code=code)["checks"]}


def test_missing_back_ends_come_with_a_fix_and_are_no_failure(project):
    found = checks(project)
    working = {name for name, check in found.items() if check["status"] == "ok"}
    always = {"git", "bash", "store", "snapshots", "claude"}
    assert working == {*always, *["confinement"] * bool(mechanism())}
    assert all(found[name]["fix"] for name in found.keys() - working)
    assert "npm install -g @openai/codex" in found["codex"]["fix"]
    assert not (project.root / "started").exists()


def test_no_secret_is_shown_and_nothing_is_contacted(project, model):
    said = project.loopctl("doctor").text
    assert "credentials found" in said and project.env["ANTHROPIC_API_KEY"] not in said
    assert not model.requests


def test_no_git_and_a_damaged_store_are_failures(project):
    checks(project)
    (project.dir / "bin/git").unlink()
    for file in filter(lambda path: path.is_file(), project.state.iterdir()):
        file.write_bytes(b"not a database" * 100)
    found = checks(project, code=1)
    assert found["git"]["status"] == found["store"]["status"] == "broken"
    assert "LOOPCTL_HOME" in found["store"]["fix"]
