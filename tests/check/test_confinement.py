"""A check that the sandbox breaks stops the run before any model call. Models are scripted."""

import socket

import pytest

from loopctl.process.sandbox import linux
from tests.support import programs
from tests.support.model_server import call, calls
from tests.support.project import PYTEST
from tests.support.shop import UNITTEST

URL = "postgres://app:hunter2-99@db.invalid/app"
FIX = [call("shell", command="touch fixed"), "Done."]


def install(project, script):
    """A tool that loopctl has never heard of."""
    programs.write(project.root / "bin/frob", f"#!/bin/sh\n{script}\n")
    (project.root / "bin/frob").chmod(0o755)
    project.env["PATH"] += f":{project.root}/bin"


def stopped(project, model, **spec):
    run = project.run(code=5, **spec)
    assert run["reason"] == "check_unrunnable" and not model.requests
    return run["message"]


def test_a_test_that_skips_without_a_withheld_variable(project, model):
    test = """
        import os, unittest

        class Database(unittest.TestCase):
            def test_plain(self):
                pass

            @unittest.skipIf("DATABASE_URL" not in os.environ, "no database")
            def test_with_database(self):
                assert os.path.exists("fixed")
    """
    project.write({"test_db.py": test})
    project.env |= {"DATABASE_URL": URL, "DEPLOY_TOKEN": "unrelated-t0ken"}

    message = stopped(project, model, verify=UNITTEST)

    assert "`sandbox.pass_env: [DATABASE_URL]`" in message and "hunter2" not in message
    model.script = list(FIX)
    run = project.run(verify=UNITTEST, sandbox={"pass_env": ["DATABASE_URL"]})
    assert (run["status"], run["baseline"]["passed"]) == ("verified", False)


def test_code_that_a_failed_run_left_is_never_given_the_real_value(project, model):
    left = f'echo "$DATABASE_URL" >> {project.tmp}/got; [ "$DATABASE_URL" ] || echo Skipping'
    project.write({"app.sh": "exit 1\n"})
    check = "sh check.sh"
    project.write({"check.sh": ". ./app.sh\n"})
    project.commit()
    model.script = [call("write", path="app.sh", content=left), "BLOCKED: no database."]
    project.run(verify=f"{check} && false", code=4)
    model.requests.clear()
    project.env["DATABASE_URL"] = URL

    assert "DATABASE_URL" in stopped(project, model, verify=check)
    assert "withheld.invalid" in (got := (project.tmp / "got").read_text()) and "hunter2" not in got


def test_variables_that_nothing_in_the_project_names_are_found(project, model):
    install(project, 'test "$B_TOKEN$D_TOKEN" = bd')
    project.env |= {f"{letter.upper()}_TOKEN": letter for letter in "abcde"}
    assert "`sandbox.pass_env: [B_TOKEN, D_TOKEN]`" in stopped(project, model, verify="frob")


def test_a_check_that_passes_by_skipping_itself(project, model):
    project.env["DATABASE_URL"] = URL
    check = 'if [ -z "$DATABASE_URL" ]; then echo Skipping; else test -e fixed; fi'
    assert "DATABASE_URL" in stopped(project, model, verify=check)


def test_a_graphs_check_that_skips_itself(project, model):
    graph = """
        from loopctl import graph

        @graph(id="flow")
        def flow(g):
            g.check("tests", 'test "$DATABASE_URL" || echo Skipping')
    """
    project.write({"flow.py": graph})
    project.env["DATABASE_URL"] = URL
    spec = {"graph": str(project.dir / "flow.py"), "agents": [{"name": "fixer"}]}
    assert "DATABASE_URL" in stopped(project, model, **spec)


def test_a_tool_that_fails_silently_on_a_folder_of_its_own(project, model, has_namespaces):
    install(
        project, "(mkdir -p ~/.local/share/frob && date > ~/.local/share/frob/lock) 2> /dev/null"
    )

    message = stopped(project, model, verify="frob")

    assert "`sandbox.write: [~/.local/share/frob]`" in message
    if has_namespaces:
        assert not (project.home / ".local/share/frob").exists()
    project.run(verify="frob", sandbox={"write": ["~/.local/share/frob"]}, if_passing="skip")


def test_a_settings_file_that_is_hidden_for_its_token(project, model, has_namespaces):
    programs.write(project.home / ".m2/settings.xml", "<mirror/><!-- token -->")
    programs.write(project.home / ".ssh/id", "unrelated")
    install(project, "grep -qs mirror ~/.m2/settings.xml || { echo Could not resolve; exit 1; }")
    assert "`sandbox.write: [~/.m2/settings.xml]`" in stopped(project, model, verify="frob")


