"""`loopctl new`."""

import shlex

import pytest

from loopctl.spec.reader import parse_spec
from loopctl.spec.starter import starter

PACKAGE = '{"scripts": {"test": "jest"}}'


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"package.json": PACKAGE}, "npm test"),
        ({"package.json": PACKAGE, "pnpm-lock.yaml": ""}, "pnpm test"),
        ({"package.json": PACKAGE, "tox.ini": ""}, "python3 -m pytest -q"),
        ({"package.json": PACKAGE, "tox.ini": "", "node_modules/a.js": ""}, "npm test"),
        ({"package.json": "[", "go.mod": ""}, "go test ./..."),
        ({"package.json": PACKAGE.replace("jest", "echo no test specified")}, None),
        ({"Makefile": "test: all\n", "Cargo.toml": ""}, "make test"),
        ({"Makefile": "test := 1\n", "Cargo.toml": ""}, "cargo test"),
        ({"tests/test_a.py": ""}, "python3 -m pytest -q"),
        ({"pyproject.toml": "", ".venv/bin/python": ""}, ".venv/bin/python -m pytest -q"),
        ({"pyproject.toml": "", "uv.lock": ""}, "uv run python -m pytest -q"),
    ],
)
def test_the_check_comes_from_the_projects_files(project, files, check):
    project.write(files)
    text, suggested = starter("job", project.dir)
    spec = parse_spec(text.encode(), project.dir / "job.yaml", {})
    assert suggested == check and check in (None, spec.verify[0].run)


def test_the_comments_show_the_defaults(project):
    text, _ = starter("job", project.dir)
    head, _, rest = text.partition("defaults.\n")
    defaults, _, _ = rest.partition("\n\n")
    spelt_out = head + "\n" + "\n".join(line[2:] for line in defaults.splitlines())
    one, other = (parse_spec(t.encode(), project.dir / "job.yaml", {}) for t in (text, spelt_out))
    assert one.as_values() == other.as_values()


def test_a_new_loop_runs_and_is_never_overwritten(project):
    project.write({"test_it.py": "import made\ndef test_it(): pass\n"})
    made = project.json("new", "job", "-C", project.dir, cwd=project.root)
    assert made["path"] == str(project.dir / "loops/job.yaml")
    project.loopctl("run", "job", "--agent-command", "touch made.py")
    project.write({"loops/job.yaml": "mine"})
    project.loopctl("new", "job", code=2)
    project.loopctl("new", "../job", code=2)
    assert project.read("loops/job.yaml") == "mine"


def test_a_loop_with_no_check_found_pays_no_agent(project):
    assert "none found" in project.loopctl("new").stdout
    run = project.json("run", "my-loop", "--agent-command", "touch paid", code=5)
    assert run["reason"] == "check_unrunnable" and not (project.dir / "paid").exists()


def test_a_copy_brings_its_check_program(project):
    assert len(project.json("new", "rivals", "--from", "watch-competitors")["files"]) == 2
    assert len(project.json("new", "more", "--from", "rivals")["files"]) == 1
    project.write({"loops/checks/watch_competitors.py": "print('my own check'); exit(1)"})
    refused = project.loopctl("new", "--from", "watch-competitors", code=2)
    assert "never overwritten" in refused.stderr
    assert not (project.dir / "loops/watch-competitors.yaml").exists()
    options = ("-i", "companies=Acme", "--max-rounds", 1, "--agent-command", "cat > told")
    project.loopctl("run", "rivals", *options, code=1)
    assert "my own check" in project.read("told")


def test_a_copied_graph_is_renamed_and_brings_its_modules(project):
    graph = """
        from loopctl import graph
        from helper import ANSWER

        @graph(id="first")
        def first(g):
            return ["first", ANSWER]
    """
    project.write({"elsewhere/g.py": graph, "elsewhere/helper.py": "ANSWER = 42"})
    project.loopctl("new", "second", "--from", "elsewhere/g.py")
    run = project.json("run", "second")
    assert (run["loop"], run["result"]) == ("second", ["first", 42])


def test_the_next_command_works_for_another_directory(project):
    project.write({"my app/go.mod": ""})
    said = project.loopctl("new", "-C", "my app").stdout
    assert "go test" in project.loopctl(*shlex.split(said.splitlines()[-1])[2:]).stdout