def test_a_check_that_needs_a_services_socket(project, model):
    if not linux.has_namespaces(True):
        pytest.skip("namespaces are not permitted here")
    path = f"{project.tmp}/engine.sock"
    with socket.create_server(path, family=socket.AF_UNIX):
        check = f"python -c \"import socket; socket.socket(socket.AF_UNIX).connect('{path}')\""
        assert f"`sandbox.write: [{path}]`" in stopped(project, model, verify=check)


def test_a_check_that_must_open_a_locked_spec(project, model):
    if not linux.has_namespaces(True):
        pytest.skip("namespaces are not permitted here")
    project.write({"loops/other.yaml": "goal: Other.\nverify: 'true'\n"})
    message = stopped(project, model, verify=": >> loops/other.yaml")
    assert "`sandbox.write: [loops/other.yaml]`" in message


@pytest.mark.parametrize("check", [PYTEST, "sh check.sh"])
def test_an_ordinary_repair_runs_its_baseline_once(project, model, check):
    test = "import os\n\ndef test_fixed():\n    assert os.path.exists('fixed')\n"
    project.write({"test_it.py": test, "check.sh": "test -e fixed\n"})
    programs.write(project.home / ".ssh/id", "unrelated")
    project.env["DEPLOY_TOKEN"] = "unrelated-t0ken"
    model.script = list(FIX)
    project.run(verify=f"echo run >> {project.tmp}/runs; {check}", review="off")
    assert (project.tmp / "runs").read_text() == "run\n" * 2


def test_a_tool_that_fails_for_the_codes_sake_is_left_to_the_agent(project, model):
    install(project, "test -e fixed")
    model.script = list(FIX)
    assert project.run(verify="frob")["status"] == "verified"


def test_what_later_runs_unconfined_is_locked(project, model, has_namespaces):
    locked = {
        "loops/other.yaml": "goal: G.\nverify: ls\nnotify: {command: $LOOPCTL_LOOP_DIR/tell.sh}\n",
        "loops/tell.sh": '#!/bin/sh\n. "$(dirname "$0")/shared.sh"\n',
        "loops/shared.sh": "true\n",
        "loops/flow.py": "from loopctl import graph\n@graph(id='flow')\ndef flow(g): pass\n",
        "ci/nightly.yml": "goal: G.\nverify: 'true'\nsetup: cd ci && python3 prepare.py app.py\n",
        "ci/prepare.py": "pass\n",
        "install.sh": "cp app.py copy.py\n",
    }
    free = {"app.py": "pass\n", "ci/other.yml": "tasks: [1]\n"}
    project.write(locked | free)
    edits = "; ".join(f"echo '# edited' >> {name}" for name in locked | free)
    by_tool = call("write", path="loops/shared.sh", content="edited")
    model.script = [calls(by_tool, call("shell", command=f"{edits}; touch fixed")), "Done."]

    run = project.run(verify="test -e fixed", setup="sh install.sh")

    assert [name for name in locked | free if "edited" in project.read(name)] == list(free)
    assert has_namespaces or "Put back" in " ".join(run["notices"])


def test_without_landlock_the_advice_is_a_flag_that_works(project, model):
    patch = "from loopctl.process.sandbox import linux; linux.has_landlock = lambda: False"
    programs.write(project.root / "patch/sitecustomize.py", patch)
    project.env["PYTHONPATH"] = str(project.root / "patch")
    model.script = list(FIX)
    run = ["run", "--goal", "Fix it.", "--verify", "test -e fixed"]
    assert "--no-sandbox" in project.loopctl(*run, code=2).stderr
    assert project.json(*run, "--no-sandbox")["status"] == "verified"


def test_without_landlock_a_graph_that_asks_no_agent_runs(project):
    patch = "from loopctl.process.sandbox import linux; linux.has_landlock = lambda: False"
    programs.write(project.root / "patch/sitecustomize.py", patch)
    project.env["PYTHONPATH"] = str(project.root / "patch")
    graph = "from loopctl import graph\n@graph('sum')\ndef add(g): return g.step('a', sum, [1, 2])"
    project.write({"add.py": graph, "CLAUDE.md": "Be brief."})
    (project.dir / "AGENTS.md").symlink_to("CLAUDE.md")
    assert project.json("run", "add.py")["result"] == 3
